# Trial 0, as arguments for TabMixerRegressor.
# Tuned on the data with fingerprint f23c6e9013833f3249d573d52d9733b299deea7975a293ee96fc6280cf54db76
depth: 1
width: 4
channels: 4
frequencies: 4
frequency_scale: 0.2
bins: 2
aug_width: 1
aug_scale: auto
aug_floor: 1.0
swap_rate: 0.0
mixup: 0.0
alpha: 0.25
beta: 1.0
learning_rate: 0.0001
weight_decay: 0.2
batch_size: 4
pretrain_epochs: 0
ema_decay: 0.99
scaling: auto
init: mean
epochs: 894

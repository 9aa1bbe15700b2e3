# Trial 3, as arguments for TabMixerRegressor.
# Tuned on the data with fingerprint f23c6e9013833f3249d573d52d9733b299deea7975a293ee96fc6280cf54db76
depth: 1
width: 4
aug_width: 2
aug_scale: 0.4
aug_floor: 1.0
swap_rate: 0.1
mixup: 0.0
alpha: 0.5
beta: 1.0
learning_rate: 0.0466062724895
weight_decay: 0.01
batch_size: 8
pretrain_epochs: 0
ema_decay: 0.99
scaling: common
init: mean
epochs: 6

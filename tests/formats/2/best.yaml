# Trial 2, as arguments for TabMixerRegressor.
# Tuned on the data with fingerprint digits
depth: 2
width: 4
aug_width: 3
aug_scale: 0.4
aug_floor: 0.5
swap_rate: 0.1
mixup: 0.0
alpha: 0.5
beta: 1.0
learning_rate: 0.0119183753276
weight_decay: 0.01
batch_size: 128
pretrain_epochs: 0
ema_decay: 0.99
scaling: common
init: mean
epochs: 3

# Trial 0, as arguments for TabMixerRegressor.
# Tuned on the data with fingerprint 62fc13221a41cc46092f3cc472dc27d04e92fa51b3632cff42beca109b079e38
depth: 1
width: 4
aug_width: 2
aug_scale: 0.4
aug_floor: 1.0
swap_rate: 0.1
mixup: 0.0
alpha: 0.5
beta: 1.0
learning_rate: 0.0256390409714
weight_decay: 0.01
batch_size: 8
pretrain_epochs: 0
ema_decay: 0.99
scaling: common
init: mean
epochs: 3

# The paper's recipe at a size that two cores can cross-validate: depth 2 for 12, width 64 for 512, 4 copies for one per
# feature, and a fifth of the epochs at five times the learning rate.
depth: 2
width: 64
channels: features
aug_width: 4
aug_scale: 1.0
aug_floor: 0.0
swap_rate: 0.0
mixup: 0.0
alpha: 1.0
beta: 0.5
learning_rate: 0.001
weight_decay: 0.01
batch_size: 1000
pretrain_epochs: 10
ema_decay: 0.0
scaling: none
init: random
epochs: 100

# The paper's model, trained for one epoch only: for timing its predictions, not for scores.
depth: 12
width: 512
channels: features
aug_width: features
aug_scale: 1.0
aug_floor: 0.0
learning_rate: 0.0002
batch_size: 1000
epochs: 1

# For data with a thousand features or more, on a machine without a GPU. Name the data with --data.
# Such data overfits within a few epochs, so this has small models and little patience.
trials: 12
asha: {min_epochs: 3, max_epochs: 27, reduction: 3, patience: 4}
space:
  depth: {low: 1, high: 3}
  channels: [32, 64]
  aug_scale: [0, 0.1, 0.4]
  swap_rate: [0, 0.1, 0.3]
  learning_rate: {low: 1e-3, high: 1e-2, log: true}
  weight_decay: {low: 0.05, high: 1, log: true}
  alpha: {low: 0, high: 2}

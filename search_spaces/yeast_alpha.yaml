# Yeast-alpha: 2,465 genes, 24 features, 18 labels. A few minutes on two cores. With --data, it suits every Yeast set.
# The labels are nearly uniform, so the mean predictor is hard to beat. Noise, swaps and blends hold overfitting off.
data: yeast_alpha
trials: 40
seed: 1024
validation: {folds: 5, test_fraction: 0.2}
# The trials that end best start slowly, so the first rung is late.
asha: {min_epochs: 20, max_epochs: 120, reduction: 3, patience: 15}
space:
  depth: {low: 2, high: 6}
  width: [128, 256]
  channels: [64, 128]
  frequencies: [0, 4, 8]
  frequency_scale: {low: 0.2, high: 1, log: true}
  bins: [0, 16]
  aug_width: [1, 2]
  aug_scale: {low: 0.15, high: 0.6}
  swap_rate: {low: 0.25, high: 0.4}
  mixup: {low: 0.4, high: 0.5}
  learning_rate: {low: 2e-3, high: 1.5e-2, log: true}
  weight_decay: {low: 0.01, high: 0.5, log: true}
  alpha: {low: 0, high: 2}
  beta: {low: 0.1, high: 2}
  scaling: [auto, common]

# The demonstration: it needs no download.
# 1,797 handwritten digits as 28 principal components, each labelled with a Gaussian around its digit.
data: digits
trials: 20
# The trials that end best start slowly, so the first rung is late.
asha: {min_epochs: 40, max_epochs: 200, reduction: 3, patience: 40}
space:
  depth: {low: 1, high: 3}
  width: [128, 256]
  channels: [64, 128]
  frequencies: [4, 8]
  frequency_scale: {low: 0.1, high: 0.4, log: true}
  bins: 0
  aug_width: [1, 2]
  aug_scale: {low: 0.4, high: 0.7}
  learning_rate: {low: 3e-3, high: 1.5e-2, log: true}
  weight_decay: {low: 0.1, high: 0.6, log: true}
  # AdamW ignores the scale of the loss, so what counts is the ratio of these two.
  alpha: {low: 0, high: 1}
  beta: {low: 0.5, high: 2}

# mnist for a machine without a GPU: about ten minutes on two cores with AVX2. mnist.yaml is the real search.
# So few trials can only try the neighbourhood of a configuration that is known to work. Add --trials to look further.
data: mnist
trials: 2
validation: {folds: 2}
asha: {min_epochs: 60, max_epochs: 60, patience: 25}
confirm: {finalists: 1, seeds: 1, banks: 1}
space:
  depth: 8
  frequencies: [0, 4]
  bins: 0
  aug_scale: {low: 0.33, high: 0.38}
  alpha: 0
  learning_rate: {low: 2e-3, high: 3e-3, log: true}
  weight_decay: 0.05
  batch_size: 256
  ema_decay: 0.998

# The search that wrote 2/. Folders here are named by format version, and never change.
data: digits
trials: 3
validation: {folds: 2, test_fraction: 0.02}
asha: {min_epochs: 1, max_epochs: 3}
confirm: {finalists: 1, seeds: 1}
space:
  depth: 2
  width: 4
  aug_width: 3
  aug_floor: 0.5
  learning_rate: {low: 1e-3, high: 3e-2, log: true}

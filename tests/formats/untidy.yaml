# The search that wrote 2-untidy/, on a made-up table that today is read otherwise.
data: {path: untidy.csv, labels: "label_*"}
trials: 4
validation: {folds: 2}
asha: {min_epochs: 6, max_epochs: 6}
confirm: {finalists: 2, seeds: 2}
space: {depth: 1, width: [4, 6], batch_size: 8, learning_rate: {low: 1e-2, high: 5e-2}}

# The search that wrote 3-cut-short/, with --time-budget 1s.
data: {path: table.csv, labels: "label_*", group: patient}
trials: 1
validation: {folds: 2}
asha: {min_epochs: 3000, max_epochs: 3000, patience: 3000}
space: {depth: 1, width: 4, channels: 4, bins: 2, batch_size: 4, learning_rate: 1e-4}

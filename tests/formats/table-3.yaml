# The search that wrote 3-table/.
data: {path: table.csv, labels: "label_*", group: patient}
trials: 4
validation: {folds: 2}
asha: {min_epochs: 2, max_epochs: 6}
confirm: {finalists: 2, seeds: 2}
space: {depth: 1, width: [4, 6], channels: 4, bins: 2, batch_size: 8, learning_rate: {low: 1e-2, high: 5e-2}}

# The search that wrote 2-table/, on a made-up table with gaps, categories and groups.
data: {path: table.csv, labels: "label_*", group: patient}
trials: 4
validation: {folds: 2}
asha: {min_epochs: 6, max_epochs: 6}
confirm: {finalists: 2, seeds: 2}
space: {depth: 1, width: [4, 6], batch_size: 8, learning_rate: {low: 1e-2, high: 5e-2}}

# Human Gene: 17,892 genes, 36 features, 68 labels. Sized for GPUs; on a CPU, add --time-budget.
# The features say little about the labels, so the best networks on the folds are small: 10 to 12 channels, little or
# no noise, and an L1 term, which the few strongly peaked rows influence less than they do the KL.
# Every range holds the paper's value, given in its comment.
data: human_gene
trials: 200
seed: 1024
validation: {folds: 5, test_fraction: 0.2}
asha: {min_epochs: 6, max_epochs: 108, reduction: 3, patience: 10}
space:
  depth: {low: 1, high: 12, log: true}               # 12
  width: [64, 128, 512]                              # 512
  channels: [10, 12, features]                       # features: it has no stem, and so no embeddings
  frequencies: 0                                     # 0
  bins: [0, 4]                                       # 0
  aug_width: {low: 1, high: 36, log: true}           # 36
  aug_scale: [0, 0.05, 1]                            # 1
  aug_floor: [0, 1]                                  # 0, with which the learned noise shrinks to nothing
  mixup: [0, 0.2]                                    # 0
  learning_rate: {low: 2e-4, high: 4e-3, log: true}  # 2e-4
  weight_decay: {low: 0.01, high: 0.5, log: true}    # 0.01, AdamW's default
  alpha: {low: 0.5, high: 1.5}                       # 1
  beta: {low: 0.5, high: 2}                          # 0.5
  batch_size: [128, 256, 1000]                       # 1000
  ema_decay: [0, 0.997]                              # 0
  pretrain_epochs: [0, 2]                            # not given
  scaling: [auto, none]                              # none
  init: [mean, random]                               # random

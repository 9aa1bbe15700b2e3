# The paper's synthetic set, rebuilt from MNIST: 60,000 rows, 28 features, 56 labels.
# Sized for GPUs; on a CPU, use mnist_cpu.yaml.
# Every range holds the paper's value, given in its comment.
data: mnist
trials: 100
seed: 1024
validation: {folds: 5, test_fraction: 0.2}
asha: {min_epochs: 3, max_epochs: 81, reduction: 3, patience: 15}
space:
  depth: {low: 2, high: 12}                          # 12
  width: [128, 256, 512]                             # 512
  channels: [64, 128, features]                      # features: it has no stem, and so no embeddings
  frequencies: [0, 4, 8]                             # 0
  bins: 0                                            # 0
  aug_width: [1, 2, 4, 8, 28]                        # 28
  aug_scale: {low: 0.2, high: 1.0}                   # 1
  aug_floor: [0, 0.5, 1]                             # 0, with which the learned noise shrinks to nothing
  swap_rate: [0, 0.03, 0.1]                          # 0
  learning_rate: {low: 3e-4, high: 1e-2, log: true}  # 3e-4
  weight_decay: {low: 0.01, high: 0.2, log: true}    # 0.01, AdamW's default
  alpha: {low: 0, high: 2}                           # 1
  beta: {low: 0.1, high: 2}                          # 0.5
  batch_size: [256, 512, 1024, 20000]                # 20000
  ema_decay: [0, 0.997, 0.999]                       # 0
  pretrain_epochs: [0, 1]                            # not given

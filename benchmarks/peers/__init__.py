"""What we are measured against: plain PyTorch, stock Ray Tune, and other tabular models."""

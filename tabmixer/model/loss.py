"""The loss of each row: (..., labels) -> (...). Predictions arrive as ln p, which keeps gradients finite."""

import torch
from torch import Tensor


def l1(truth: Tensor, log_prediction: Tensor) -> Tensor:
    return (log_prediction.exp() - truth).abs().sum(-1)


def kl(truth: Tensor, log_prediction: Tensor) -> Tensor:
    """KL(truth ‖ prediction), with 0 ln 0 = 0."""
    # Not xlogy, which a CPU computes one value at a time.
    return (truth * (truth.clamp(min=torch.finfo(truth.dtype).tiny).log() - log_prediction)).sum(-1)


def loss(truth: Tensor, log_prediction: Tensor, alpha: float, beta: float) -> Tensor:
    return alpha * l1(truth, log_prediction) + beta * kl(truth, log_prediction)

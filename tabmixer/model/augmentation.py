"""Feature augmentation with uncertainty awareness: a row becomes a grid of noisy copies."""

import torch
from torch import Tensor

from tabmixer.model.layers import linear
from tabmixer.model.weights import Architecture, Weights


def learner(weights: Weights, x: Tensor, dtype: torch.dtype) -> Tensor:
    """s in (0, 1) for each numeric feature: (members, rows, features) -> (members, rows, numeric)."""
    hidden = linear(weights, "learner.0", x, dtype).relu()
    hidden = linear(weights, "learner.1", hidden, dtype).relu()
    return linear(weights, "learner.2", hidden, dtype).to(x.dtype).sigmoid()


def sigma(architecture: Architecture, weights: Weights, x: Tensor, dtype: torch.dtype) -> Tensor:
    """σ = scale · (floor + (1 − floor) · s)"""
    scale, floor = architecture.aug_scale, architecture.aug_floor
    if not architecture.has_learner:
        return x.new_full((*x.shape[:2], architecture.numeric), scale)
    return scale * floor + scale * (1 - floor) * learner(weights, x, dtype)


def augment(architecture: Architecture, weights: Weights, x: Tensor, noise: Tensor, dtype: torch.dtype) -> Tensor:
    """G = x + σ · ε: (members, rows, features) -> (members, rows, copies, numeric)"""
    numbers = x[:, :, None, : architecture.numeric]
    if not architecture.has_learner:
        return numbers.add(noise, alpha=architecture.aug_scale)
    return torch.addcmul(numbers, sigma(architecture, weights, x, dtype)[:, :, None], noise)


def attention(weights: Weights, grid: Tensor, dtype: torch.dtype) -> Tensor:
    """G* = G ⊙ sigmoid(Linear(G))"""
    return grid * linear(weights, "attention", grid, dtype).to(grid.dtype).sigmoid()


def antithetic_bank(copies: int, features: int, generator: torch.Generator) -> Tensor:
    """Fixed noise (copies, features) whose every column has mean 0 and mean square 1; a single copy gets none.

    One plain Gaussian draw would shift every row the same way, and a lucky shift would pass for accuracy.
    """
    half = torch.randn(copies // 2, features, generator=generator, dtype=torch.float32)
    bank = torch.cat([half, -half, half.new_zeros(copies % 2, features)])
    return bank / bank.square().mean(0).sqrt().clamp(min=1e-12)

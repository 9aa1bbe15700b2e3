"""The stem: from a grid as wide as the table to one of `channels` columns, with embeddings of the numeric features."""

import torch
from torch import Tensor

from tabmixer.model.layers import linear, product
from tabmixer.model.weights import Architecture, Weights

RAMP_END = 0.125
"""Low, because there are many ramps, and AdamW moves the weight of each as fast as a feature's own."""


def waves(weights: Weights, grid: Tensor) -> Tensor:
    """cos(ω x + φ), with learned ω and φ: (members, rows, copies, numeric) -> (..., frequencies × numeric)"""
    return _lines(grid, weights["waves.frequency"], weights["waves.phase"]).cos()


def ramps(bins: Tensor, grid: Tensor) -> Tensor:
    """Each rises by 2 `RAMP_END` across its bin. `bins` is (members, 2, bins × numeric): slopes, then offsets."""
    return _lines(grid, bins[:, 0], bins[:, 1]).clamp_(-RAMP_END, RAMP_END)


def stem(
    architecture: Architecture, weights: Weights, bins: Tensor, grid: Tensor, flags: Tensor, dtype: torch.dtype
) -> Tensor:
    """`grid` has the numeric features. `flags`, (members, rows, two-valued features), are the same in every copy."""
    if not architecture.stem_channels:
        return torch.cat([grid, flags[:, :, None].expand(*grid.shape[:3], -1)], -1) if flags.numel() else grid
    # In fp32: bf16 would round a feature to 8 bits.
    total = linear(weights, "stem", grid, grid.dtype)
    if flags.numel():
        total = total + product(flags, weights["flags.weight"], dtype)[:, :, None]
    if architecture.frequencies:
        total = total + product(waves(weights, grid), weights["waves.weight"], dtype)
    if architecture.bins:
        total = total + product(ramps(bins, grid), weights["ramps.weight"], dtype)
    return total


def _lines(grid: Tensor, slopes: Tensor, offsets: Tensor) -> Tensor:
    repeated = grid.repeat(1, 1, 1, slopes.shape[1] // grid.shape[-1])
    return torch.addcmul(offsets[:, None, None], repeated, slopes[:, None, None])

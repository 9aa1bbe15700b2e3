"""From encoded features to what each member sees. `training.scaling` fits it."""

from typing import NamedTuple

import torch
from torch import Tensor


class Scaler(NamedTuple):
    order: Tensor
    """(members, features): the columns as the model takes them, numeric ones first. Equal for all members."""
    low: Tensor
    """(members, 1, features) in that order, like the next three; float64, so that a value far from 0 stays precise."""
    high: Tensor
    shift: Tensor
    scale: Tensor
    compressed: Tensor
    """(members, 1, features): whether a column's tails are drawn in."""
    knots: Tensor
    """(members, numeric, points) of a rising line through (knots, levels); no points unless scaling is by quantile."""
    levels: Tensor

    @classmethod
    def affine(cls, shift: Tensor, scale: Tensor) -> "Scaler":
        """(x − shift) / scale, and nothing else."""
        members, _, features = shift.shape
        order, unbounded = torch.arange(features).repeat(members, 1), torch.full_like(shift, torch.inf)
        no_points = torch.empty(members, features, 0, dtype=torch.float32)
        return cls(order, -unbounded, unbounded, shift, scale, torch.zeros_like(shift).bool(), no_points, no_points)

    def __call__(self, X: Tensor) -> Tensor:
        """(members or 1, rows, features) in float64 -> (members, rows, features) in fp32."""
        ordered = X.gather(2, self.order[0].expand_as(X))
        z = ordered.clamp(self.low, self.high).sub_(self.shift).div_(self.scale).float()
        if self.knots.numel():
            numeric = z[..., : self.knots.shape[1]]
            numeric.copy_(_interpolated(numeric.mT.contiguous(), self.knots, self.levels).mT)
        # An exporter cannot look at values.
        compresses = torch.compiler.is_exporting() or self.compressed.any()
        return torch.where(self.compressed, compress(z), z) if compresses else z


def compress(z: Tensor) -> Tensor:
    """2 asinh(z / 2): nearly z up to 1, and a logarithm beyond. Torch's own asinh takes one value at a time."""
    half = z.abs().mul_(0.5)
    return half.square().add_(1).sqrt_().add_(half).log_().mul_(2).copysign_(z)


def _interpolated(z: Tensor, knots: Tensor, levels: Tensor) -> Tensor:
    """z is (members, columns, rows). The line is level beyond its ends. Its knots may repeat, and number 2ⁿ + 1."""
    # Bisecting all values at once. `searchsorted` takes them one by one, and mispredicts every branch.
    left, step = torch.zeros_like(z, dtype=torch.int64), knots.shape[-1] - 1
    while step := step // 2:
        left.add_(knots[..., step:].gather(2, left) < z, alpha=step)
    widths = knots.diff().clamp_(min=torch.finfo(z.dtype).tiny)
    along = (z - knots.gather(2, left)).div_(widths.gather(2, left)).clamp_(0, 1)
    return levels.gather(2, left).addcmul_(levels.diff().gather(2, left), along)

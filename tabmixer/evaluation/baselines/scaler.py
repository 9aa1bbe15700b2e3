"""Feature scalings for the baselines. All of them centre, and keep later arithmetic finite."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tabmixer.data.dataset import Array
from tabmixer.data.scaling import Moments

Kind = Literal["common", "standard", "range", "cosine"]

_FARTHEST = 1e6
"""In units of the scale. No training row is this far out."""


@dataclass(frozen=True)
class Scaler:
    kind: Kind
    shift: Array
    scale: Array

    @classmethod
    def of(cls, X: Array, kind: Kind) -> "Scaler":
        low, high = X.min(0), X.max(0)
        mean, spread = Moments.of(X).shift_and_scale("per_feature" if kind == "standard" else "common")
        scale = np.where(high > low, high - low, 1.0) if kind == "range" else spread
        # The computed mean of a large constant can be far from it.
        return cls(kind, mean.clip(low, high), scale)

    def __call__(self, X: Array) -> Array:
        Z = X - self.shift
        Z.clip(-_FARTHEST * self.scale, _FARTHEST * self.scale, out=Z)
        Z /= self.scale
        if self.kind == "cosine":
            length = np.linalg.norm(Z, axis=1, keepdims=True)
            Z /= np.where(length > 0, length, 1)
        return Z

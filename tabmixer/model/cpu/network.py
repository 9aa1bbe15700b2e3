"""The network's kernel, called with torch's tensors."""

import numpy as np
import torch
from torch import Tensor

from tabmixer.model.cpu import kernels, layout, scaling
from tabmixer.model.scaler import Scaler
from tabmixer.model.weights import Architecture

_NO_GRADIENT, _NO_SHARES = np.empty(0, np.float32), np.empty((0, 1), np.float32)


def logits(architecture: Architecture, flat: Tensor, bins: Tensor, x: Tensor, noise: Tensor) -> Tensor:
    """The same function as `model.network.logits`, in fp32, and without autograd."""
    places, numbers = layout.places(architecture, False), _numbers(architecture, 0, 0)
    out = x.new_empty(*x.shape[:2], architecture.labels, dtype=torch.float32)
    workspace = layout.workspace(places)
    for weights, own_bins, rows, own_noise, own_out in zip(*map(_array, (flat, bins, x, noise, out)), strict=True):
        kernels.network(
            weights, _NO_GRADIENT, workspace, places, False, own_bins, numbers, rows, own_noise, own_out, _NO_SHARES
        )
    return out


class Gradient:
    """Of the loss, for one member at a time. Each thread needs one of its own."""

    def __init__(self, architecture: Architecture, alpha: float, beta: float, dtype: torch.dtype) -> None:
        self.sum = np.zeros(architecture.parameter_count, np.float32)
        places = layout.places(architecture, True)
        self._fixed = layout.workspace(places), places, dtype == torch.bfloat16
        self._numbers = _numbers(architecture, alpha, beta)

    def add(self, weights: np.ndarray, bins: np.ndarray, *batch: np.ndarray) -> None:
        """`batch` is x, the noise, the true degrees and each row's share of the loss, as `kernels.network` has them."""
        kernels.network(weights, self.sum, *self._fixed, bins, self._numbers, *batch)


def load_kernels() -> None:
    """Now, and not at their first use. The first process after installing compiles them."""
    tiny, empty = Architecture(1, 1, 1, 1, 1, 0, 0), np.empty(0, np.float32)
    logits(tiny, *map(torch.zeros, [(1, tiny.parameter_count), (1, 2, 0), (1, 1, 1), (1, 1, 1, 1)]))
    kernels.adamw(empty, empty, empty, empty, empty, (0.0,) * 7)
    one = torch.ones(1, 1, 1, dtype=torch.float64)
    scaling.scaled(Scaler.affine(one, one), one[0])


def _numbers(architecture: Architecture, alpha: float, beta: float) -> np.ndarray:
    scale, floor = architecture.aug_scale, architecture.aug_floor if architecture.has_learner else 1
    return np.array([scale * floor, scale * (1 - floor), alpha, beta], np.float32)


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.float().contiguous().numpy()

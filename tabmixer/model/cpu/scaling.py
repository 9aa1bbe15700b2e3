"""The scaler as a kernel, for prediction. `model.scaler` is its reference."""

import numpy as np
import torch
from torch import Tensor

from tabmixer.model.cpu.compiling import kernel
from tabmixer.model.scaler import Scaler

_ZERO, _HALF, _ONE, _TINY = np.array([0, 0.5, 1, np.finfo(np.float32).tiny], np.float32)


def scaled(scaler: Scaler, X: Tensor) -> Tensor:
    """(rows, features) in float64 -> (members, rows, features) in fp32."""
    out = torch.empty(len(scaler.order), *X.shape, dtype=torch.float32, device="cpu")
    ordered = np.ascontiguousarray(X.numpy()[:, scaler.order[0].numpy()])
    room = np.empty(len(X), np.float32), np.empty(len(X), np.uint32)
    _scale(ordered, out.numpy(), *room, *(tensor.contiguous().numpy() for tensor in scaler[1:]))
    return out


@kernel
def _scale(X, out, z, left, low, high, shift, scale, compressed, knots, levels):
    for member in range(len(out)):
        least, most, centre, spread = low[member, 0], high[member, 0], shift[member, 0], scale[member, 0]
        for row in range(len(X)):
            x, own = X[row], out[member, row]
            for column in range(len(x)):
                own[column] = (min(max(x[column], least[column]), most[column]) - centre[column]) / spread[column]
        for column in range(knots.shape[1] if knots.shape[2] else 0):
            xs, ys, step = knots[member, column], levels[member, column], np.uint32(knots.shape[2] // 2)
            for row in range(len(z)):
                z[row], left[row] = out[member, row, column], 0
            # All rows at each step: bisecting one at a time would mispredict its branches.
            while step:
                for row in range(len(z)):
                    left[row] += step * np.uint32(xs[left[row] + step] < z[row])
                step >>= np.uint32(1)
            for row in range(len(z)):
                at, beyond = left[row], left[row] + np.uint32(1)
                along = (z[row] - xs[at]) / max(xs[beyond] - xs[at], _TINY)
                out[member, row, column] = ys[at] + (ys[beyond] - ys[at]) * min(max(along, _ZERO), _ONE)
        for column in range(X.shape[1]):
            for row in range(len(X) if compressed[member, 0, column] else 0):
                value = out[member, row, column]
                half = _HALF * abs(value)
                out[member, row, column] = np.copysign(np.log(np.sqrt(half * half + _ONE) + half) / _HALF, value)

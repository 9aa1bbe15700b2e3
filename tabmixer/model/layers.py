"""The two primitive layers, for a pack of members."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tabmixer.model.weights import Weights

_MOST_SLICES, _FEWEST_TOKENS = 64, 256


def linear(weights: Weights, name: str, x: Tensor, dtype: torch.dtype) -> Tensor:
    return product(x, weights[f"{name}.weight"], dtype, weights[f"{name}.bias"])


def product(x: Tensor, weight: Tensor, dtype: torch.dtype, bias: Tensor | None = None) -> Tensor:
    """(members, ..., inputs) -> (members, ..., outputs), computed in `dtype`."""
    tokens, parameters = x.flatten(1, -2).to(dtype), [weight] if bias is None else [weight, bias[:, None]]
    if (slices := _slices(tokens, weight)) > 1:
        tokens = tokens.reshape(len(x) * slices, -1, x.shape[-1])
        parameters = [each.repeat_interleave(slices, 0) for each in parameters]
    matrix, *offset = (each.to(dtype) for each in parameters)
    y = torch.baddbmm(offset[0], tokens, matrix) if offset else torch.bmm(tokens, matrix)
    return y.view(*x.shape[:-1], weight.shape[-1])


def _slices(tokens: Tensor, weight: Tensor) -> int:
    """A small weight's gradient is one long sum, which would leave most of a GPU idle. Slices are summed side by side.

    Each slice has a copy of the weight, and enough tokens that the copies stay smaller than the tokens.
    """
    if not (tokens.is_cuda and weight.requires_grad):
        return 1
    most = min(_MOST_SLICES, tokens.shape[1] // max(_FEWEST_TOKENS, *weight.shape[1:]))
    return max((count for count in range(1, most + 1) if tokens.shape[1] % count == 0), default=1)


def conv3x3(x: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
    """A one-channel convolution of each row's grid: (members, rows, copies, features), (members, 9), (members, 1).

    Conv2d is very slow with one channel, so each row becomes a channel of one depthwise convolution.
    """
    members, rows = x.shape[:2]
    if torch.compiler.is_exporting():  # ONNX fixes the number of groups, and rows must stay open.
        by_row = F.conv2d(x.transpose(0, 1), taps.view(-1, 1, 3, 3), bias.flatten(), padding=1, groups=members)
        return by_row.transpose(0, 1)
    kernels, biases = taps[:, None].expand(-1, rows, -1).reshape(-1, 1, 3, 3), bias.expand(-1, rows).flatten()
    return F.conv2d(x.flatten(0, 1)[None], kernels, biases, padding=1, groups=members * rows).view(x.shape)

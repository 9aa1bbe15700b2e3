"""The LMResidual block in torch. It is the reference for the fused kernels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from tabmixer.model.layers import conv3x3, linear
from tabmixer.model.weights import Weights


def local_attention(block: Weights, x: Tensor) -> Tensor:
    """LA(x) = ReLU(Conv3x3(x))"""
    return conv3x3(x, block["conv.weight"], block["conv.bias"]).relu()


def layer_norm(block: Weights, x: Tensor) -> Tensor:
    scale, shift = block["norm.weight"][:, None, None], block["norm.bias"][:, None, None]
    return torch.addcmul(shift, F.layer_norm(x, x.shape[-1:]), scale)


def mlp(block: Weights, x: Tensor, dtype: torch.dtype) -> Tensor:
    return linear(block, "down", F.gelu(linear(block, "up", x, dtype)), dtype).to(x.dtype)


def lm_residual(block: Weights, x: Tensor, dtype: torch.dtype) -> Tensor:
    """x + LA(x) ⊙ MLP(LayerNorm(x)), on (members, rows, copies, features)."""
    return x + local_attention(block, x) * mlp(block, layer_norm(block, x), dtype)


def lm_residuals(weights: Weights, x: Tensor, dtype: torch.dtype) -> Tensor:
    stacks = {name.removeprefix("block."): w.unbind(1) for name, w in weights.items() if name.startswith("block.")}
    for layer in zip(*stacks.values(), strict=True):
        x = lm_residual(dict(zip(stacks, layer, strict=True)), x, dtype)
    return x

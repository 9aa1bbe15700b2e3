"""The softmax, the loss and their backward pass as one kernel. Training never needs the loss itself."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from tabmixer.model.gpu.compiling import for_any_shape

_ROWS, _LABELS = 8, 64


def loss_gradient(scores: Tensor, truth: Tensor, shares: Tensor, alpha: float, beta: float) -> Tensor:
    """Of Σ shares · `loss.loss`(truth, log_softmax(scores)), with respect to the scores."""
    inputs = [tensor.contiguous() for tensor in (scores.detach(), truth, shares)]
    gradient, rows = torch.empty_like(inputs[0]), shares.numel()
    _loss_gradient[(triton.cdiv(rows, _ROWS),)](
        gradient, *inputs, rows, scores.shape[-1], float(alpha), float(beta), _ROWS, _LABELS
    )
    return gradient


@triton.jit
def _tile(SCORES, row, first, labels, LABELS: tl.constexpr):
    label = first + tl.arange(0, LABELS)[None, :]
    at, live = row[:, None] * labels + label, label < labels
    return at, live, tl.load(SCORES + at, live, float("-inf"))


@triton.jit
def _slope(p, truth, alpha, beta):
    """Of the loss, in ln p."""
    return alpha * tl.where(p > truth, p, tl.where(p < truth, -p, 0.0)) - beta * truth


@for_any_shape
def _loss_gradient(
    GRADIENT, SCORES, TRUTH, SHARES, rows, labels, alpha, beta, ROWS: tl.constexpr, LABELS: tl.constexpr
):
    wanted = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)
    row = tl.minimum(wanted, rows - 1)

    top, total = tl.full((ROWS,), float("-inf"), tl.float32), tl.zeros((ROWS,), tl.float32)
    for first in range(0, labels, LABELS):
        at, live, score = _tile(SCORES, row, first, labels, LABELS)
        new_top = tl.maximum(top, tl.max(score, 1))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(score - new_top[:, None]), 1)
        top = new_top

    slopes = tl.zeros((ROWS,), tl.float32)
    for first in range(0, labels, LABELS):
        at, live, score = _tile(SCORES, row, first, labels, LABELS)
        p = tl.exp(score - top[:, None]) / total[:, None]
        slopes += tl.sum(_slope(p, tl.load(TRUTH + at, live, 0.0), alpha, beta), 1)

    share = tl.load(SHARES + row)[:, None]
    for first in range(0, labels, LABELS):
        at, live, score = _tile(SCORES, row, first, labels, LABELS)
        p = tl.exp(score - top[:, None]) / total[:, None]
        gradient = _slope(p, tl.load(TRUTH + at, live, 0.0), alpha, beta) - p * slopes[:, None]
        tl.store(GRADIENT + at, share * gradient, live & (wanted < rows)[:, None])

"""The stem, with its waves and ramps made side by side in one kernel, and multiplied in one product."""

import math
from dataclasses import replace
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from tabmixer.model import stem as plain
from tabmixer.model.gpu.compiling import for_any_shape
from tabmixer.model.layers import product
from tabmixer.model.weights import Architecture, Weights

_TILE = {"END": plain.RAMP_END, "TOKENS": 16, "COLUMNS": 128}


def stem(
    architecture: Architecture, weights: Weights, bins: Tensor, grid: Tensor, flags: Tensor, dtype: torch.dtype
) -> Tensor:
    """The same function as `stem.stem`."""
    total = plain.stem(replace(architecture, frequencies=0, bins=0), weights, bins, grid, flags, dtype)
    matrices = [weights[name] for name in ("waves.weight", "ramps.weight") if name in weights]
    if not matrices:
        return total
    lines = (weights.get(name, bins[:, 0, :0]) for name in ("waves.frequency", "waves.phase"))
    with torch.cuda.device_of(grid):
        embedded = _Embeddings.apply(grid.flatten(1, 2).contiguous(), *lines, bins.contiguous(), dtype)
    return total + product(embedded, torch.cat(matrices, 1), dtype).view(total.shape)


class _Embeddings(torch.autograd.Function):
    """(members, tokens, numeric) -> (members, tokens, waves + ramps)"""

    @staticmethod
    def forward(ctx: Any, x: Tensor, frequency: Tensor, phase: Tensor, bins: Tensor, dtype: torch.dtype) -> Tensor:
        embedded = x.new_empty(*x.shape[:2], frequency.shape[1] + bins.shape[2], dtype=dtype)
        ctx.save_for_backward(x, frequency, phase, bins)
        ctx.sizes = frequency.stride(0), *x.shape[1:], frequency.shape[1], bins.shape[2]
        _embed[_programs(*embedded.shape)](embedded, x, frequency, phase, bins, *ctx.sizes, **_TILE)
        return embedded

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        x, frequency, *_ = inputs = ctx.saved_tensors
        # Only a Learner needs the gradient of x, and only that needs the ramps.
        needs_dx, waves = ctx.needs_input_grad[0], frequency.shape[1]
        programs = _programs(len(x), x.shape[1], grads[0].shape[2] if needs_dx else waves)
        dx, dlines = grads[0].new_empty(grads[0].shape if needs_dx else 0), x.new_empty(len(x), programs[0], 2, waves)
        _embed_backward[programs](grads[0].contiguous(), dx, dlines, int(needs_dx), *inputs, *ctx.sizes, **_TILE)
        dfrequency, dphase = dlines.sum(1).unbind(1)
        summed = dx.unflatten(2, (-1, x.shape[2])).sum(2, dtype=x.dtype) if needs_dx else None
        return summed, dfrequency, dphase, None, None


def _programs(members: int, tokens: int, columns: int) -> tuple[int, int, int]:
    return triton.cdiv(tokens, _TILE["TOKENS"]), triton.cdiv(columns, _TILE["COLUMNS"]), members


@triton.jit
def _cos(angle, rounded_to: tl.constexpr):
    if rounded_to == tl.bfloat16:
        # Two instructions in place of some thirty. It is off by about as much as the angle's own rounding.
        return tl.inline_asm_elementwise("cos.approx.ftz.f32 $0, $1;", "=r,r", [angle], tl.float32, True, 1)
    return tl.cos(angle)


@triton.jit
def _lines(
    X, FREQUENCY, PHASE, BINS, stride, tokens, numeric, waves, ramps, TOKENS: tl.constexpr, COLUMNS: tl.constexpr
):
    """This program's columns, its places among the embeddings, which exist, and their x, slope and slope x + offset."""
    member, first = tl.program_id(2).to(tl.int64), tl.program_id(0) * TOKENS
    # Columns first: Triton sees no order in x's places, and then spreads a warp over the first axis.
    column, token = tl.program_id(1) * COLUMNS + tl.arange(0, COLUMNS)[:, None], tl.arange(0, TOKENS)[None, :]
    is_wave, is_ramp = column < waves, (column >= waves) & (column < waves + ramps)
    wave, ramp = member * stride + column, member * 2 * ramps + column - waves
    slope = tl.load(FREQUENCY + wave, is_wave, 0.0) + tl.load(BINS + ramp, is_ramp, 0.0)
    offset = tl.load(PHASE + wave, is_wave, 0.0) + tl.load(BINS + ramp + ramps, is_ramp, 0.0)
    live, row = (token < tokens - first) & (column < waves + ramps), member * tokens + first
    x = tl.load(X + row * numeric + column % numeric + token * numeric, live, 0.0)
    return column, row * (waves + ramps) + column + token * (waves + ramps), live, x, slope, slope * x + offset


@for_any_shape
def _embed(
    EMBEDDED, X, FREQUENCY, PHASE, BINS, stride, tokens, numeric, waves, ramps,
    END: tl.constexpr, TOKENS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    column, at, live, _, _, line = _lines(
        X, FREQUENCY, PHASE, BINS, stride, tokens, numeric, waves, ramps, TOKENS, COLUMNS
    )
    value = tl.where(column < waves, _cos(line, EMBEDDED.dtype.element_ty), tl.minimum(tl.maximum(line, -END), END))
    tl.store(EMBEDDED + at, value.to(EMBEDDED.dtype.element_ty), live)


@for_any_shape
def _embed_backward(
    DEMBEDDED, DX, DLINES, needs_dx, X, FREQUENCY, PHASE, BINS, stride, tokens, numeric, waves, ramps,
    END: tl.constexpr, TOKENS: tl.constexpr, COLUMNS: tl.constexpr,
):  # fmt: skip
    """Writes each embedding's share of the gradient of x, and this tile's share of the frequencies' and phases'."""
    column, at, live, x, slope, line = _lines(
        X, FREQUENCY, PHASE, BINS, stride, tokens, numeric, waves, ramps, TOKENS, COLUMNS
    )
    is_wave, dembedded = column < waves, tl.load(DEMBEDDED + at, live, 0.0)
    rise = tl.where(is_wave, _cos(line + math.pi / 2, dembedded.dtype), tl.where(tl.abs(line) <= END, 1.0, 0.0))
    dline = dembedded.to(tl.float32) * rise
    if needs_dx != 0:
        tl.store(DX + at, (dline * slope).to(dembedded.dtype), live)
    DLINES += (tl.program_id(2).to(tl.int64) * tl.num_programs(0) + tl.program_id(0)) * 2 * waves
    tl.store(DLINES + column, tl.sum(dline * x, 1)[:, None], is_wave)
    tl.store(DLINES + waves + column, tl.sum(dline, 1)[:, None], is_wave)

"""Between the blocks' weights as a member stores them, in the order of `STORED`, and as the block kernels read them.

A padded block is VECTORS, UP_BIAS, UP and DOWN in a row; `kernels` gives their shapes.
"""

import triton
import triton.language as tl

from tabmixer.model.gpu.compiling import for_any_shape

STORED = "norm.weight", "norm.bias", "down.bias", "conv.weight", "conv.bias", "up.bias", "up.weight", "down.weight"


@triton.jit
def _stored_at(place, block, depth, n, width, hidden, NP: tl.constexpr):
    """For places in a padded block: where each is stored, and whether it is, or is padding."""
    vector, column = place // NP, place % NP
    at, exists = (vector * depth + block) * n + column, column < n

    start, is_conv = 3 * depth * n, vector == 3
    at = tl.where(is_conv, start + tl.where(column < 9, block * 9 + column, depth * 9 + block), at)
    exists = tl.where(is_conv, column < 10, exists)

    start, unit = start + 10 * depth, place - 4 * NP
    at, exists = tl.where(unit >= 0, start + block * width + unit, at), tl.where(unit >= 0, unit < width, exists)

    start, cell = start + depth * width, unit - hidden
    is_down, column = cell >= hidden * NP, cell % NP
    unit = cell // NP - tl.where(is_down, hidden, 0)
    in_matrix = (
        start + block * n * width + tl.where(is_down, (depth * width + unit) * n + column, column * width + unit)
    )
    return tl.where(cell >= 0, in_matrix, at), tl.where(cell >= 0, (unit < width) & (column < n), exists)


@for_any_shape
def pad(WEIGHTS, PADDED, ROUNDED, count, size, n, width, hidden, NP: tl.constexpr, PLACES: tl.constexpr):
    """(members, count) -> (members, depth, size), both in fp32 and in the matrix products' precision."""
    block, depth, member = tl.program_id(1), tl.num_programs(1), tl.program_id(2).to(tl.int64)
    place = tl.program_id(0) * PLACES + tl.arange(0, PLACES)
    at, exists = _stored_at(place, block, depth, n, width, hidden, NP)
    weight = tl.load(WEIGHTS + member * count + at, exists & (place < size), 0.0)
    start = (member * depth + block) * size
    tl.store(PADDED + start + place, weight, place < size)
    tl.store(ROUNDED + start + place, weight.to(ROUNDED.dtype.element_ty), place < size)


@triton.jit
def _sum_of_rows(PARTIAL, column, rows, columns, ROWS: tl.constexpr, PLACES: tl.constexpr):
    total = tl.zeros((ROWS, PLACES), tl.float32)
    for first in range(0, rows, ROWS):
        row = first + tl.arange(0, ROWS)
        total += tl.load(PARTIAL + row[:, None] * columns + column[None, :], (row < rows)[:, None], 0.0)
    return tl.sum(total, 0)


@for_any_shape
def collect(
    DWEIGHTS, DVECTORS, DMLP, count, tiles, parts, n, width, hidden,
    NP: tl.constexpr, ROWS: tl.constexpr, PLACES: tl.constexpr,
):  # fmt: skip
    """Adds up the blocks' partial gradients, and stores them without their padding. PLACES divides 4 NP and hidden."""
    block, depth, member = tl.program_id(1), tl.num_programs(1), tl.program_id(2).to(tl.int64)
    first, own = tl.program_id(0) * PLACES, block * tl.num_programs(2) + member
    place, mlp_size = first + tl.arange(0, PLACES), hidden * (1 + 2 * NP)
    if first < 4 * NP:
        total = _sum_of_rows(DVECTORS + own * tiles * 4 * NP, place, tiles, 4 * NP, ROWS, PLACES)
    else:
        total = _sum_of_rows(DMLP + own * parts * mlp_size, place - 4 * NP, parts, mlp_size, ROWS, PLACES)
    at, exists = _stored_at(place, block, depth, n, width, hidden, NP)
    tl.store(DWEIGHTS + member * count + at, total, exists)

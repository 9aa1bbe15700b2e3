"""A block's gate, ReLU(Conv3x3(x)), and its backward pass. `kernels` describes the arguments.

They are apart from the MLP's kernels, which leave too few warps running to hide so many loads.
A place is one value of a member's grids. A tile is (16, places): nine taps, their bias, and six rows that are not used.
"""

import triton
import triton.language as tl


@triton.jit
def _neighbours(place, end, copies, down, right, wanted, N: tl.constexpr):
    """Their places, and whether each is within its row's grid."""
    copy, column = place // N % copies + down, place % N + right
    inside = (copy >= 0) & (copy < copies) & (column >= 0) & (column < N)
    return place + down * N + right, wanted & inside & (place < end)


@triton.jit(do_not_specialize=["tokens", "copies"])
def open_gates(X, GATE, PADDED, stride, tokens, copies, N: tl.constexpr, NP: tl.constexpr, PLACES: tl.constexpr):
    member, tap = tl.program_id(1).to(tl.int64), tl.arange(0, 16)[:, None]
    grid, TAPS = member * tokens * N, PADDED + member * stride + 3 * NP
    place = tl.program_id(0) * PLACES + tl.arange(0, PLACES)[None, :]
    at, exists = _neighbours(place, tokens * N, copies, tap // 3 - 1, tap % 3 - 1, tap < 9, N)
    conv = tl.sum(tl.load(TAPS + tap, tap < 9, 0.0) * tl.load(X + grid + at, exists, 0.0), 0, keep_dims=True)
    tl.store(GATE + grid + place, tl.maximum(conv + tl.load(TAPS + 9), 0.0), place < tokens * N)


@triton.jit(do_not_specialize=["tokens", "copies"])
def backward_gates(
    X, DY, MLP, DX, DVECTORS, PADDED, stride, tokens, copies,
    N: tl.constexpr, NP: tl.constexpr, TOKENS: tl.constexpr, PLACES: tl.constexpr,
):  # fmt: skip
    """Writes all of DX that does not pass through the MLP, and the taps' part of this tile's share of DVECTORS."""
    member, tap = tl.program_id(1).to(tl.int64), tl.arange(0, 16)[:, None]
    grid, taps = member * tokens * N, tl.load(PADDED + member * stride + 3 * NP + tap, tap < 9, 0.0)
    down, right = tl.where(tap < 9, 1 - tap // 3, 0), tl.where(tap < 9, 1 - tap % 3, 0)
    start = tl.program_id(0) * TOKENS * N
    end = tl.minimum(start + TOKENS * N, tokens * N)

    dtaps = tl.zeros((16, PLACES), tl.float32)
    for first in range(start, end, PLACES):
        place = first + tl.arange(0, PLACES)[None, :]
        at, exists = _neighbours(place, end, copies, down, right, tap < 10, N)
        dy = tl.load(DY + grid + at, exists, 0.0)
        dconv = dy * tl.load(MLP + grid + at, exists, 0.0)
        dtaps += dconv * tl.where(tap < 9, tl.load(X + grid + place, place < end, 0.0), 1.0)
        tl.store(DX + grid + place, tl.sum(tl.where(tap < 9, taps * dconv, dy), 0, keep_dims=True), place < end)
    DVECTORS += (member * tl.num_programs(0) + tl.program_id(0)) * 4 * NP
    tl.store(DVECTORS + 3 * NP + tap, tl.sum(dtaps, 1, keep_dims=True))

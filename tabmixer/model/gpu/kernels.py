"""One LMResidual block, y = x + ReLU(Conv3x3(x)) ⊙ MLP(LayerNorm(x)), as three Triton kernels and `gates`.

The hidden layer never reaches memory: the backward pass computes it again. There are no atomics: each
program writes partial sums, which `padding.collect` adds in a fixed order. Only the feature count is known at compile
time, so trials of any depth, width, augmentation width and batch size share the kernels.

A token is one copy of one row. N is the feature count and NP that count padded to a power of two.
Per member, the arguments are:

    X, Y, GATE, MLP and their gradients   (tokens, N)
    Z (normalised X), DM                  (tokens, NP), in the matrix products' precision
    PADDED, and ROUNDED in that precision the four below, in a row; `stride` apart from the next member's
      VECTORS                             (4, NP): norm scale, norm shift, down bias, nine taps and their bias
      UP_BIAS                             (hidden,)
      UP, DOWN                            (hidden, NP), zero past N and past the true width
"""

import triton
import triton.language as tl


@triton.jit
def _fitted_series(p, derivative: tl.constexpr):
    """erf(p / √2) is near tanh of p times this polynomial in p²; or that product's slope."""
    square = tl.minimum(p * p, 36.0)
    k: tl.constexpr = 2 if derivative else 0
    series = (1 + 3 * k) * -3.4068977e-5 + square * ((1 + 4 * k) * 1.3318351e-6)
    series = (1 + 2 * k) * -1.0721869e-4 + square * series
    series = (1 + k) * 3.6439964e-2 + square * series
    return 0.79783705 + square * series


@triton.jit
def _erf(p, rounded_to: tl.constexpr):
    """Of p / √2, so that GELU(p) = p (1 + erf) / 2. The fit gives GELU and its slope within 2e-5."""
    angle = p * _fitted_series(p, False)
    if rounded_to == tl.bfloat16:
        # One instruction, with 11 good bits where bf16 keeps 8.
        return tl.inline_asm_elementwise("tanh.approx.f32 $0, $1;", "=r,r", [angle], tl.float32, True, 1)
    return 2 * tl.sigmoid(2 * angle) - 1


@triton.jit
def _twice_gelu(p, erf):
    """The callers halve their sums, which are far fewer."""
    return p + p * erf


@triton.jit
def _twice_gelu_slope(p, erf):
    return (1 - erf * erf) * (p * _fitted_series(p, True)) + (1 + erf)


@triton.jit
def _normalise(x, column, N: tl.constexpr):
    centred = tl.where((column < N)[None, :], x - (tl.sum(x, 1) / N)[:, None], 0.0)
    inverse_std = tl.rsqrt(tl.sum(centred * centred, 1) / N + 1e-5)
    return centred * inverse_std[:, None], inverse_std


@triton.jit
def _token_tile(tokens, N: tl.constexpr, NP: tl.constexpr, TOKENS: tl.constexpr):
    """This program's tokens and columns, their offsets in plain and in padded tensors, and which exist."""
    token, column = tl.program_id(0) * TOKENS + tl.arange(0, TOKENS), tl.arange(0, NP)
    plain, padded = token[:, None] * N + column[None, :], token[:, None] * NP + column[None, :]
    return token, column, plain, padded, (token < tokens)[:, None] & (column < N)[None, :]


@triton.jit
def _weights(PADDED, ROUNDED, start, hidden, NP: tl.constexpr):
    """VECTORS, UP_BIAS, UP and DOWN."""
    UP = ROUNDED + start + 4 * NP + hidden
    return PADDED + start, PADDED + start + 4 * NP, UP, UP + hidden * NP


@triton.jit(do_not_specialize=["tokens"])
def forward(
    X, Y, GATE, MLP, Z, PADDED, ROUNDED, stride, tokens, hidden,
    N: tl.constexpr, NP: tl.constexpr, TOKENS: tl.constexpr, UNITS: tl.constexpr,
):  # fmt: skip
    member = tl.program_id(1).to(tl.int64)
    grid = member * tokens * N
    X += grid
    VECTORS, UP_BIAS, UP, DOWN = _weights(PADDED, ROUNDED, member * stride, hidden, NP)
    token, column, plain, padded, live = _token_tile(tokens, N, NP, TOKENS)

    normalised, _ = _normalise(tl.load(X + plain, live, 0.0), column, N)
    z = normalised * tl.load(VECTORS + column)[None, :] + tl.load(VECTORS + NP + column)[None, :]
    z = z.to(UP.dtype.element_ty)
    tl.store(Z + member * tokens * NP + padded, z, (token < tokens)[:, None])

    mlp = tl.zeros((TOKENS, NP), tl.float32)
    for first in range(0, hidden, UNITS):
        unit = first + tl.arange(0, UNITS)
        at = unit[:, None] * NP + column[None, :]
        p = tl.dot(z, tl.trans(tl.load(UP + at))) + tl.load(UP_BIAS + unit)[None, :]
        mlp = tl.dot(_twice_gelu(p, _erf(p, z.dtype)).to(z.dtype), tl.load(DOWN + at), mlp)
    mlp = 0.5 * mlp + tl.load(VECTORS + 2 * NP + column)[None, :]

    gate = tl.load(GATE + grid + plain, live, 0.0)
    tl.store(Y + grid + plain, tl.load(X + plain, live, 0.0) + gate * mlp, live)
    # Masked by the ReLU here, so that dy * MLP is the convolution's gradient.
    tl.store(MLP + grid + plain, tl.where(gate > 0, mlp, 0.0), live)


@triton.jit(do_not_specialize=["tokens"])
def backward_tokens(
    X, DY, GATE, Z, DX, DM, DVECTORS, PADDED, ROUNDED, stride, tokens, hidden,
    N: tl.constexpr, NP: tl.constexpr, TOKENS: tl.constexpr, UNITS: tl.constexpr,
):  # fmt: skip
    """Adds to DX. Writes DM (the gradient at the MLP's output) and this tile's share of the first three DVECTORS."""
    member = tl.program_id(1).to(tl.int64)
    grid, padded_grid = member * tokens * N, member * tokens * NP
    VECTORS, UP_BIAS, UP, DOWN = _weights(PADDED, ROUNDED, member * stride, hidden, NP)
    DVECTORS += (member * tl.num_programs(0) + tl.program_id(0)) * 4 * NP
    token, column, plain, padded, live = _token_tile(tokens, N, NP, TOKENS)

    exact_dm = tl.load(DY + grid + plain, live, 0.0) * tl.load(GATE + grid + plain, live, 0.0)
    tl.store(DVECTORS + 2 * NP + column, tl.sum(exact_dm, 0))
    z = tl.load(Z + padded_grid + padded, (token < tokens)[:, None], 0.0)
    dm = exact_dm.to(z.dtype)
    tl.store(DM + padded_grid + padded, dm, (token < tokens)[:, None])

    dz = tl.zeros((TOKENS, NP), tl.float32)
    for first in range(0, hidden, UNITS):
        unit = first + tl.arange(0, UNITS)
        at = unit[:, None] * NP + column[None, :]
        up = tl.load(UP + at)
        p = tl.dot(z, tl.trans(up)) + tl.load(UP_BIAS + unit)[None, :]
        dp = tl.dot(dm, tl.trans(tl.load(DOWN + at))) * _twice_gelu_slope(p, _erf(p, z.dtype))
        dz = tl.dot(dp.to(z.dtype), up, dz)
    dz *= 0.5

    normalised, inverse_std = _normalise(tl.load(X + grid + plain, live, 0.0), column, N)
    tl.store(DVECTORS + column, tl.sum(dz * normalised, 0))
    tl.store(DVECTORS + NP + column, tl.sum(dz, 0))
    dz *= tl.load(VECTORS + column)[None, :]
    dx = dz - (tl.sum(dz, 1) / N)[:, None] - normalised * (tl.sum(dz * normalised, 1) / N)[:, None]
    tl.store(DX + grid + plain, dx * inverse_std[:, None] + tl.load(DX + grid + plain, live, 0.0), live)


@triton.jit(do_not_specialize=["tokens", "tiles"])
def backward_weights(
    Z, DM, DMLP, PADDED, ROUNDED, stride, tokens, tiles, hidden,
    NP: tl.constexpr, TOKENS: tl.constexpr, UNITS: tl.constexpr,
):  # fmt: skip
    """Sums the gradients of one tile of hidden units over `tiles` tiles of tokens. DMLP is UP_BIAS, UP and DOWN's."""
    member = tl.program_id(2).to(tl.int64)
    part = member * tl.num_programs(1) + tl.program_id(1)
    Z += member * tokens * NP
    DM += member * tokens * NP
    DMLP += part * hidden * (1 + 2 * NP)
    _, UP_BIAS, UP, DOWN = _weights(PADDED, ROUNDED, member * stride, hidden, NP)
    unit, column = tl.program_id(0) * UNITS + tl.arange(0, UNITS), tl.arange(0, NP)
    at = unit[:, None] * NP + column[None, :]
    up, down = tl.load(UP + at), tl.load(DOWN + at)
    up_bias = tl.load(UP_BIAS + unit)

    dup, ddown = tl.zeros((UNITS, NP), tl.float32), tl.zeros((UNITS, NP), tl.float32)
    dup_bias = tl.zeros((UNITS,), tl.float32)
    for tile in range(0, tiles):
        token = (tl.program_id(1) * tiles + tile) * TOKENS + tl.arange(0, TOKENS)
        padded, live = token[:, None] * NP + column[None, :], (token < tokens)[:, None]
        z, dm = tl.load(Z + padded, live, 0.0), tl.load(DM + padded, live, 0.0)
        p = tl.dot(up, tl.trans(z)) + up_bias[:, None]
        erf = _erf(p, z.dtype)
        dp = tl.dot(down, tl.trans(dm)) * _twice_gelu_slope(p, erf)
        ddown = tl.dot(_twice_gelu(p, erf).to(z.dtype), dm, ddown)
        dup = tl.dot(dp.to(z.dtype), z, dup)
        dup_bias += tl.sum(dp, 1)
    tl.store(DMLP + unit, 0.5 * dup_bias)
    tl.store(DMLP + hidden + at, 0.5 * dup)
    tl.store(DMLP + hidden + hidden * NP + at, 0.5 * ddown)

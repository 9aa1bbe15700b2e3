"""Matrix products whose right side has LANES columns, in fp32 or with factors rounded to bf16."""

import numpy as np

from tabmixer.model.cpu.compiling import helper, inlined
from tabmixer.model.cpu.vectors import (
    HAS_BF16,
    LANES,
    SUMS,
    add_pair_products,
    fetch_ahead,
    load,
    load_some,
    paired,
    store,
    store_some,
    zeros,
)

_INNER = 128
"""Rows of the right side that stay in the nearest cache. Half of them fill a vector of pairs."""


@helper
def product(out, left, right, add, pairs, rounded):
    """out = left @ right, or out += left @ right. `pairs` is room for 2 LANES rows of rounded factors."""
    rounded = HAS_BF16 and rounded
    for first in range(0, len(right), _INNER):
        some_right = right[first : first + _INNER]
        half = (len(some_right) + 1) // 2
        if rounded:
            _pair_rows(some_right, half, pairs[LANES:])
            some_right = pairs[LANES : LANES + half]
        for top in range(0, len(out), 64):
            some_left = left[top : top + 64, first : first + _INNER]
            if rounded and left.strides[1] == 4:
                _pair_columns(some_left, half, pairs)
                some_left = pairs
            elif rounded:
                _pair_rows(some_left.T, half, pairs)
                some_left = pairs.T
            _multiply(out[top : top + 64], some_left, some_right, add or first > 0, rounded)


@inlined
def _pair_rows(matrix, half, pairs):
    for row in range(half):
        lower = load_some(matrix, half + row) if half + row < len(matrix) else zeros()
        store(pairs, row, paired(load_some(matrix, row), lower))


@inlined
def _pair_columns(matrix, half, pairs):
    first, second = matrix[:, :half], matrix[:, half:]
    for row in range(len(matrix)):
        store(pairs, row, paired(load_some(first, row), load_some(second, row)))


@inlined
def _multiply(out, left, right, add, rounded):
    last = len(out) - 1
    for row in range(0, len(out), SUMS):
        # Past the last row, that row is computed again. Unsigned, so that Numba adds no test for a negative index.
        i, j, k, m = (
            np.uintp(row),
            np.uintp(min(row + 1, last)),
            np.uintp(min(row + 2, last)),
            np.uintp(min(row + 3, last)),
        )
        a = b = c = d = zeros()
        for following in range(row + SUMS, row + 2 * SUMS):
            fetch_ahead(out, following)
        if add:
            a, b, c, d = load_some(out, i), load_some(out, j), load_some(out, k), load_some(out, m)
        if HAS_BF16 and rounded:
            for inner in range(len(right)):
                factors, at = load(right, inner), np.uintp(inner)
                a, b = add_pair_products(a, left[i, at], factors), add_pair_products(b, left[j, at], factors)
                c, d = add_pair_products(c, left[k, at], factors), add_pair_products(d, left[m, at], factors)
        else:
            for inner in range(len(right)):
                factors, at = load(right, inner), np.uintp(inner)
                a, b = a + left[i, at] * factors, b + left[j, at] * factors
                c, d = c + left[k, at] * factors, d + left[m, at] * factors
        _store_two(out, i, a, j, b)
        if SUMS == 4:  # Otherwise the compiler drops these two sums.
            _store_two(out, k, c, m, d)


@inlined
def _store_two(out, row, sums, next_row, next_sums):
    # Without AVX-512, storing part of a vector is slow.
    if out.shape[1] == LANES:
        store(out, row, sums), store(out, next_row, next_sums)
    else:
        store_some(out, row, sums), store_some(out, next_row, next_sums)

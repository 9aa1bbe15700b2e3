"""Dealing whole groups of rows to the folds and the test set."""

from heapq import heappop, heappush

import numpy as np
from numpy.typing import NDArray

from tabmixer.data.matrices import Array, Indices
from tabmixer.errors import InputError, counted

FEWEST_ROWS_IN_A_PART = 2
_LEAST_SHARE_OF_DUE = 0.25


def grouped_parts(
    groups: Indices, twin: Indices, folds: int, seed: int, test_fraction: float, seen: NDArray[np.bool_]
) -> Indices:
    """For each row its fold, or `folds` for the test set, which gets no group with a `seen` row.

    `twin` is each row's first identical row. Groups that share one stay together too, unless that leaves too few.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    due = len(groups) * np.array([(1 - test_fraction) / folds] * folds + [test_fraction] * (test_fraction > 0))
    least = np.maximum(due * _LEAST_SHARE_OF_DUE, FEWEST_ROWS_IN_A_PART)
    if seen.any():
        least[-1] = FEWEST_ROWS_IN_A_PART
    for unit in _joined(groups, twin), groups:
        sizes, barred = np.bincount(unit), np.bincount(unit, seen) > 0
        shuffled = np.random.default_rng(seed).permutation(len(sizes))
        # Largest first is better balanced, but much the same for every seed.
        for order in shuffled, shuffled[np.argsort(-sizes[shuffled], kind="stable")]:
            part = _dealt(sizes, order, barred, due, folds)[unit]
            if (np.bincount(part, minlength=len(due)) >= least).all():
                return part
    parts = f"{folds} folds" + (" and a test set" if test_fraction else "")
    if len(sizes) < len(due):
        raise InputError(f"the data has {counted(len(sizes), 'group')}, but {parts} need at least {len(due)}")
    if seen.any() and sizes[~barred].sum() < FEWEST_ROWS_IN_A_PART:
        raise InputError("the earlier run has searched on all of these groups, which leaves none for an honest test")
    raise InputError(
        f"the {len(sizes):,} groups are too uneven for {parts}: the largest has {sizes.max():,} of {len(groups):,} rows"
    )


def _joined(groups: Indices, twin: Indices) -> Indices:
    # Late: only grouped data needs it.
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(groups)), (groups, groups[twin])), shape=(groups.max() + 1,) * 2)
    return csgraph.connected_components(links, directed=False)[1][groups]


def _dealt(sizes: Indices, order: Indices, barred: NDArray[np.bool_], due: Array, folds: int) -> Indices:
    """Each group goes to the part that has the least of its due so far."""
    part_of = np.empty(len(sizes), np.intp)
    fullness: list[tuple[float, int]] = []
    for opened, queue in (range(folds), order[barred[order]]), (range(folds, len(due)), order[~barred[order]]):
        for part in opened:
            heappush(fullness, (0.0, part))
        for group in queue:
            share, part = heappop(fullness)
            part_of[group] = part
            heappush(fullness, (share + sizes[group] / due[part], part))
    return part_of

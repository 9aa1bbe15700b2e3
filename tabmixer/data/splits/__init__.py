"""Test rows and folds, with identical feature rows, and rows of one group, kept on one side of every split.

With times, the blocks follow one another instead, and identical rows of different times may part.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from tabmixer.data.matrices import Array, Indices
from tabmixer.data.splits.grouping import FEWEST_ROWS_IN_A_PART, grouped_parts
from tabmixer.data.splits.time_order import FIRST_BLOCK, timed_parts
from tabmixer.errors import InputError

Keys = NDArray[np.uint64]


@dataclass(frozen=True)
class Split:
    test_rows: Indices
    search_rows: Indices
    """All other rows, less any that are later than given test rows."""
    fold_of: Indices
    """For each of `search_rows`, the fold that holds it out. See `training_rows` for what a fold trains on."""
    seen: Keys
    """The feature rows that have had a say in any choice, here or in a run that this one started from."""
    inherited_rows: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The rows that the run this one started from has seen."""
    label_keys: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    """Of every row, so that a later run can recognize the rows under other features."""


def training_rows(fold_of: Indices, fold: int) -> Indices:
    """Those of the other folds. In time order, where the first block has the fold −1, those of the earlier ones."""
    return np.flatnonzero(fold_of < fold if fold_of.min() == FIRST_BLOCK else fold_of != fold)


def split_rows(
    X: Array,
    folds: int,
    test_fraction: float,
    seed: int,
    seen: Keys | None = None,
    groups: Indices | None = None,
    times: Array | None = None,
) -> Split:
    """Rows among `seen` never become test rows, even if that leaves fewer than asked for."""
    if not test_fraction:
        split = split_around(X, np.empty(0, np.intp), folds, seed, groups, times)
        return split if seen is None else replace(split, seen=np.union1d(seen, split.seen))
    needed = math.ceil(FEWEST_ROWS_IN_A_PART / min(test_fraction, (1 - test_fraction) / folds) - 1e-9)
    _require_rows(len(X), needed, f"{folds} folds and a test fraction of {test_fraction:g}")
    seen = np.empty(0, np.uint64) if seen is None else seen
    if times is not None:
        return _split_in_time(X, folds, test_fraction, seen, groups, times)
    keys, test_size = row_keys(X), round(test_fraction * len(X))
    unseen = ~np.isin(keys, seen)
    if unseen.sum() < FEWEST_ROWS_IN_A_PART:
        raise InputError("the earlier run has searched on all of these rows, which leaves none for an honest test")
    # Small enough that every fold still gets rows when the test set overshoots by half a group.
    leader = _first_identical_row(keys, largest_group=min(test_size, 2 * (len(X) - test_size) // (2 * folds + 1)))
    if groups is None:
        order = np.random.default_rng(seed).permutation(len(X))
        is_test = unseen & (_middles(leader, unseen, order) <= test_size)
        fold_of = _folds_by_position(_middles(leader, ~is_test, order)[~is_test], folds)
    else:
        part = grouped_parts(groups, leader, folds, seed, test_fraction, ~unseen)
        is_test, fold_of = part == folds, part[part < folds]
    return Split(np.flatnonzero(is_test), np.flatnonzero(~is_test), fold_of, np.union1d(seen, keys[~is_test]))


def most_folds(
    X: Array, folds: int, test_fraction: float, seed: int, groups: Indices | None, times: Array | None = None
) -> int:
    """The most, up to `folds`, for which the rows and groups suffice. If even two are too many, the error says why."""
    for count in range(folds, 2, -1):
        with suppress(InputError):
            split_rows(X, count, test_fraction, seed, groups=groups, times=times)
            return count
    split_rows(X, 2, test_fraction, seed, groups=groups, times=times)
    return 2


def split_around(
    X: Array, test_rows: Indices, folds: int, seed: int, groups: Indices | None = None, times: Array | None = None
) -> Split:
    """For test rows that are given. With times, rows later than the first of them are not used at all."""
    rows = np.setdiff1d(np.arange(len(X)), test_rows)
    if times is not None:
        rows = rows[times[rows] <= times[test_rows].min(initial=np.inf)]
        times = times[rows]
    fold_of = fold_rows(X[rows], folds, seed, None if groups is None else groups[rows], times)
    return Split(test_rows, rows, fold_of, _seen_keys(X[rows], times))


def fold_rows(X: Array, folds: int, seed: int, groups: Indices | None = None, times: Array | None = None) -> Indices:
    """For each row, the fold that holds it out. With times, the earliest half has the fold −1."""
    if times is not None:
        return timed_parts(times, groups, folds)
    _require_rows(len(X), FEWEST_ROWS_IN_A_PART * folds, f"{folds} folds")
    leader = _first_identical_row(row_keys(X), largest_group=len(X) // folds)
    if groups is not None:
        return grouped_parts(groups, leader, folds, seed, 0.0, np.zeros(len(X), bool))
    order = np.random.default_rng(seed).permutation(len(X))
    return _folds_by_position(_middles(leader, np.ones(len(X), bool), order), folds)


def _split_in_time(
    X: Array, folds: int, test_fraction: float, seen: Keys, groups: Indices | None, times: Array
) -> Split:
    # A row that recurs at a later time is a new one, but an earlier run without times cannot say which it saw.
    is_seen = np.isin(row_keys(np.column_stack([X, times])), seen)
    if not is_seen.any():
        is_seen = np.isin(row_keys(X), seen)
    part = timed_parts(times, groups, folds, test_fraction, times[is_seen].max(initial=-np.inf))
    rows = np.flatnonzero(part < folds)
    return Split(np.flatnonzero(part == folds), rows, part[rows], np.union1d(seen, _seen_keys(X[rows], times[rows])))


def _seen_keys(X: Array, times: Array | None) -> Keys:
    """Both with and without the times, for later runs of either kind."""
    keys = row_keys(X)
    return np.unique(keys) if times is None else np.union1d(keys, row_keys(np.column_stack([X, times])))


def _require_rows(rows: int, needed: int, parts: str) -> None:
    if rows < needed:
        raise InputError(f"the data has {rows} rows, but {parts} need at least {needed}")


def _folds_by_position(middles: Array, folds: int) -> Indices:
    return np.ceil(middles * folds / len(middles)).astype(np.intp) - 1


def _middles(leader: Indices, included: NDArray[np.bool_], order: Indices) -> Array:
    """With the included groups laid end to end in `order`, where the middle of each row's group falls."""
    sizes = np.bincount(leader[included], minlength=len(leader))[order]
    middles = np.empty(len(leader))
    middles[order] = sizes.cumsum() - sizes / 2
    return middles[leader]


def row_keys(X: Array) -> Keys:
    # Adding 0 turns −0 into 0.
    return np.frombuffer(b"".join(blake2b(row.tobytes(), digest_size=8).digest() for row in X + 0.0), "<u8")


def _first_identical_row(keys: Keys, largest_group: int) -> Indices:
    """Rows repeated more often than `largest_group` could leave a part empty, so they stand for themselves."""
    _, first, group, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
    return np.where(sizes[group] <= largest_group, first[group], np.arange(len(keys)))

"""Cutting rows into blocks that follow one another in time, without parting equal times or groups."""

import numpy as np

from tabmixer.data.matrices import Array, Indices
from tabmixer.data.splits.grouping import FEWEST_ROWS_IN_A_PART
from tabmixer.errors import InputError, counted

FIRST_BLOCK = -1
"""The fold of the earliest rows, which every fold trains on and none is validated on."""
_FIRST_SHARE = 0.5
_LEAST_SHARE_OF_DUE = 0.1


def timed_parts(
    times: Array, groups: Indices | None, folds: int, test_fraction: float = 0.0, seen_until: float = -np.inf
) -> Indices:
    """Each row's block: FIRST_BLOCK, then the folds, then `folds` for the test set, which follows `seen_until`."""
    rows, order = len(times), np.argsort(times, kind="stable")
    between_times = np.flatnonzero(np.diff(times[order]) > 0) + 1
    cuts = between_times if groups is None else between_times[~_inside_a_group(groups[order])[between_times]]
    searched = (1 - test_fraction) * np.array([_FIRST_SHARE] + [(1 - _FIRST_SHARE) / folds] * folds)
    due = rows * np.append(searched, [test_fraction] * (test_fraction > 0))
    least = np.maximum(np.ceil(due * _LEAST_SHARE_OF_DUE), FEWEST_ROWS_IN_A_PART)
    if not (earliest := _earliest_starts(cuts, least, rows)):
        blocks = f"a first block to train on, {folds} folds" + (" and a test set" if test_fraction else " after it")
        raise InputError(f"time order needs {blocks}, but {_obstacle(between_times, cuts, least, rows)}")
    if seen := int((times <= seen_until).sum()):
        earliest[-1], least[-1] = max(earliest[-1], seen), FEWEST_ROWS_IN_A_PART
    # From the last block to the first, each as near to its due as leaves room for those before it.
    starts = [rows]
    for block in range(len(due) - 1, 0, -1):
        end = starts[0]
        possible = cuts[(cuts >= earliest[block]) & (cuts <= end - least[block])]
        if not len(possible):
            raise InputError("the earlier run has searched on the latest rows, which leaves none for an honest test")
        if block == folds:
            first = _FIRST_SHARE * end
        wanted = end - (due[block] if block > folds else max(end - first, 0) / block)
        starts.insert(0, possible[np.abs(possible - wanted).argmin()])
    part = np.empty(rows, np.intp)
    part[order] = np.searchsorted(starts, np.arange(rows), side="right") + FIRST_BLOCK
    return part


def spelled_time(time: float, is_date: bool) -> str:
    if not is_date:
        return f"{time:.15g}"
    return str(np.datetime64(round(time * 86_400), "s")).removesuffix("T00:00:00").replace("T", " ")


def _inside_a_group(groups: Indices) -> Indices:
    """For each row, whether a group has rows both before it and from it on."""
    groups, places = np.unique(groups, return_inverse=True)[1], np.arange(len(groups))
    last = np.zeros(groups.max() + 1, np.intp)
    np.maximum.at(last, groups, places)
    return np.append(False, np.maximum.accumulate(last[groups])[:-1] >= places[1:])


def _earliest_starts(cuts: Indices, least: Array, rows: int) -> list[int]:
    """Of each block, if every block before it is as small as it may be. Empty if they do not all fit."""
    starts, ends = [0], np.append(cuts, rows)
    for size in least:
        if starts[-1] + size > rows:
            return []
        starts.append(int(ends[np.searchsorted(ends, starts[-1] + size)]))
    return starts[:-1]


def _obstacle(between_times: Indices, cuts: Indices, least: Array, rows: int) -> str:
    if rows < least.sum():
        return f"the data has {counted(rows, 'row')}, and those need at least {least.sum():.0f}"
    if len(between_times) + 1 < len(least):
        return f"the data has only {counted(len(between_times) + 1, 'different time')}, and those need {len(least)}"
    if _earliest_starts(between_times, least, rows):
        longest = np.diff([0, *cuts, rows]).max()
        return f"the groups overlap in time, so that {longest:,} of the {rows:,} rows would have to stay together"
    largest = np.diff([0, *between_times, rows]).max()
    return f"the times are too uneven: {largest:,} of the {rows:,} rows have the same one"

"""Features and label distributions, checked once on the way in."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import NamedTuple
from zlib import crc32

import numpy as np

from tabmixer.data.columns import Columns, near_duplicates
from tabmixer.data.formats import DateFormat
from tabmixer.data.labels import Labels
from tabmixer.data.matrices import Array, Indices, has_missing
from tabmixer.data.rules import Rules
from tabmixer.errors import counted, listed

__all__ = ["Array", "Dataset", "Groups", "Times", "assembled"]


class Groups(NamedTuple):
    numbers: Indices
    """For each row, numbered in order of first appearance."""
    names: tuple[str, ...]

    def by_row(self) -> list[str | None]:
        return [self.names[number] for number in self.numbers]


class Times(NamedTuple):
    values: Array
    date_format: DateFormat | None
    """If they are dates, which are days since 1970."""


@dataclass(frozen=True)
class Dataset:
    name: str
    X: Array
    """(rows, features), with NaN for a gap, codes for text and days for dates. An `Encoding` makes it fit a model."""
    D: Array
    """(rows, labels); each row sums to 1."""
    fingerprint: str
    """Equal for equal data, wherever it is stored."""
    columns: Columns
    positions: Indices
    """Of each row among those that were given, from 0. Rows without labels or weight leave holes."""
    groups: Indices | None = None
    """For each row its group, numbered in order of first appearance."""
    notes: tuple[str, ...] = ()
    """A line for each thing that was done to the data, or that the user should look at."""
    group_names: tuple[str, ...] = ()
    weights: Array | None = None
    """Positive, with a mean of 1."""
    times: Array | None = None
    """Numbers, or days since 1970."""

    @property
    def size(self) -> str:
        return ", ".join(map(counted, (*self.X.shape, self.D.shape[1]), ("row", "feature", "label")))

    def __str__(self) -> str:
        return f"{self.name}: {self.size}"

    def with_rules(self, rules: Rules) -> "Dataset":
        """To be encoded as a run or an evaluation that began with `rules` encoded it."""
        return replace(self, columns=replace(self.columns, rules=rules))

    def groups_of(self, rows: Indices) -> Indices | None:
        return None if self.groups is None else self.groups[rows]

    def weights_of(self, rows: Indices) -> Array | None:
        return None if self.weights is None else self.weights[rows]

    def times_of(self, rows: Indices) -> Array | None:
        return None if self.times is None else self.times[rows]

    def comparable_rows(self) -> Array:
        """`X` with each text as a number that is the same in every file; its code depends on the file's other texts."""
        rows = self.X.copy() if self.columns.categories else self.X
        for name, texts in self.columns.categories.items():
            column = rows[:, self.columns.features.index(name)]
            known = ~np.isnan(column)
            column[known] = np.array([crc32(text.encode()) for text in texts])[column[known].astype(int)]
        return rows


def assembled(
    name: str,
    X: Array,
    labels: Labels,
    columns: Columns,
    grouped: Groups | None,
    notes: Iterable[str],
    timed: Times | None = None,
) -> Dataset:
    """From the checked features, groups and times of the rows that `labels` has kept."""
    groups, group_names = grouped or (None, ())
    times, time_format = timed or (None, None)
    columns = replace(columns, time_format=time_format)
    notes = [*notes, *labels.notes()]
    if columns.dates:
        notes.append(f"Read as dates, for their trend and their seasons: {listed(list(columns.dates))}.")
    if columns.categories:
        notes.append(f"Read as categories: {listed(list(columns.categories))}.")
    for column, categories in columns.categories.items():
        notes += near_duplicates(column, categories)
    if has_missing(X):
        missing = np.isnan(X)
        # NaN has many bit patterns, which hashing would tell apart.
        X = np.where(missing, np.nan, X)
        where = listed([columns.features[column] for column in np.flatnonzero(missing.any(0))], 6)
        notes.append(f"Found {counted(missing.sum(), 'missing value')}, to be filled in from training rows: {where}.")
    fingerprint, positions = _fingerprint(X, labels, columns, groups, times), np.flatnonzero(labels.kept)
    return Dataset(
        name, X, labels.D, fingerprint, columns, positions, groups, tuple(notes), group_names, labels.weights, times
    )


def _fingerprint(X: Array, labels: Labels, columns: Columns, groups: Indices | None, times: Array | None) -> str:
    digest = sha256(repr((X.shape, labels.degrees.shape)).encode())
    digest.update(X.data)
    digest.update(labels.degrees.data)
    if columns.categories:
        digest.update(repr([columns.categories.get(name) for name in columns.features]).encode())
    if groups is not None:
        digest.update(groups.astype("<i8").data)
    if labels.weights is not None:
        # Rounded, since the last bits depend on the unit in which the weights were given.
        digest.update(b"weights" + labels.weights.astype("<f4").tobytes())
    if times is not None:
        digest.update(b"times" + times.astype("<f8").tobytes())
    return digest.hexdigest()

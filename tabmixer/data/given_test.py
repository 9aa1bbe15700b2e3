"""Test rows that the user brings, read as the model will read new rows, and what they share with the search's."""

from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from tabmixer.data.columns import matched
from tabmixer.data.dataset import Dataset, Times
from tabmixer.data.in_memory import encoded, read_labels
from tabmixer.data.labels import in_order
from tabmixer.data.matrices import Array, Indices
from tabmixer.data.new_rows import Chunk, NewRows
from tabmixer.data.readers.arrays import ArrayFile
from tabmixer.data.readers.frames import check_indexes, groups_of, table_of_vector, times_of
from tabmixer.data.source import DataSource
from tabmixer.data.splits import row_keys
from tabmixer.data.splits.time_order import spelled_time
from tabmixer.data.tables.cells import words
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.weights import normalised
from tabmixer.errors import InputError, counted, listed, naming

Given = DataSource | tuple[Any, ...]
"""A file, or from Python the features, the labels and perhaps the groups, the weights and the times."""


@dataclass(frozen=True)
class GivenTest:
    name: str
    X: Array
    """Encoded."""
    D: Array
    rows: Indices
    """Their places in what was given, from 0."""
    groups: list[str | None]
    """Each row's, if they are given."""
    notes: list[str]
    weights: Array | None = None
    """With a mean of 1, if they are given."""

    @classmethod
    def read(cls, given: Given, dataset: Dataset, encoding: Encoding) -> "GivenTest":
        test = (
            _of_file(given, dataset, encoding)
            if isinstance(given, DataSource)
            else _of_arrays(dataset, encoding, *given)
        )
        if len(test.X) < 2:
            raise InputError(f"{test.name} has {counted(len(test.X), 'labelled row')}, but a test needs at least 2")
        if dataset.weights is not None and test.weights is None:
            test.notes.append(f"{test.name}: There are no weights, so each row counts the same in the metrics.")
        return test

    @property
    def fingerprint(self) -> str:
        weights = b"" if self.weights is None else self.weights.astype("<f4").tobytes()
        return sha256(self.X.tobytes() + self.D.tobytes() + weights).hexdigest()

    @property
    def units(self) -> Indices | None:
        """For each row the first of its group. A row without a group is one of its own."""
        first: dict[str | int, int] = {}
        return (
            np.array([first.setdefault(group or row, row) for row, group in enumerate(self.groups)])
            if self.groups
            else None
        )

    def overlap(self, dataset: Dataset, X: Array) -> dict[str, int]:
        """How many test rows repeat a search row, features and labels, and how many lie in a searched group."""
        ours, theirs = (row_keys(np.hstack(pair).astype(np.float32)) for pair in ((self.X, self.D), (X, dataset.D)))
        searched = set(dataset.group_names)
        return {
            "repeated_rows": int(np.isin(ours, theirs).sum()),
            "rows_in_searched_groups": sum(group in searched for group in self.groups),
        }


def _of_file(source: DataSource, dataset: Dataset, encoding: Encoding) -> GivenTest:
    path, group, gaps = Path(source.location), dataset.columns.group, encoding.rules.text_gaps
    rows = NewRows(source, encoding)
    chunks = list(rows)
    if not rows.labelled:
        problem = rows.label_problem or f"the labels are missing: {listed(encoding.label_names)}"
        raise InputError(
            f"{path}: test rows need their labels{' and weights' * bool(encoding.weight_name)}, but {problem}"
        )
    X, D = np.concatenate([chunk.X for chunk in chunks]), np.vstack([c.D for c in chunks if c.D is not None])
    groups: list[str | None] = []
    if group and source.kind != "table":
        file = ArrayFile(path, source)
        groups = table_of_vector(name, file.load(name)).words(name).to_pylist() if (name := file.find([group])) else []
    elif group and (found := matched([group], list(chunks[0].carried))):
        groups = [word for chunk in chunks for word in words(chunk.carried[found[group]], gaps).to_pylist()]
    notes, labelled = rows.notes, np.flatnonzero(~np.isnan(D[:, 0]))
    weights = [chunk.weights for chunk in chunks if chunk.weights is not None]
    is_weighted = bool(weights and len(labelled))
    if dataset.times is not None:
        with naming(path):
            _require_later_file(source, chunks, dataset)
    if len(labelled) < len(D):
        notes.append(f"Left out {counted(len(D) - len(labelled), 'row')} without labels{' or weight' * is_weighted}.")
    if group and len(groups) != len(D):
        groups = []
        notes.append(f"There is no {group!r} for each row, so groups shared with the search cannot be told.")
    test = GivenTest(path.name, X[labelled], D[labelled], labelled, groups and [groups[row] for row in labelled], [])
    test = replace(test, weights=normalised(np.concatenate(weights)[labelled])) if is_weighted else test
    return replace(test, notes=[f"{path.name}: {note}" for note in notes])


def _of_arrays(
    dataset: Dataset,
    encoding: Encoding,
    features: Any,
    labels: Any,
    groups: Any = None,
    weights: Any = None,
    times: Any = None,
) -> GivenTest:
    with naming("test"):
        check_indexes(X=features, D=labels, groups=groups, sample_weight=weights, times=times)
        X, (read, names) = encoded(encoding, features), read_labels("labels", labels, encoding.rules, weights)
        read.require_rows("features", len(X))
        if read.D.shape[1] != len(encoding.label_names):
            raise InputError(f"there are {read.D.shape[1]} labels, and the search has {len(encoding.label_names)}")
        by_row = [] if groups is None else groups_of("groups", groups, read.kept).by_row()
        D, notes = in_order(read.D, names, encoding.own_label_names), [f"test: {note}" for note in read.notes()]
        if dataset.times is not None:
            _require_later_vector("times", times, read.kept, dataset)
    return GivenTest("test", X[read.kept], D, np.flatnonzero(read.kept), by_row, notes, read.weights)


def _require_later_file(source: DataSource, chunks: list[Chunk], dataset: Dataset) -> None:
    name, used = dataset.columns.time or "times", [~np.isnan(chunk.D[:, 0]) for chunk in chunks if chunk.D is not None]
    if source.kind != "table":
        file = ArrayFile(Path(source.location), source)
        found = file.find([name])
        return _require_later_vector(name, file.load(found) if found else None, np.concatenate(used), dataset)
    for chunk, kept in zip(chunks, used, strict=True):
        if chunk.time_cells is None:
            raise _no_times(name)
        if kept.any():
            table = chunk.time_cells.only(kept)
            _require_later(table.times(table.names[0], dataset.columns.time_format), table.rows, dataset)
    return None


def _require_later_vector(name: str, values: Any, kept: Any, dataset: Dataset) -> None:
    if values is None:
        raise _no_times(name)
    _require_later(times_of(name, values, kept, dataset.columns.time_format), np.flatnonzero(kept) + 1, dataset)


def _no_times(name: str) -> InputError:
    return InputError(f"the test rows need their {name!r}, to show that none is earlier than a search row")


def _require_later(times: Times, numbers: Indices, dataset: Dataset) -> None:
    assert dataset.times is not None
    latest, is_date = dataset.times.max(), dataset.columns.time_format is not None
    if is_date != (times.date_format is not None):
        ours, theirs = ("dates", "numbers") if is_date else ("numbers", "dates")
        raise InputError(f"the times are {theirs}, but those of the search rows are {ours}")
    if (early := times.values < latest).any():
        row = early.argmax()
        raise InputError(
            f"row {numbers[row]} is from {spelled_time(times.values[row], is_date)}, but the search rows go on until "
            f"{spelled_time(latest, is_date)}. In time order, no test row can be earlier than a search row."
        )

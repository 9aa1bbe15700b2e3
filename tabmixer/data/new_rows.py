"""A file of rows to predict for, read a chunk at a time and matched to a model's columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from pathlib import Path

import numpy as np

from tabmixer.data.columns import is_id_name, matched, selected
from tabmixer.data.in_memory import encode_rows
from tabmixer.data.labels import distributions, has_labels
from tabmixer.data.matrices import Array, Place, array_place
from tabmixer.data.readers.arrays import USUAL_NAMES, ArrayFile, oriented
from tabmixer.data.readers.files import read_tables
from tabmixer.data.readers.frames import weights_of
from tabmixer.data.source import DataSource
from tabmixer.data.tables.cells import Cells
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.tables.matching import Matcher
from tabmixer.data.tables.table import Table, rows_per_chunk
from tabmixer.data.tables.totals import SummaryRows
from tabmixer.errors import InputError, counted, listed, naming

_Truth = tuple[Array | None, Array | None]
"""A chunk's distributions and weights."""


@dataclass(frozen=True)
class Chunk:
    X: Array
    """Encoded for the model."""
    carried: dict[str, Cells]
    D: Array | None
    """The true distributions, with NaN in rows that have none, or whose weight is 0."""
    place: Place
    weights: Array | None = None
    """At the file's own scale, if it has labels and the model's weight column. NaN in rows without labels."""
    time_cells: Table | None = None
    """The model's time column, unread, if the table has it."""


class NewRows:
    """Labels and weights serve only for scores here, so bad ones cost the scores and not the predictions."""

    def __init__(self, source: DataSource, encoding: Encoding, keep: Sequence[str] = ()) -> None:
        self._source = replace(
            source, rules=encoding.rules, known_names=encoding.input_names, known_notation=encoding.notation
        )
        self._encoding, self._keep = encoding, keep
        self.notes: list[str] = []
        """Complete once every chunk has been read."""
        self.labelled = False
        """Whether the file has labels, and all so far were valid."""
        self.label_problem = ""

    def __iter__(self) -> Iterator[Chunk]:
        path = Path(self._source.location)
        with naming(path):
            yield from self._of_table() if self._source.kind == "table" else self._of_arrays(path)

    def _of_table(self) -> Iterator[Chunk]:
        tables = read_tables(self._source, rows_per_chunk(len(self._encoding.feature_names)))
        first = next(tables)
        self.notes += first.notes
        try:
            matcher, labels, carried = self._columns(first)
        except InputError as error:
            raise InputError("\n".join([str(error), *first.notes])) from None
        known = (
            self._encoding.categories.get(own, ()) for own, name in matcher.columns.items() if name in first.names[:2]
        )
        summaries, inputs = SummaryRows(list(chain(*known))), list(matcher.columns.values())
        weight, time = (_column(name, first) for name in (self._encoding.weight_name, self._encoding.time_name))
        for table, following in pairwise(chain([first], tables, [None])):
            assert table
            summaries.add(table, is_last=following is None)
            ids = {name: table.verbatim(name) for name in carried}
            X, (D, weights) = matcher.encoded(table), self._truth(table, labels, weight, summaries)
            time_cells = replace(table, columns={time: table.columns[time]}) if time else None
            yield Chunk(X, ids, D, table.place(inputs), weights, time_cells)
        summaries.refuse_a_sum()
        self._note_weights(weight)
        self.notes += filter(
            None, [matcher.note_on_gaps(), matcher.note_on_unknown_values(), matcher.novelties.describe_outliers()]
        )

    def _columns(self, table: Table) -> tuple[Matcher, list[str], list[str]]:
        """The inputs, the labels and the columns to carry."""
        encoding, source, names = self._encoding, self._source, table.names
        own = matched([*encoding.input_names, *encoding.label_names, *encoding.carried_names], names)
        labels = selected("labels", source.labels, names) or [own[name] for name in encoding.label_names if name in own]
        if source.labels and len(by_name := matched(encoding.label_names, labels)) == len(labels):
            labels = list(by_name.values())
        carried = {*selected("keep", self._keep, names), *(own[name] for name in encoding.carried_names if name in own)}
        carried |= set(filter(is_id_name, names)) - {*own.values(), *labels}
        if source.features:
            offered = selected("features", source.features, names)
        else:
            others = set() if encoding.named and table.named else carried.union(labels) - set(encoding.input_names)
            offered = [name for name in names if name not in others]
        if not (encoding.named and table.named) and any(name not in own for name in encoding.input_names):
            if len(offered) != len(encoding.input_names):
                raise InputError(
                    f"the model takes {counted(len(encoding.input_names), 'feature')}, here by position, but there are "
                    f"{len(offered)}: {listed(offered)}. Say which is which with --features, --labels or --keep."
                )
            self.notes.append(f"Matched the features by position: {listed(offered, 6)}.")
        matcher = Matcher(encoding, offered, table.named)
        self._expect_labels(len(labels))
        return matcher, labels, [name for name in names if name in carried]

    def _of_arrays(self, path: Path) -> Iterator[Chunk]:
        encoding, source = self._encoding, self._source
        if self._keep:
            raise InputError("holds arrays, not a table, so 'keep' cannot apply")
        file = ArrayFile(path, source)
        alone = list(file.shapes) if len(file.shapes) == 1 else []
        name = file.require("features", source.features, [*encoding.array_names[:1], *USUAL_NAMES["features"], *alone])
        matrix, width = file.matrix(name), len(encoding.input_names)
        if transposed := matrix.shape[1] != width == matrix.shape[0]:
            self.notes.append(f"Transposed {name!r}, which has a column per example.")
        X = oriented(name, matrix, transposed)
        if missing := int(np.isnan(X).sum()):
            self.notes.append(f"Filled in {counted(missing, 'missing value')}: {name!r}.")
        weight = file.find([encoding.weight_name]) if encoding.weight_name else None
        (X, notes), (D, weights) = encode_rows(encoding, X), self._array_truth(file, len(X), weight)
        self.notes += notes
        self._note_weights(weight)
        size = rows_per_chunk(X.shape[1] + len(encoding.label_names))
        for start in range(0, len(X), size):
            rows = slice(start, start + size)
            place = _shifted(array_place(name, transposed), start)
            yield Chunk(X[rows], {}, None if D is None else D[rows], place, None if weights is None else weights[rows])

    def _truth(self, table: Table, labels: list[str], weight: str | None, summaries: SummaryRows) -> _Truth:
        if not self.labelled:
            return None, None
        try:
            degrees = table.numbers(labels)
            summaries.add_labels(table, degrees)
            weights = table.weights(weight, has_labels(degrees)) if weight else None
            return _weighted_truth(degrees, table.place(labels), weights)
        except InputError as error:
            self._give_up_scores(str(error))
            return None, None

    def _array_truth(self, file: ArrayFile, rows: int, weight: str | None) -> _Truth:
        usual = [*self._encoding.array_names[1:], *USUAL_NAMES["labels"]]
        if not (name := file.require("labels", self._source.labels) if self._source.labels else file.find(usual)):
            return None, None
        try:
            matrix = file.matrix(name)
            transposed = len(matrix) != rows
            degrees = oriented(name, matrix, transposed)
            if len(degrees) != rows:
                raise InputError(f"{name!r} has {len(matrix):,} rows, not {rows:,}")
            self._expect_labels(degrees.shape[1])
            if self.labelled:
                weights = weights_of(weight, file.load(weight), has_labels(degrees)) if weight else None
                return _weighted_truth(degrees, array_place(name, transposed), weights)
        except InputError as error:
            self._give_up_scores(str(error))
        return None, None

    def _note_weights(self, found: str | None) -> None:
        if self.labelled and (name := self._encoding.weight_name) and not found:
            self.notes.append(f"There is no {name!r} to weight the rows by, so each counts the same in the metrics.")

    def _expect_labels(self, found: int) -> None:
        self.labelled = found == len(self._encoding.label_names)
        if found and not self.labelled:
            self._give_up_scores(
                f"found {counted(found, 'label')}, and the model has {len(self._encoding.label_names)}"
            )

    def _give_up_scores(self, reason: str) -> None:
        self.labelled, self.label_problem = False, reason.rstrip(".")
        self.notes.append(f"No metrics: {self.label_problem}.")


def _column(name: str | None, table: Table) -> str | None:
    return matched([name], table.names).get(name) if name else None


def _weighted_truth(degrees: Array, place: Place, weights: Array | None) -> _Truth:
    return distributions(degrees if weights is None else np.where(weights[:, None] == 0, 0.0, degrees), place), weights


def _shifted(place: Place, rows: int) -> Place:
    return lambda row, column: place(row + rows, column)

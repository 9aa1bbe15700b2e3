"""From a file of rows to a file of predictions and their scores, in bounded memory."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from tabmixer.atomic import replacing
from tabmixer.calibration import covered
from tabmixer.data.columns import loosely
from tabmixer.data.matrices import Array
from tabmixer.data.new_rows import Chunk, NewRows
from tabmixer.data.source import DataSource
from tabmixer.errors import InputError, counted
from tabmixer.metrics import HIGHER_IS_BETTER, METRICS
from tabmixer.model.saving import SavedModel
from tabmixer.spreadsheet import as_text

_MAX_OUTPUT_VALUE_COUNT = 2**21
"""For one chunk, over all predicted columns."""


def write_predictions(
    model: SavedModel,
    source: DataSource,
    out: Path,
    delimiter: str,
    spread: bool,
    keep: Sequence[str],
    coverage: float | None = None,
) -> str:
    """Returns what to tell the user."""
    labels, calibration = model.encoding.label_names, model.require_calibration() if coverage else None
    names = [*labels, *(f"{label}_spread" for label in labels if spread)]
    names += [f"{label}_{end}" for label in labels for end in ("low", "high") if coverage]
    rows, scores, written = NewRows(source, model.encoding, keep), _Scores(model.mean_degrees), 0
    with replacing(out.resolve()) as draft, draft.open("wb") as file:
        for chunk in _split_chunks(rows, max(1, _MAX_OUTPUT_VALUE_COUNT // len(names))):
            mean, deviation = model.predict_encoded(chunk.X, spread)
            if np.isnan(mean.max()):
                place = chunk.place(int(np.isnan(mean).any(1).argmax()), None)
                raise InputError(
                    f"{source.location}: {place} is so far from the training rows that the model overflows"
                )
            if not written:
                file.write(_header(list(chunk.carried), names, delimiter))
            ends = calibration.intervals(chunk.X, mean, coverage) if calibration and coverage else None
            values = mean, deviation, ends and np.stack(ends, 2).reshape(len(mean), -1)
            _write_rows(file, chunk, np.hstack([block for block in values if block is not None]), delimiter)
            if chunk.D is not None:
                scores.add(chunk.D, mean, ends, chunk.weights)
            written += len(mean)
    table = scores.lines(model.encoding.weight_name, coverage) if rows.labelled and scores.rows else ()
    return "\n".join([*rows.notes, f"Wrote predictions for {counted(written, 'row')} to {out}.", *table])


def _split_chunks(chunks: Iterable[Chunk], max_row_count: int) -> Iterator[Chunk]:
    """The reader sizes `chunks` by its own arrays, but the output can be far wider."""
    for chunk in chunks:
        for start in range(0, len(chunk.X), max_row_count):
            rows = slice(start, start + max_row_count)
            yield replace(
                chunk,
                X=chunk.X[rows],
                carried={name: column[rows] for name, column in chunk.carried.items()},
                D=None if chunk.D is None else chunk.D[rows],
                place=partial(_locate_cell, chunk, start),
                weights=None if chunk.weights is None else chunk.weights[rows],
            )


def _locate_cell(chunk: Chunk, row_offset: int, row: int, column: int | None) -> str:
    return chunk.place(row_offset + row, column)


def _header(carried: list[str], predicted: list[str], delimiter: str) -> bytes:
    names = carried + predicted
    # As they will be read: letter case and spacing do not tell columns apart.
    spellings: dict[str, str] = {}
    for name in map(as_text, names):
        if loosely(name) in spellings and (
            spellings[loosely(name)] in map(as_text, carried) or name == spellings[loosely(name)]
        ):
            raise InputError(f"the predictions would have two columns named {name!r}. Keep or predict only one.")
        spellings[loosely(name)] = name
    line = io.StringIO()
    # Quoted wherever a spreadsheet set to another delimiter could start a cell.
    quoting: Any = csv.QUOTE_ALL if any(set(name) & set(",;\t") for name in names) else csv.QUOTE_MINIMAL
    csv.writer(line, delimiter=delimiter, lineterminator="\n", quoting=quoting).writerow(map(as_text, names))
    return line.getvalue().encode()


def _write_rows(file: BinaryIO, chunk: Chunk, values: Array, delimiter: str) -> None:
    ids = [
        pa.array([text and as_text(text) for text in column.to_pylist()], pa.string())
        for column in chunk.carried.values()
    ]
    # Arrow quotes either all text or none.
    needs_quotes = any(pc.any(pc.match_substring_regex(column, r'[",;\t\r\n]')).as_py() for column in ids)
    options = arrow_csv.WriteOptions(
        include_header=False, delimiter=delimiter, quoting_style="needed" if needs_quotes else "none"
    )
    columns = [*ids, *np.ascontiguousarray(values.T, np.float64)]
    arrow_csv.write_csv(pa.table(columns, names=[""] * len(columns)), file, options)


class _Scores:
    """Running weighted sums of the six metrics, and of the intervals' coverage."""

    def __init__(self, mean_degrees: Array) -> None:
        self._mean_degrees = mean_degrees
        self._sums = np.zeros((len(METRICS), 2))
        self._covered = 0.0
        self._weight, self._heaviest, self._is_weighted = 0.0, 0.0, False
        self.rows = 0

    def add(self, truth: Array, prediction: Array, ends: tuple[Array, Array] | None, weights: Array | None) -> None:
        if not (known := ~np.isnan(truth[:, 0])).any():
            return
        self._is_weighted = weights is not None
        weights = np.ones(known.sum()) if weights is None else weights[known]
        # In units of the heaviest row so far, so that no scale of the weights overflows.
        heaviest = max(self._heaviest, weights.max())
        weights, rescaled, self._heaviest = weights / heaviest, self._heaviest / heaviest, heaviest
        if ends:
            self._covered = rescaled * self._covered + covered(truth, *ends)[known].mean(1) @ weights
        truth, predictors = truth[known], [prediction[known], self._mean_degrees]
        sums = [[metric(truth, degrees) @ weights for degrees in predictors] for metric in METRICS.values()]
        self._sums, self._weight = rescaled * self._sums + sums, rescaled * self._weight + weights.sum()
        self.rows += len(truth)

    def lines(self, weight_name: str | None, coverage: float | None) -> Iterator[str]:
        weighted = f", weighted by {weight_name!r}" * self._is_weighted
        yield f"\nOn {counted(self.rows, 'row')} with labels{weighted} (any that the model was trained on flatter it):"
        yield _line("metric", "model", "mean predictor", "better is")
        for name, means in zip(METRICS, self._sums / self._weight, strict=True):
            yield _line(name, *(f"{mean:.5g}" for mean in means), "higher" if name in HIGHER_IS_BETTER else "lower")
        if coverage:
            yield f"The {100 * coverage:g}% intervals hold {self._covered / self._weight:.1%} of the true degrees."


def _line(*cells: str) -> str:
    return "  " + "".join(f"{cell:<16}" for cell in cells).rstrip()

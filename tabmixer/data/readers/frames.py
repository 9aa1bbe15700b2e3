"""Data frames of any library, and rows with text in them, as tables."""

from dataclasses import replace
from datetime import date
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from tabmixer.data.columns import numbered
from tabmixer.data.dataset import Groups, Times
from tabmixer.data.formats import DateFormat
from tabmixer.data.matrices import Array, as_matrix, require_matrix_shape
from tabmixer.data.source import ARRAYS, DataSource
from tabmixer.data.tables.cells import Cells, spelled
from tabmixer.data.tables.decimals import notation_of
from tabmixer.data.tables.table import Table, tidy_names
from tabmixer.errors import InputError


def table_or_matrix(name: str, values: Any, source: DataSource = DataSource(ARRAYS)) -> Any:
    """A Table for a data frame or for rows with text or dates in them, and otherwise an array."""
    if not isinstance(values, pd.DataFrame) and not _is_another_frame(values):
        matrix = as_matrix(name, values)
        if matrix.dtype.kind not in "OUTM":
            return matrix
        if matrix.dtype.kind != "M":
            # From `values` again, where numbers beside text have not been turned into text.
            matrix = np.asarray(values, dtype=object)
            if not any(isinstance(value, str | date) for value in matrix.flat):
                return np.where(pd.isna(matrix), np.nan, matrix)
        values = pd.DataFrame(matrix)
    table = _of_pandas(name, values, source) if isinstance(values, pd.DataFrame) else _of_arrow(name, values)
    return replace(table, rules=source.rules, notation=notation_of(table, source))


def table_of_vector(name: str, values: Any, rows: int | None = None, source: DataSource = DataSource(ARRAYS)) -> Table:
    """A value for each of `rows`, such as its group."""
    # As objects, NumPy's dates can turn into plain numbers.
    is_typed = isinstance(dtype := getattr(values, "dtype", None), np.dtype) and dtype.kind in "fiuM"
    vector = np.atleast_1d(np.asarray(values, dtype=None if is_typed else object).squeeze())
    if vector.ndim != 1:
        raise InputError(f"{name} must hold one value for each row, but has shape {vector.shape}")
    if rows not in (None, len(vector)):
        raise InputError(f"features has {rows} rows but {name} has {len(vector)}")
    return Table({name: _cells(vector)}, np.arange(1, len(vector) + 1), rules=source.rules)


def groups_of(name: str, values: Any, kept: Any, source: DataSource = DataSource(ARRAYS)) -> Groups:
    """Of the rows that `kept` marks."""
    return table_of_vector(name, values, len(kept), source).only(kept).groups(name)


def times_of(name: str, values: Any, kept: Any, known: DateFormat | None = None) -> Times:
    """Of the rows that `kept` marks."""
    return table_of_vector(name, values, len(kept)).only(kept).times(name, known)


def weights_of(name: str, values: Any, labelled: Any) -> Array:
    """As `Table.weights`."""
    return table_of_vector(name, values, len(labelled)).weights(name, labelled)


def check_indexes(**arguments: Any) -> None:
    """Rows are paired by position, which is ambiguous if pandas objects have the same index in different orders."""
    indexes = {name: value.index for name, value in arguments.items() if isinstance(value, pd.DataFrame | pd.Series)}
    for (first_name, first), (name, index) in combinations(indexes.items(), 2):
        if len(index) == len(first) and not index.equals(first) and index.isin(first).all() and first.isin(index).all():
            raise InputError(
                f"{first_name} and {name} have the same index in different orders. To pair their rows by the index, "
                f"pass {name}.loc[{first_name}.index]; to pair them by position, pass {name}.to_numpy()."
            )


def _is_another_frame(values: Any) -> bool:
    return hasattr(type(values), "columns")


def _of_arrow(name: str, frame: Any) -> Table:
    # Late: only other libraries' frames need it.
    import narwhals

    frame = narwhals.from_native(frame, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    table = frame.to_arrow() if isinstance(frame, narwhals.DataFrame) else pa.table(frame)
    require_matrix_shape(name, table.shape)
    columns = [column.combine_chunks() for column in table.columns]
    # polars numbers the columns of a frame without names.
    named = table.column_names != [f"column_{number}" for number in range(len(columns))]
    return _table(name, table.column_names if named else None, columns)


def _of_pandas(name: str, frame: pd.DataFrame, source: DataSource) -> Table:
    """Column by column, since Arrow refuses a whole frame for one column of mixed types."""
    require_matrix_shape(name, frame.shape)
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise InputError(f"Complex data not supported: {name} holds complex numbers")
    positions = list(range(frame.shape[1]))
    # pandas numbers the columns of a frame without names. For a model, those numbers identify them as names do.
    are_known_names = bool(source.known_names) and set(source.known_names) <= set(map(str, positions))
    if source.known_names and not are_known_names and set(frame.columns) == set(positions):
        frame = frame[positions]
    columns = [
        _cells(column.sparse.to_dense() if isinstance(column.dtype, pd.SparseDtype) else column)
        for _, column in frame.items()
    ]
    named = are_known_names or list(frame.columns) != positions
    return _table(name, list(map(str, frame.columns)) if named else None, columns)


def _table(name: str, header: list[str] | None, columns: list[Cells]) -> Table:
    names = tidy_names(header or numbered("feature" if name == "features" else "label", len(columns)))
    return Table(dict(zip(names, columns, strict=True)), np.arange(1, len(columns[0]) + 1), named=bool(header))


def _cells(values: Any) -> Cells:
    """Values of mixed types become text, and so do periods and intervals, for which Arrow has no text."""
    try:
        cells = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        cells = None
    if cells is None or isinstance(getattr(cells.type, "value_type", cells.type), pa.BaseExtensionType):
        text = pa.array(map(spelled, values), pa.string())
        is_categorical = isinstance(getattr(values, "dtype", None), pd.CategoricalDtype | pd.IntervalDtype)
        return text.dictionary_encode() if is_categorical else text
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells

"""Holds the numbers of new rows to the units of the training rows, and counts values unlike any of theirs."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from tabmixer.data.formats import PERCENT, ColumnProfile
from tabmixer.data.matrices import Array
from tabmixer.data.tables import cells
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError, counted, listed


def read_numbers(table: Table, profiles: Mapping[str, ColumnProfile | None]) -> Array:
    """(rows, columns) for the columns that `profiles` names."""
    durations = {
        name: _read_durations(table, name, profile.unit)
        for name, profile in profiles.items()
        if profile and profile.unit not in ("", PERCENT)
    }
    names = [name for name in profiles if name not in durations]
    numbers = table.numbers(names)
    for index, name in enumerate(names):
        if profile := profiles[name]:
            _check_unit(table, name, numbers[:, index], profile)
    if not durations:
        return numbers
    columns = dict(zip(names, numbers.T, strict=True)) | durations
    return np.column_stack([columns[name] for name in profiles])


def _read_durations(table: Table, name: str, unit: str) -> Array:
    column = table.columns[name]
    if pa.types.is_duration(column.type):
        durations = column.to_pandas()
    else:
        text = table.measurements(name)
        # pandas would take a bare number for nanoseconds.
        has_unit = cells.matches(text, r"[:a-df-z]")
        durations = pd.to_timedelta(text.to_pandas().where(has_unit), errors="coerce")
        if (is_invalid := durations.isna().to_numpy() & cells.mask(text.is_valid())).any():
            cell = table.describe_cell(name, int(is_invalid.argmax()))
            raise InputError(f"{cell}, but the model was trained on durations, such as '0 days 01:30:00'.")
    return (durations / np.timedelta64(1, unit)).to_numpy(float)  # type: ignore[call-overload]


def _check_unit(table: Table, name: str, values: Array, profile: ColumnProfile) -> None:
    """0.12 stands for 12%, so a fraction may replace a percentage and the reverse, but 12 may not."""
    column = table.columns[name]
    if pa.types.is_duration(column.type):
        raise InputError(f"column {name!r} holds durations, but the model was trained on plain numbers")
    largest = max(abs(profile.low), abs(profile.high))
    if profile.unit == PERCENT:
        is_invalid = ~cells.has_percent_sign(column) & (np.abs(values) > max(1, 2 * largest))
        expected = "percentages. Write it with its percent sign, or as a fraction"
    elif largest > 1 and not cells.is_typed_number(column):
        is_invalid = cells.has_percent_sign(column)
        expected = f"numbers from {profile.low:g} to {profile.high:g}. Write it without the percent sign"
    else:
        return
    if is_invalid.any():
        raise InputError(
            f"{table.describe_cell(name, int(is_invalid.argmax()))}, but the model was trained on {expected}."
        )


class NoveltyCounter:
    """Counts, by input, the values that lie far outside the training range, and those missing where none was."""

    def __init__(self, encoding: Encoding) -> None:
        self._names = encoding.input_names
        self._bounds = np.tile([[-np.inf], [np.inf]], len(self._names))
        for index, name in enumerate(self._names):
            profile = encoding.profiles.get(name)
            if profile and name not in encoding.categories and (width := profile.high - profile.low):
                self._bounds[:, index] = profile.low - width, profile.high + width
        self._complete_names = {name for name, profile in encoding.profiles.items() if not profile.has_missing}
        self._outlier_counts = Counter[str]()

    def add_rows(self, X: Array) -> None:
        """`X` is (rows, inputs), before encoding."""
        is_outlier = (self._bounds[0] > X) | (self._bounds[1] < X)
        if is_outlier.any():
            self._outlier_counts += Counter(dict(zip(self._names, is_outlier.sum(0).tolist(), strict=True)))

    def describe_outliers(self) -> str:
        if not self._outlier_counts:
            return ""
        values = counted(self._outlier_counts.total(), "value")
        names = listed(list(self._outlier_counts), 6)
        return f"Found {values} far outside the training range, where predictions are unreliable: {names}."

    def describe_new_missing(self, counts: Sequence[int]) -> str:
        """`counts` has the number of missing values in each input, or is empty."""
        pairs = zip(self._names, counts, strict=False)
        found = {name: count for name, count in pairs if count and name in self._complete_names}
        if not found:
            return ""
        values = counted(sum(found.values()), "missing value")
        return f"Filled in {values} in columns that had none in training: {listed(list(found), 6)}."

"""Deciding which feature columns hold numbers, dates or categories."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tabmixer.data.columns import Columns, is_id_name
from tabmixer.data.formats import DateFormat
from tabmixer.data.matrices import Array
from tabmixer.data.tables import cells
from tabmixer.data.tables.table import Table, UnreadableColumns
from tabmixer.errors import listed

_FEWEST_ROWS_TO_TELL = 10
_MOST_WORDS_AMONG_NUMBERS = 3
_LIKE_A_NUMBER = r"^([^\pL\d]{0,3}\d|true$|false$)"
"""Also with a unit or a currency sign. Such values are no categories."""
_AMOUNT = r"[^\pL\d]{0,3}\d[\d.,]* ?\pL{0,6}\W?"
_BAND = (
    rf"^({_AMOUNT} ?(\p{{Pd}}|to) ?{_AMOUNT}|[(\[]\S+, ?\S+[)\]]"
    rf"|{_AMOUNT} ?(\+|(or|and) (more|over|above|less|under|below)))( \pL+)*$"
)
"""Such as 250 to 499, $10k-$20k, (0, 1] or 65+."""
_MAX_BAND_COUNT = 50


@dataclass(frozen=True)
class Feature:
    values: Array
    categories: tuple[str, ...] | None = None
    """Of a text column, whose values are then positions among them."""
    date_format: DateFormat | None = None
    """Of a date column, whose values are then days."""
    unit: str = ""


def read_features(table: Table, names: Sequence[str], text: Collection[str]) -> dict[str, Feature]:
    """Those among `text` are categories. If any column cannot be read, the error names all that cannot."""
    features, errors = {}, []
    for name in names:
        try:
            features[name] = read_categories(table, name) if name in text else _feature(table, name)
        except UnreadableColumns as error:
            errors.append(error)
    if errors:
        raise UnreadableColumns(str(errors[0]), [name for error in errors for name in error.names])
    return features


def _feature(table: Table, name: str) -> Feature:
    """A column is of numbers or dates if at least half of its values look so. Any other value is then refused."""
    if table.has_dates(name):
        days, date_format = table.days(name)
        return Feature(days, date_format=date_format)
    if table.numbers_and_strays(name)[1].any():
        values = table.measurements(name).drop_null()
        distinct = values.unique()
        if is_id_name(name) or (len(distinct) <= _MAX_BAND_COUNT and cells.matches(distinct, _BAND).any()):
            return read_categories(table, name)
        is_numeric = cells.matches(distinct, _LIKE_A_NUMBER)
        is_sparse = is_numeric.sum() >= _FEWEST_ROWS_TO_TELL and (~is_numeric).sum() <= _MOST_WORDS_AMONG_NUMBERS
        if cells.matches(values, _LIKE_A_NUMBER).mean() < 0.5 and not is_sparse:
            return read_categories(table, name)
    return Feature(table.numbers([name])[:, 0], unit=table.get_unit(name))


def read_categories(table: Table, name: str) -> Feature:
    text = table.words(name)
    categories = tuple(sorted(text.unique().drop_null().to_pylist()))
    return Feature(cells.codes(text, categories), categories)


def categorical(table: Table) -> list[str]:
    """The columns that a data frame or Parquet declares to be categories."""
    return [name for name, column in table.columns.items() if pa.types.is_dictionary(column.type)]


def stacked(features: Collection[Feature]) -> Array:
    X = np.empty((len(next(iter(features)).values), len(features)))
    # In blocks that stay in the cache while they are transposed.
    for start in range(0, len(X), 4096):
        X[start : start + 4096] = np.array([feature.values[start : start + 4096] for feature in features]).T
    return X


def describe_columns(table: Table, features: Mapping[str, Feature]) -> Columns:
    """Without the labels and the other roles."""
    return Columns(
        tuple(features),
        (),
        table.named,
        categories={name: feature.categories for name, feature in features.items() if feature.categories is not None},
        dates={name: feature.date_format for name, feature in features.items() if feature.date_format},
        units={name: feature.unit for name, feature in features.items() if feature.unit},
        notation=table.notation,
    )


def doubts(table: Table, features: Mapping[str, Feature]) -> list[str]:
    """Notes on numbers that may be no measurements. They could be years or months, so they stay as they are."""
    numeric = {name: one.values for name, one in features.items() if one.categories is None and one.date_format is None}
    whole = [name for name, values in numeric.items() if is_integral(values[:1000])]
    counters = [
        name for name in whole if len(numeric[name]) > _FEWEST_ROWS_TO_TELL and (np.diff(numeric[name]) == 1).all()
    ]
    padded = [name for name in whole if cells.matches(table.verbatim(name), r"^0\d+$").any()]
    notes = {
        f"Used as a feature, but counts the rows like an id: {listed(counters)}. See --ignore.": counters,
        f"Used as numbers, but written with leading zeros like codes: {listed(padded)}. See --text.": padded,
    }
    return [note for note, names in notes.items() if names]


def is_integral(values: Array) -> bool:
    return bool((np.isnan(values) | (values == np.floor(values))).all())

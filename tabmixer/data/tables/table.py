"""Rows of a table as its file or data frame gave them, which know their own place."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tabmixer.data.dataset import Groups, Times
from tabmixer.data.formats import PERCENT, DateFormat
from tabmixer.data.limits import require_few_columns
from tabmixer.data.matrices import Array, Indices, Place, refuse_first, require_finite
from tabmixer.data.rules import Notation, Rules
from tabmixer.data.source import DATE_ORDERS, name_of
from tabmixer.data.tables import cells, dates
from tabmixer.data.tables.cells import Cells
from tabmixer.data.weights import require_weights
from tabmixer.errors import InputError, naming

VALUES_PER_CHUNK = 500_000
_FEWEST_ROWS_PER_CHUNK = 1000


class UnreadableColumns(InputError):
    """Columns with a cell that does not fit them. Only the caller knows what the user can do about that."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = list(names)


@dataclass(frozen=True)
class Table:
    """A whole table, or one chunk of a file."""

    columns: dict[str, Cells]
    rows: Indices
    """Each row's number, as the user would count it."""
    named: bool = True
    """False if there was no header and the names are made up."""
    expected_rows: int = 0
    """About how many the whole file has."""
    notes: tuple[str, ...] = ()
    notation: Notation = Notation()
    rules: Rules = Rules()

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    def place(self, names: Sequence[str]) -> Place:
        """For a matrix of the columns `names`."""
        rows = self.rows
        return lambda row, column: f"row {rows[row]}" + ("" if column is None else f", column {names[column]!r}")

    def verbatim(self, name: str) -> Cells:
        return self._read(name, cells.verbatim)

    def words(self, name: str) -> Cells:
        return self._read(name, cells.words, self.rules.text_gaps)

    def measurements(self, name: str) -> Cells:
        """The text of a column of numbers or dates, in which more words mark a gap."""
        return self._read(name, cells.trimmed, self.rules.number_gaps)

    def numbers_and_strays(self, name: str) -> tuple[Array, NDArray[np.bool_]]:
        return self._read(name, cells.numbers, self.notation, self.rules.number_gaps)

    def numbers(self, names: Sequence[str]) -> Array:
        """(rows, names), with NaN where a value is missing. Anything else that is no number is refused."""
        by_column, strays = np.empty((len(names), len(self.rows))), {}
        for column, name in enumerate(names):
            by_column[column], stray = self.numbers_and_strays(name)
            if stray.any():
                strays[name] = int(stray.argmax())
        for name, row in strays.items():
            raise self._no_number(name, row, list(strays))
        require_finite(by_column.T, self.place(names))
        return np.ascontiguousarray(by_column.T)

    def days(self, name: str, known: DateFormat | None = None) -> tuple[Array, DateFormat]:
        """Since 1970. New rows are held to the `known` format of the training rows."""
        text = self.measurements(name)
        with naming(f"column {name!r}"):
            values, date_format = dates.parse_dates(text, self.notation.date_order, known)
        if (stray := np.isnan(values) & cells.mask(text.is_valid())).any():
            order = name_of(date_format.order, DATE_ORDERS)
            advice = f" when read {order}, as in training. For another order, give --date-order" * bool(known and order)
            raise UnreadableColumns(
                f"{self.describe_cell(name, int(stray.argmax()))}, which is not a date{advice}.", [name]
            )
        return values, date_format

    def has_dates(self, name: str) -> bool:
        """Whether at least half of the values are dates. One such as 01.2024 is also a number, so then all must be."""
        if not self.numbers_and_strays(name)[1].any():
            is_text = not cells.is_typed_number(self.columns[name])
            values = self.measurements(name).drop_null() if is_text else []
            return len(values) > 0 and all(
                cells.matches(part, dates.MONTH_AND_YEAR).all() for part in (values[:9], values)
            )
        return bool(cells.matches(self.measurements(name).drop_null(), dates.DATE).mean() >= 0.5)

    def get_unit(self, name: str) -> str:
        """Of a numeric column, as in `ColumnProfile.unit`."""
        column = self.columns[name]
        if pa.types.is_duration(column.type):
            return str(column.type.unit)
        return PERCENT if cells.has_percent_sign(column).any() else ""

    def groups(self, name: str) -> Groups:
        text = self.words(name)
        if text.null_count:
            row = int(cells.mask(text.is_null()).argmax())
            raise InputError(f"{self.place([name])(row, 0)} is missing, but every row needs a group")
        coded = text.dictionary_encode()
        return Groups(coded.indices.to_numpy().astype(np.intp), tuple(coded.dictionary.to_pylist()))

    def weights(self, name: str, labelled: NDArray[np.bool_]) -> Array:
        """At the scale that they were given in, and NaN in the rows without labels, which need none."""
        table, weights = self.only(labelled), np.full(len(labelled), np.nan)
        weights[labelled], stray = table.numbers_and_strays(name)
        if stray.any():
            raise InputError(f"{table._no_number(name, int(stray.argmax()), [name])} Every row needs a weight.")
        require_weights(weights[labelled], table.place([name]))
        return weights

    def times(self, name: str, known: DateFormat | None = None) -> Times:
        try:
            times = Times(*self.days(name, known)) if self.has_dates(name) else Times(self.numbers([name])[:, 0], None)
        except UnreadableColumns as error:
            raise InputError(f"{error} The times must all be numbers, or all dates such as 2024-12-31.") from None
        column = times.values[:, None]
        months, years = np.divmod(np.round(column * 10_000, 6), 10_000)
        if not times.date_format and ((months >= 1) & (months <= 12) & np.isin(years, range(1800, 2100))).all():
            raise InputError(
                f"{self.describe_cell(name, 0)}, and every time looks like a month and a year read as a decimal "
                "number, which would order them by month. Store them as text or as dates."
            )
        refuse_first(column, np.isnan(column), self.place([name]), "every row needs a time")
        return times

    def only(self, kept: NDArray[np.bool_]) -> "Table":
        if kept.all():
            return self
        columns = {name: column.filter(kept) for name, column in self.columns.items()}
        return replace(self, columns=columns, rows=self.rows[kept])

    def without_blank_rows(self) -> "Table":
        filled = np.zeros(len(self.rows), bool)
        for name in self.columns:
            filled |= cells.mask(self._read(name, cells.trimmed, [""]).is_valid())
            if filled.all():
                break
        return self.only(filled)

    def describe_cell(self, name: str, row: int) -> str:
        return f"{self.place([name])(row, 0)} is {self.verbatim(name)[row].as_py().strip()[:40]!r}"

    def _no_number(self, name: str, row: int, names: list[str]) -> InputError:
        text, notation = self.verbatim(name)[row].as_py().strip(), self.notation
        if notation.doubted and re.fullmatch(cells.one_group(notation.doubted), text):
            readings = f"{re.sub('[.,]', '', text)} or {text.replace(',', '.')}"
            remedy = "Say which mark is the decimal one, with --decimal point or --decimal comma"
            remedy = remedy if notation.separator else "Store it as a number, not as text"
            return InputError(f"{self.describe_cell(name, row)}, which is ambiguous: it could be {readings}. {remedy}.")
        reason = f"{self.describe_cell(name, row)}, which is not a number"
        if re.match(r"\W{0,3}\d", text):
            mark, other = ("point", "comma") if notation.decimal == "." else ("comma", "point")
            fits = notation.separator and re.fullmatch(rf"[-+]?\d*[{cells.OTHER_MARK[notation.decimal]}]\d+", text)
            option = f"; for a file with decimal {other}s, give --decimal {other}" if fits else ", and no unit"
            reason += f" (numbers here have a decimal {mark}{option})"
        return UnreadableColumns(f"{reason}.", names)

    def _read(self, name: str, reader: Callable[..., Any], *settings: Any) -> Any:
        try:
            return reader(self.columns[name], *settings)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
            kind = self.columns[name].type
            raise InputError(f"column {name!r} holds values of type {kind}, not single numbers or words") from None


def tidy_names(header: Sequence[str]) -> list[str]:
    """Trimmed, with a name for each column that has none."""
    require_few_columns(len(header))
    names = [" ".join(name.split()) or f"unnamed_{number}" for number, name in enumerate(header, 1)]
    for name, count in Counter(names).most_common(1):
        if count > 1:
            numbers = [str(number) for number, other in enumerate(names, 1) if other == name]
            advice = "rename one, or give --no-header if the first row is data"
            raise InputError(f"columns {' and '.join(numbers[:2])} are both named {name!r}; {advice}")
    return names


def rows_per_chunk(columns: int) -> int:
    return max(_FEWEST_ROWS_PER_CHUNK, VALUES_PER_CHUNK // max(columns, 1))

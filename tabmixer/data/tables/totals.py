"""Rows and labels that only sum up the others."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from tabmixer.data.matrices import Array
from tabmixer.data.tables import cells
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError

_SUMMARY = r"^((grand |sub-?)?totals?|sum|mean|average):?$"
_FEWEST_ROWS = 6
"""Among fewer, a sum could be chance."""


class SummaryRows:
    """Sees a table a chunk at a time, and refuses a last row called `Total`, or any row whose labels are the sums."""

    def __init__(self, known_words: Collection[str] = ()) -> None:
        """`known_words` are categories, such as an `average` quality."""
        self._known = set(known_words)
        self._sums: Array | float = 0.0
        self._largest: tuple[float, int, Array] | None = None
        self._rows = 0

    def add(self, table: Table, is_last: bool) -> None:
        for name in table.names[:2]:
            kind = table.columns[name].type
            if cells.is_typed_number(table.columns[name]) or pa.types.is_nested(kind) or pa.types.is_binary(kind):
                continue
            text = table.measurements(name)
            found = np.flatnonzero(cells.matches(text, _SUMMARY))
            words = text.take(found).to_pylist()
            # The summaries are those that end the table without a break.
            closing = int((found == np.arange(len(text) - len(found), len(text))).sum()) if is_last else 0
            self._known.update(words[: len(words) - closing])
            if closing and words[-1] not in self._known and words.count(words[-1]) == 1:
                rows = " and ".join(map(str, table.rows[-closing:]))
                raise InputError(
                    f"row {table.rows[-1]} starts with {words[-1]!r}, so it looks like a summary, not an example; "
                    f"remove {'it' if closing == 1 else f'rows {rows}'}"
                )
            if text[-1].is_valid and is_last:
                return

    def add_labels(self, table: Table, degrees: Array) -> None:
        degrees = np.nan_to_num(degrees)
        totals = degrees.sum(1)
        self._sums, self._rows, row = self._sums + degrees.sum(0), self._rows + len(totals), int(totals.argmax())
        if self._largest is None or totals[row] > self._largest[0]:
            self._largest = totals[row], table.rows[row], degrees[row]

    def refuse_a_sum(self) -> None:
        if self._largest and self._rows >= _FEWEST_ROWS:
            total, row, degrees = self._largest
            if total and np.allclose(2 * degrees, self._sums, rtol=0.002, atol=2e-4 * total):
                raise InputError(f"the labels of row {row} are the sums of all other rows, so it is a total; remove it")


def total_column(D: Array) -> int | None:
    """The label that is the sum of the others, and so has half of nearly every row."""
    if len(D) < _FEWEST_ROWS or D.shape[1] < 3:
        return None
    halves = (np.abs(D - 0.5) <= 0.01).mean(0)
    return int(halves.argmax()) if halves.max() >= 0.9 and D.std(0).max() > 0.01 else None

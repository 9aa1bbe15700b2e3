"""Which mark is a table's decimal one, and where a mark could also separate thousands."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import pyarrow as pa

from tabmixer.data.rules import Notation
from tabmixer.data.source import DataSource
from tabmixer.data.tables.cells import OTHER_MARK, one_group, with_thousands
from tabmixer.data.tables.table import Table

_ROWS_TO_LOOK_AT, _CELLS_TO_LOOK_AT = 200, 20_000
_KINDS = {
    **{("unclear", mark): one_group(mark) for mark in ".,"},
    **{("fraction", mark): rf"[-+]?\d*[{mark}]\d+([eE][-+]?\d+|\s?%)?" for mark in ".,"},
    ("hundreds", ""): r"[-+]?[1-9]\d\d",
    **{("thousands", mark): rf"(?=.*[.,]){with_thousands(mark)}" for mark in ".,"},
}
"""A cell is of the first kind that it fits. With fractions and thousands goes the decimal mark that they prove."""
_PATTERNS = {kind: re.compile(pattern) for kind, pattern in _KINDS.items()}

Counts = Counter[tuple[str, str]]


def notation_of(table: Table, source: DataSource) -> Notation:
    """The table's notation, completed from the options, its first rows and what the model knows, in that order."""
    given, known, separator = source.given_notation(), source.known_notation, table.notation.separator
    columns = list(_counts(table))
    total = sum(columns, Counts())
    clear = {mark: total["fraction", mark] + total["thousands", mark] for mark in ".,"}
    if given.decimal:
        decimal, doubted = given.decimal, set()
    elif any(clear.values()):
        decimal = max(clear, key=clear.__getitem__)
        doubted = set() if any(_has_thousands(column, decimal) for column in columns) else {OTHER_MARK[decimal]}
        if known and known.decimal == decimal:
            doubted &= set(known.doubted)
        elif known and separator == known.separator:
            # Otherwise one cell with the other mark would change what a number such as 2.896 means in other rows.
            doubted = set(".,")
    elif not source.rules.doubts_thousands:
        decimal = "," if separator == ";" and total["unclear", ","] > total["unclear", "."] else "."
        doubted = {OTHER_MARK[decimal]}
    elif known and separator in ("", known.separator):
        decimal, doubted = known.decimal, set(known.doubted)
    else:
        beside_hundreds = any(column["unclear", "."] and column["hundreds", ""] for column in columns)
        decimal, doubted = ".", set(".," if separator == ";" or beside_hundreds else ",")
    if not separator:
        # Where typed numbers stand among text, they have been spelled with a point.
        doubted = doubted | {"."} if decimal == "," else doubted - {"."}
    return replace(table.notation, decimal=decimal, doubted="".join(sorted(doubted)), date_order=given.date_order)


def _counts(table: Table) -> Iterator[Counts]:
    """For each text column, how many of its first cells are of each kind."""
    rows = min(_ROWS_TO_LOOK_AT, _CELLS_TO_LOOK_AT // len(table.columns) + 1)
    for column in table.columns.values():
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            texts = (cell.strip() for cell in column[:rows].to_pylist() if cell)
            kinds = (next((kind for kind, form in _PATTERNS.items() if form.fullmatch(text)), None) for text in texts)
            yield Counts(filter(None, kinds))


def _has_thousands(column: Counts, decimal: str) -> bool:
    """1,234 among values such as 0.5 is more likely a slip of the hand."""
    return bool(
        column["thousands", decimal] or (column["unclear", OTHER_MARK[decimal]] and not column["fraction", decimal])
    )

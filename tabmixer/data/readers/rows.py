"""Tables from a reader that gives one row at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from tabmixer.data.readers.header import Header
from tabmixer.data.tables.cells import Cells
from tabmixer.data.tables.table import Table, rows_per_chunk
from tabmixer.errors import InputError, counted


def tables_of_rows(
    rows: Iterator[Sequence[Any]], header: Header, cells_of: Callable[[Sequence[Any]], Cells]
) -> Iterator[Table]:
    """`rows` are those below the header."""
    numbered = ((number, row) for number, row in enumerate(rows, header.rows_above_data + 1) if row)
    while chunk := dict(islice(numbered, rows_per_chunk(header.width))):
        for number, row in chunk.items():
            if len(row) != header.width:
                raise uneven_row(number, len(row), " ", header, " ".join(row))
        values = list(zip(*chunk.values(), strict=True))
        columns = {name: cells_of(values[position]) for name, position in header.positions.items()}
        yield Table(columns, np.array(list(chunk)), header.named)


def uneven_row(number: int, cells: int, separator: str, header: Header, text: str) -> InputError:
    return InputError(
        f"row {number} has {counted(cells, 'cell')} separated by {separator!r}, "
        f"but the table has {header.width} columns: {text[:60]!r}. Correct the row, or give another --separator."
    )

"""One sheet of an Excel workbook, a chunk at a time. Formulas give their saved values and are never run."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from itertools import chain, islice
from pathlib import Path
from typing import Any
from zipfile import ZipFile, is_zipfile

import pyarrow as pa
from python_calamine import CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from tabmixer.data.columns import matched
from tabmixer.data.limits import require_memory, require_room
from tabmixer.data.readers.header import ROWS_TO_LOOK_AT, find_header
from tabmixer.data.readers.rows import tables_of_rows
from tabmixer.data.source import DataSource
from tabmixer.data.tables.cells import Cells, spelled
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError, listed

_BYTES_PER_XML_BYTE = 3
_DIMENSION = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_NON_EMPTY_CELL = re.compile(rb'<(?:\w+:)?c\s(?:[^>]*\s)?r="([A-Z]{1,3})(\d{1,9})"[^>]*+(?<!/)>\s*+(?!</)')
"""A cell element with a child element. A cell that is only formatted has none."""


def read_workbook(path: Path, source: DataSource) -> Iterator[Table]:
    # The older format is not compressed, and ends at 65,536 rows.
    if is_zipfile(path):
        _require_room(path)
    with CalamineWorkbook.from_path(path) as book:
        sheet, notes = _sheet(book, source)
        rows = _with_merged_cells(sheet)
        first_rows = list(islice(rows, ROWS_TO_LOOK_AT))
        header = find_header([list(map(_text, row)) for row in first_rows], source)
        for table in tables_of_rows(chain(first_rows[header.rows_above_data :], rows), header, _cells):
            yield replace(table, expected_rows=sheet.height, notes=notes + header.notes).without_blank_rows()


def _with_merged_cells(sheet: CalamineSheet) -> Iterator[list[Any]]:
    """The rows, with a value that is merged over several of them repeated in each."""
    # Rows are counted from the sheet's top, but a row's cells from the first column that is used.
    left, spans = (sheet.start or (0, 0))[1], defaultdict(list)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges:
        if 0 <= column - left < sheet.width:
            spans[top].append((column - left, bottom))
    merged: dict[int, tuple[Any, int]] = {}
    for number, row in enumerate(sheet.iter_rows(preserve_errors=True, empty_as_none=True)):
        merged = {column: held for column, held in merged.items() if held[1] >= number}
        merged |= {column: (row[column], bottom) for column, bottom in spans.get(number, ())}
        for column, (value, _) in merged.items():
            row[column] = value
        yield row


def _cells(values: Sequence[Any]) -> Cells:
    if set(map(type, values)) <= {float, type(None)}:
        return pa.array(values, pa.float64())
    return pa.array(map(_text, values), pa.string())


def _text(value: Any) -> str:
    return value.value if isinstance(value, CellError) else spelled(value)


def _sheet(book: CalamineWorkbook, source: DataSource) -> tuple[CalamineSheet, tuple[str, ...]]:
    if (wanted := source.sheet) is not None:
        if not (found := matched([wanted], book.sheet_names)):
            raise InputError(f"there is no sheet {wanted!r}, only {listed(book.sheet_names)}")
        names = [found[wanted]]
    else:
        shown = SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible
        names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
    sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if not sheet.height:
        raise InputError(f"sheet {sheet.name!r} has no rows")
    note = f"Read sheet {sheet.name!r}, the largest of {listed(names)}. Choose another with --sheet."
    return sheet, (note,) if len(names) > 1 else ()


def _require_room(path: Path) -> None:
    """Calamine allocates the bounding box of a sheet's non-empty cells, however few they are."""
    with ZipFile(path) as archive:
        unpacked = sum(entry.file_size for entry in archive.infolist())
        require_memory("the unpacked workbook", unpacked * _BYTES_PER_XML_BYTE, "Save the sheet as CSV.")
        for name in archive.namelist():
            with archive.open(name) as part:
                dimension = _DIMENSION.search(part.read(4096))
            try:
                _check_bounding_box([dimension] if dimension else [])
            except InputError:
                # The declared dimension is only an upper bound, since it includes empty cells that are formatted.
                _check_bounding_box(_NON_EMPTY_CELL.finditer(archive.read(name)))


def _check_bounding_box(cells: Iterable[re.Match[bytes]]) -> None:
    """Each of `cells` has the groups (column letters, row number)."""
    row_count, column_names = 0, {b"A"}
    for cell in cells:
        row_count = max(row_count, int(cell[2]))
        column_names.add(cell[1])
    last_column = max(column_names, key=_parse_column_number)
    description = f"a sheet that reaches cell {last_column.decode()}{row_count}"
    require_room(description, row_count, _parse_column_number(last_column), "Delete the values outside the table.")


def _parse_column_number(letters: bytes) -> int:
    return reduce(lambda number, letter: 26 * number + letter - ord("A") + 1, letters, 0)

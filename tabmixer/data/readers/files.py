"""The user's own tables, by their format."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tabmixer.data.readers.delimited import TEXT_SUFFIXES, UNPACKERS, read_delimited
from tabmixer.data.readers.parquet import read_parquet
from tabmixer.data.readers.workbook import read_workbook
from tabmixer.data.source import ARRAY_SUFFIXES, DataSource
from tabmixer.data.tables.decimals import notation_of
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError, reading

_FORMATS = {
    **dict.fromkeys((*TEXT_SUFFIXES, *UNPACKERS), ("a text table", read_delimited)),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), ("an Excel workbook", read_workbook)),
    **dict.fromkeys((".parquet", ".pq"), ("a Parquet file", read_parquet)),
}


def read_tables(source: DataSource, max_row_count: int | None = None) -> Iterator[Table]:
    """The file's rows in chunks: at least one, none empty, and none with more than `max_row_count` rows."""
    path = Path(source.location)
    if path.suffix.lower() not in _FORMATS:
        known = ", ".join([*_FORMATS, *ARRAY_SUFFIXES])
        raise InputError(f"the name must end in one of {known}. Save the data in one of these formats.")
    kind, read = _FORMATS[path.suffix.lower()]
    if source.sheet is not None and read is not read_workbook:
        raise InputError(f"is {kind}, which has no sheets")
    notation = None
    with reading(f"cannot be read as {kind}"):
        for table in read(path, source):
            if len(table.rows):
                notation = notation or notation_of(table, source)
                yield from _split_table(replace(table, notation=notation, rules=source.rules), max_row_count)
    if notation is None:
        raise InputError("there are no rows below the header")


def _split_table(table: Table, max_row_count: int | None) -> Iterator[Table]:
    row_count = max_row_count or len(table.rows)
    for start in range(0, len(table.rows), row_count):
        columns = {name: column.slice(start, row_count) for name, column in table.columns.items()}
        yield replace(table, columns=columns, rows=table.rows[start : start + row_count])

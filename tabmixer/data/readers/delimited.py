"""Text tables, plain or compressed, a chunk at a time."""

import bz2
import csv
import gzip
import lzma
import traceback
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from io import RawIOBase, TextIOWrapper
from itertools import accumulate, chain, islice
from pathlib import Path
from threading import Event
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from tabmixer.data.columns import loosely, numbered
from tabmixer.data.readers.header import ROWS_TO_LOOK_AT, Header, find_header
from tabmixer.data.readers.rows import tables_of_rows, uneven_row
from tabmixer.data.rules import Notation
from tabmixer.data.source import SEPARATORS, DataSource
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError, listed

LONGEST_LINE = 2**24
_BYTES_TO_LOOK_AT = 2**24
_DETECTION_BLOCK_SIZE = 2**16
_CHARACTERS_TO_DETECT_FROM, _FURTHER_LINES_TO_DETECT_FROM, _LONGEST_LINE_TO_DETECT_FROM = 10_000, 4, 2**16
_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32")
_RELEASE_SECONDS = 5


def _only_member(archive: IO[bytes]) -> IO[bytes]:
    files = ZipFile(archive)
    names = [name for name in files.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
    if len(names) != 1 or Path(names[0]).suffix.lower() not in TEXT_SUFFIXES:
        raise InputError(f"must hold one text table, but holds {listed(names) or 'nothing'}. Unpack it first.")
    return files.open(names[0])


TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".dat")
UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}


def read_delimited(path: Path, source: DataSource) -> Iterator[Table]:
    given = source.given_notation()
    with _unpacked(path) as (file, packed):
        start = file.read(_BYTES_TO_LOOK_AT)
        size = path.stat().st_size * len(start) // max(1, packed.tell())
    encoding = given.encoding or _detect_encoding(start, source.known_notation)
    del start
    try:
        with _unpacked(path) as (file, _), TextIOWrapper(file, encoding, newline="") as text:
            lines = list(islice(_lines(text), ROWS_TO_LOOK_AT))
            lines[:1] = [line.removeprefix("\N{BYTE ORDER MARK}") for line in lines[:1]]
            separator = given.separator or _separator(lines, source)
            line_length = sum(map(len, lines)) // max(1, len(lines))
            for header, table in _tables(lines, text, separator, line_length, source):
                rows, notation = size // max(line_length, header.width), Notation(separator, encoding)
                yield replace(table, expected_rows=rows, notes=header.notes, notation=notation).without_blank_rows()
    except UnicodeError:
        raise InputError(
            f"is not {encoding} text throughout. Name its encoding, as in --encoding cp1252, or save it again as "
            "'CSV UTF-8'."
        ) from None


@contextmanager
def _unpacked(path: Path) -> Iterator[tuple[Any, IO[bytes]]]:
    with path.open("rb") as packed, UNPACKERS.get(path.suffix.lower(), lambda file: file)(packed) as file:
        yield file, packed


def _detect_encoding(start: bytes, known: Notation | None) -> str:
    """A table has too few words to distinguish code pages, so there is one candidate: the model's, or Windows-1252."""
    # Late, as below: other formats need not wait for it.
    import chardet

    code_page = known.encoding if known and known.encoding.lower()[:3] not in ("", "utf") else "cp1252"
    blocks = (start[offset : offset + _DETECTION_BLOCK_SIZE] for offset in range(0, len(start), _DETECTION_BLOCK_SIZE))
    sample = next((block for block in blocks if not block.isascii()), start[:_DETECTION_BLOCK_SIZE])
    result = chardet.detect(sample, include_encodings=[*_UNICODE_ENCODINGS, code_page], no_match_encoding="utf-8")
    # After an ASCII start, strict UTF-8 decoding refuses a code page's bytes, whereas the reverse would be silent.
    return (result["encoding"] or "ascii").lower().replace("ascii", "utf-8")


def _lines(text: IO[str]) -> Iterator[str]:
    for line in iter(partial(text.readline, LONGEST_LINE), ""):
        if len(line) == LONGEST_LINE:
            raise InputError(f"has a line of over {LONGEST_LINE:,} characters, which is the limit")
        yield line


def _separator(lines: list[str], source: DataSource) -> str:
    """A file of one column gets a tab, so that its commas and spaces stay in their cells."""
    from clevercsv import Detector

    if [loosely(line).strip('"') for line in lines[:1]] == list(map(loosely, source.known_names)):
        return "\t"
    count = sum(length <= _CHARACTERS_TO_DETECT_FROM for length in accumulate(map(len, lines)))
    starts = (
        line[:_LONGEST_LINE_TO_DETECT_FROM].rstrip("\r\n") for line in lines[: count + _FURTHER_LINES_TO_DETECT_FROM]
    )
    sample = "\n".join(starts)
    dialect = Detector().detect(sample, delimiters=list(SEPARATORS.values()))
    return (dialect and dialect.delimiter) or "\t"


def _tables(
    lines: list[str], rest: IO[str], separator: str, line_length: int, source: DataSource
) -> Iterator[tuple[Header, Table]]:
    spaced = separator == " "

    def split(lines: Iterable[str]) -> Any:
        return csv.reader(map(str.strip, lines) if spaced else lines, delimiter=separator, skipinitialspace=spaced)

    reader, first_rows, line_ends = split(lines), [], [0]
    for row in reader:
        first_rows.append(row)
        line_ends.append(reader.line_num)
    header = find_header(first_rows, source, spaced)
    lines = lines[line_ends[header.rows_above_data] :]
    if spaced:
        # Arrow cannot take a run of spaces for one separator.
        tables = tables_of_rows(split(chain(lines, _lines(rest))), header, partial(pa.array, type=pa.string()))
    else:
        # Enough rows in a block that the work for each column is worth starting.
        block_size = min(max(2**20, 1000 * line_length), 2 * LONGEST_LINE)
        tables = _split_by_arrow("".join(lines), rest, separator, header, block_size) if lines else iter(())
    return ((header, table) for table in tables)


class _Utf8(RawIOBase):
    """Decoded text, as the bytes that Arrow reads."""

    def __init__(self, start: str, rest: IO[str]) -> None:
        self._pending, self._rest = start.encode(), rest

    def read(self, size: int = -1) -> bytes:
        if len(self._pending) < size:
            self._pending += self._rest.read(size - len(self._pending)).encode()
        block, self._pending = self._pending[:size], self._pending[size:]
        return block

    def readable(self) -> bool:
        return True


def _split_by_arrow(start: str, rest: IO[str], separator: str, header: Header, block_size: int) -> Iterator[Table]:
    blank: list[int] = []
    uneven: list[InputError] = []
    last_row = above = header.rows_above_data

    def sort_out(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            uneven.append(uneven_row(above + row.number, row.actual_columns, separator, header, row.text))
            return "error"
        blank.append(above + row.number)
        return "skip"

    names, file = numbered("column", header.width), _Utf8(start, rest)
    options = (
        arrow_csv.ReadOptions(use_threads=False, block_size=block_size, column_names=names),
        arrow_csv.ParseOptions(
            delimiter=separator, newlines_in_values=True, ignore_empty_lines=False, invalid_row_handler=sort_out
        ),
        # As text, so that ids keep their zeros and a stray word can be found.
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        ),
    )
    releases = [_release_of(sort_out), _release_of(file)]
    try:
        # Buffered, so that Arrow's blocks are its own memory and not Python's.
        with arrow_csv.open_csv(pa.input_stream(file, buffer_size=4096), *options) as reader:
            for batch in filter(len, reader):
                rows = np.setdiff1d(np.arange(len(batch) + len(blank)) + last_row + 1, blank, True)[: len(batch)]
                last_row = rows[-1]
                if (batch.columns[-1][-1].as_py() or "").endswith("\n"):
                    raise InputError(f"row {last_row} opens a quotation mark that is never closed")
                yield Table({name: batch.column(at) for name, at in header.positions.items()}, rows, header.named)
    except pa.ArrowInvalid as error:
        open_quote = InputError(f"cannot be read past row {last_row}; is a quotation mark left open? ({error})")
        raise next(iter(uneven), open_quote) from None
    except Exception as error:
        # The frame of a failed `file.read` references `file`, which would delay its release until the timeout.
        traceback.clear_frames(error.__traceback__)
        raise
    finally:
        # A thread of Arrow's may be the last to let go of what it has of ours, and aborts if Python is exiting.
        reader = None
        del options, sort_out, file
        for released in releases:
            released.wait(_RELEASE_SECONDS)


def _release_of(thing: object) -> Event:
    released = Event()
    weakref.finalize(thing, released.set)
    return released

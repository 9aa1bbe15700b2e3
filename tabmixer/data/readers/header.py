"""Finding the header among the first rows of a sheet or a text file, below any title."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest

from tabmixer.data.columns import loosely, numbered
from tabmixer.data.source import DataSource
from tabmixer.data.tables.table import tidy_names
from tabmixer.errors import InputError

ROWS_TO_LOOK_AT = 200
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")

Row = list[str]


@dataclass(frozen=True)
class Header:
    positions: dict[str, int]
    """Of each column, less those with neither a name nor values."""
    width: int
    rows_above_data: int
    named: bool
    notes: tuple[str, ...]


def find_header(first_rows: Sequence[Sequence[str]], source: DataSource, spaced: bool = False) -> Header:
    """`spaced` says that spaces separate the cells, so that a title has as many cells as words."""
    rows = {index: cells for index, row in enumerate(first_rows) if any(cells := [cell.strip() for cell in row])}
    if not rows:
        raise InputError(
            "there are no rows" if len(first_rows) < ROWS_TO_LOOK_AT else f"the first {len(first_rows)} rows are empty"
        )
    top, width = min(rows), len(list(rows.values())[len(rows) // 2])
    comments = {index for index, row in rows.items() if row[0].startswith("#") and row[0] not in source.known_names}
    rows |= {index: _uncommented(rows[index], width) for index in comments}
    filled = {index: sum(map(bool, row)) for index, row in rows.items() if not spaced or 0 <= width - len(row) <= 1}
    at, *later = [index for index, count in filled.items() if 2 * count > max(filled.values())] or [top]
    while later and not _is_expected(rows[at], source) and _gives_way(rows, at, later[0], at in comments, source):
        at = later.pop(0)
    below = [row for index, row in rows.items() if index > at]
    named = _is_expected(rows[at], source) or not _is_data(rows[at], source) or _are_names(rows[at], below)
    named &= not source.no_header
    if named:
        rows[at] = _completed(rows[at], below)
        names, notes = (
            tidy_names(rows[at]),
            [f"Took row {at + 1} as the header and skipped what is above it."] * (at > top),
        )
    else:
        # Rows with gaps may come before the first full one.
        at = next(index for index in filled if index == at or (len(rows[index]) > 1 and _is_data(rows[index], source)))
        names, above = tidy_names(numbered("column", len(rows[at]))), " What is above it was skipped." * (at > top)
        notes = [f"Row {at + 1} holds data, not names, so the columns are called column_1 to {names[-1]}.{above}"]
    used = map(any, zip_longest(*(row for index, row in rows.items() if index >= at)))
    positions = {name: position for position, name in enumerate(names) if next(used)}
    return Header(positions, len(names), at + named, named, tuple(notes))


def _uncommented(row: Row, width: int) -> Row:
    """Without the `# ` that NumPy puts before a header. `#` alone, `# of visits` and `# cats, # dogs` are names."""
    if row[0] == "#":
        return row[1:] if len(row) > width else row
    is_a_name = not re.match(r"# (?!of\b)", row[0]) or any(cell.startswith("#") for cell in row[1:])
    return row if is_a_name else [row[0][2:], *row[1:]]


def _is_expected(row: Row, source: DataSource) -> bool:
    """Whether the row has most of the names that the model knows, or all that the options give as labels."""
    names, known, labels = ({*map(loosely, cells)} for cells in (row, source.known_names, source.labels))
    return bool((known and 2 * len(known & names) >= len(known)) or (len(labels) > 1 and labels <= names))


def _gives_way(rows: dict[int, Row], at: int, following: int, is_comment: bool, source: DataSource) -> bool:
    """A title, a comment, or headings over groups of columns, is followed by a row of names."""
    upper, lower = rows[at], rows[following]
    is_fuller = sum(map(bool, lower)) > sum(map(bool, upper))
    if _is_data(upper, source):
        return False
    if _is_expected(lower, source) and not _is_data(lower, source):
        return True
    # Names can be numbers, such as wavelengths, but then not fractions beside a title that has none.
    return (is_fuller or is_comment or following > at + 1) and not any(
        map(_NUMBER.fullmatch, lower + upper * is_fuller)
    )


def _is_data(row: Row, source: DataSource) -> bool:
    # Made-up names, in the options or in the model, mean that the file or the training file had no header.
    names = source.known_names or source.labels
    has_made_up_names = bool(names) and all(name.startswith("column_") for name in names)
    if source.no_header or (has_made_up_names and any(map(_NUMBER.fullmatch, row))):
        return True
    values = [cell for cell in row if cell.lower() not in source.rules.number_gaps]
    # pandas numbers the columns of a frame without names.
    return all(map(_NUMBER.fullmatch, values)) and values != list(map(str, range(len(values))))


def _are_names(row: Row, below: list[Row]) -> bool:
    """Rising whole numbers over columns of fractions, such as wavelengths or years."""
    if not (len(row) > 1 and len(below) > 2 and all(map(str.isdecimal, row))):
        return False
    fractional = sum(all(map(_FRACTION.fullmatch, column)) for column in zip(*below[:10], strict=False))
    return all(int(left) < int(right) for left, right in pairwise(row)) and fractional >= max(2, len(row) / 2)


def _completed(header: Row, below: list[Row]) -> Row:
    """With a cell more if every row has one: for a separator at each line's end, or for R's row names."""
    if below and all(len(row) == len(header) + 1 for row in below):
        if not any(row[-1] for row in below):
            return [*header, ""]
        names = [row[0] for row in below]
        if len(set(names)) == len(names) and not any(map(_FRACTION.fullmatch, names)):
            return ["", *header]
    return header

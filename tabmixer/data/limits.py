"""How large data may be. Sizes are checked before anything is expanded."""

from tabmixer import machine
from tabmixer.errors import InputError

MOST_COLUMNS = 100_000
BYTES_PER_VALUE = 32
"""A float64, and the copies that reading, splitting and scaling make of it."""


def require_room(what: str, rows: int, columns: int, advice: str = "Use fewer rows or columns.") -> None:
    require_memory(f"{what} ({rows:,} × {columns:,} values)", rows * columns * BYTES_PER_VALUE, advice)


def require_memory(what: str, needed: int, advice: str) -> None:
    if needed > (memory := machine.memory()):
        raise InputError(
            f"{what} would need about {needed / 2**30:,.1f} GiB of memory, "
            f"and this process may use {memory / 2**30:,.1f}. {advice}"
        )


def require_few_columns(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"there are {columns:,} columns, and the limit is {MOST_COLUMNS:,}")

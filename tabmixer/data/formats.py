"""What a model records of each training column, so that new rows are read the same way."""

from dataclasses import dataclass

PERCENT = "%"


@dataclass(frozen=True)
class DateFormat:
    order: str = ""
    """Of the fields in a date such as 03/04/21, such as "dmy". Empty if no date left that open."""
    first_year: int = 1969
    """A two-digit year is the one in the century that starts here."""
    has_zone: bool | None = None
    """Whether times of day have a time zone. None if there were none."""


@dataclass(frozen=True)
class ColumnProfile:
    """Of the training rows. Models of format 3 and earlier have none."""

    unit: str
    """`PERCENT`, the unit of a duration such as "s", or empty for plain numbers, dates and categories."""
    low: float
    high: float
    has_missing: bool

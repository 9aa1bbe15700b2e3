"""How cells are read and encoded. Training data is read by the current rules, and new rows by those of their model."""

from dataclasses import dataclass, fields
from typing import Any, Literal, Self

_USUAL_GAPS = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none")


@dataclass(frozen=True)
class Rules:
    number_gaps: tuple[str, ...] = (*_USUAL_GAPS, "n.a.", "missing", "\\n", ".", "..", "...", "?", ":", "-", "--", "—")
    """What stands for a missing value among numbers and dates, in lower case."""
    text_gaps: tuple[str, ...] = ("", "#n/a", "<na>")
    """Among words, `None` and `NA` can be values."""
    doubts_thousands: bool = True
    """Whether 2,896 needs evidence before it is read as a fraction."""
    fill: Literal["median", "mean"] = "median"
    marks_gaps: bool = True
    most_categories: int = 1024
    """These three define the encoding, which a run and an evaluation keep, so that their scores stay comparable."""

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        """Earlier formats also stored switches that no longer exist."""
        stored = {field.name: content[field.name] for field in fields(cls)}
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in stored.items()}
        return cls(**values)


FORMAT_2_RULES = Rules(
    number_gaps=_USUAL_GAPS,
    text_gaps=_USUAL_GAPS,
    doubts_thousands=False,
    fill="mean",
    marks_gaps=False,
    most_categories=64,
)
"""Of runs and models in format 2, and of evaluations in format 1."""


@dataclass(frozen=True)
class Notation:
    """How one file writes its cells."""

    separator: str = ""
    """Empty, like the encoding, if the file is not text."""
    encoding: str = ""
    decimal: str = "."
    doubted: str = ","
    """The marks with which a number such as 2,896 could be a fraction or a thousand, and is refused."""
    date_order: str = ""
    """The user's, if given."""

"""Where data is and how to read it, as a space file or the command line says."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tabmixer.data.rules import Notation, Rules
from tabmixer.errors import InputError, reading, suggest

ARRAYS = "arrays"
"""The name and location of data that was given from Python."""
ARRAY_SUFFIXES = (".mat", ".npz")
LIST_OPTIONS = ("labels", "features", "ignore", "text")
NOTATION_OPTIONS = ("separator", "encoding", "decimal", "date_order")
VECTOR_OPTIONS = ("group", "weight", "time_column")
SINGLE_OPTIONS = (*VECTOR_OPTIONS, "sheet", *NOTATION_OPTIONS)
FLAG_OPTIONS = ("no_header",)
NO_GROUP = "none"
"""As the value of `group`, it stops a group from being inferred."""
SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}
DECIMAL_MARKS = {"point": ".", "comma": ","}
DATE_ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}


@dataclass(frozen=True)
class DataSource:
    """In a table, the lists hold column names or patterns. In a .mat or .npz file, they name one array each."""

    location: str | Path
    """A built-in set's name, or a file."""
    labels: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    """By default, every column without another role."""
    ignore: tuple[str, ...] = ()
    group: str | None = None
    """Rows that agree in this column stay on one side of every split."""
    text: tuple[str, ...] = ()
    """Features to read as categories, even if they look like numbers."""
    sheet: str | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    weight: str | None = None
    """How much each row counts."""
    time_column: str | None = None
    """Numbers or dates. Nothing is scored on rows earlier than those it was trained on."""
    no_header: bool = False
    test: Path | None = None
    """A file of test rows, with the same columns."""
    rules: Rules = Rules()
    """For new rows, the model's."""
    known_names: tuple[str, ...] = ()
    """For new rows, the model's columns, by which their header is recognised."""
    known_notation: Notation | None = None
    """For new rows, that of the model's training file, which settles what they leave open."""

    def __post_init__(self) -> None:
        self.given_notation()

    @property
    def kind(self) -> str:
        if isinstance(self.location, str):
            return "built-in set"
        return "file of arrays" if self.location.suffix.lower() in ARRAY_SUFFIXES else "table"

    def options(self) -> dict[str, Any]:
        """Those that are set."""
        return {key: getattr(self, key) for key in LIST_OPTIONS + SINGLE_OPTIONS + FLAG_OPTIONS if getattr(self, key)}

    def given_notation(self) -> Notation:
        """What the options say, with empty fields for the rest."""
        with reading("encoding must be a name such as utf-8 or cp1250"):
            "".encode(self.encoding or "utf-8")
        separator = (self.separator or "").replace("\\t", "\t")
        if not (len(separator) == 1 and separator.isascii() and separator not in '"\r\n'):
            separator = _meaning("separator", separator, SEPARATORS)
        decimal = _meaning("decimal", self.decimal, DECIMAL_MARKS)
        return Notation(
            separator, self.encoding or "", decimal, "", _meaning("date order", self.date_order, DATE_ORDERS)
        )

    def test_source(self) -> "DataSource | None":
        """The file of test rows, which is taken to be written like the data."""
        if self.test is None:
            return None
        notation = {
            key: getattr(self, key) for key in NOTATION_OPTIONS + FLAG_OPTIONS if DataSource(self.test).kind == "table"
        }
        return DataSource(self.test, **notation)

    def as_arguments(self) -> str:
        """What names this source on a command line."""
        words = ["--data", "FILE" if self.location == ARRAYS else str(self.location)]
        for key, value in self.options().items():
            words += [flag(key), *([] if key in FLAG_OPTIONS else value if key in LIST_OPTIONS else [value])]
        return shlex.join([*words, *(["--test", str(self.test)] if self.test else [])])


def flag(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def name_of(mark: str, names: dict[str, str]) -> str:
    """The value of an option that gives `mark`."""
    return next((name for name, named in names.items() if named == mark), mark)


def _meaning(option: str, value: str | None, meanings: dict[str, str]) -> str:
    word = (value or "").lower().replace("_", "-")
    if word not in ("", *meanings, *meanings.values()):
        raise InputError(f"{value!r} is no {option}. {suggest(word, meanings)}")
    return meanings.get(word, word)

"""The options that say how to read a data file, shared by the commands."""

import argparse
from pathlib import Path
from typing import Any

from tabmixer.data.builtin.catalog import locate
from tabmixer.data.source import FLAG_OPTIONS, LIST_OPTIONS, SINGLE_OPTIONS, DataSource, flag

_HELP = {
    "labels": "the label columns, as names or a pattern such as 'label_*'; in a .mat or .npz file, the array",
    "features": "the feature columns (default: all without another role); in a .mat or .npz file, the array",
    "ignore": "columns to leave out, such as ids",
    "text": "feature columns to read as categories, even if they look like numbers",
    "group": "rows that agree in this column stay on one side of every split; 'none' infers no group",
    "weight": "the column that says how much each row counts, such as a population",
    "time_column": "a column of dates or numbers; nothing is scored on rows earlier than those it was trained on",
    "sheet": "the workbook's sheet (default: the largest)",
    "separator": "comma, semicolon, tab, bar, space, or another character (default: detected)",
    "encoding": "of a text file, such as utf-8 or cp1250 (default: detected)",
    "decimal": "the decimal mark: point or comma (default: the one that the numbers show)",
    "date_order": "for dates such as 03/04/2021: day-first, month-first or year-first",
    "no_header": "the first row is data, and the columns are called column_1, column_2 and so on",
}
_ALL_OPTIONS = LIST_OPTIONS + SINGLE_OPTIONS + FLAG_OPTIONS


def add_data_options(parser: argparse.ArgumentParser, only: tuple[str, ...] = _ALL_OPTIONS) -> None:
    add = parser.add_argument_group("reading the data").add_argument
    for key in only:
        many: dict[str, Any] = {"nargs": "+", "action": "extend"} if key in LIST_OPTIONS else {}
        settings = {"action": "store_true", "default": None} if key in FLAG_OPTIONS else {"metavar": "NAME", **many}
        add(flag(key), help=_HELP[key], **settings)


def data_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """The options that were given, and `data` if the command has it, as keywords for `read_settings`."""
    given = {key: getattr(arguments, key, None) for key in ("data", *_ALL_OPTIONS)}
    return {key: tuple(value) if key in LIST_OPTIONS else value for key, value in given.items() if value is not None}


def data_source(arguments: argparse.Namespace) -> DataSource:
    """For a command without a space file."""
    options = data_overrides(arguments)
    return DataSource(locate(options.pop("data"), Path()), **options)

"""Keeping text from being run as a formula when a spreadsheet opens our CSV files."""

import re

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@]")
_SIGNED_NUMBER = re.compile(r"[-+]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def as_text(value: str) -> str:
    """`value`, behind an apostrophe if it could start a formula. A plain signed number cannot."""
    return f"'{value}" if _FORMULA.match(value) and not _SIGNED_NUMBER.fullmatch(value) else value

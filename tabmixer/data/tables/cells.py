"""What the cells of one column mean: numbers, words or nothing."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tabmixer.data.matrices import Array
from tabmixer.data.rules import Notation

Cells = Any
"""An Arrow array: text from a CSV file, or of whatever type another format gave."""

_NUMBER = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf(inity)?)$"
_SPELLINGS = {"^true$": "1", "^false$": "0", "\N{MINUS SIGN}": "-", r"\pZ?%$": "e-2"}
OTHER_MARK = {".": ",", ",": "."}
SPACERS = " \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}'\N{RIGHT SINGLE QUOTATION MARK}"
"""They can only separate thousands."""


def spelled(value: Any) -> str:
    if pd.isna(value) is True:
        return ""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def is_typed_number(cells: Cells) -> bool:
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def verbatim(cells: Cells) -> Cells:
    """As text, with whole numbers written out."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if not pa.types.is_floating(cells.type):
        return cells.cast(pa.string())
    cells = cells.cast(pa.float64())
    whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
    text = pc.if_else(whole, cells.cast(pa.int64(), safe=False).cast(pa.string()), cells.cast(pa.string()))
    return pc.if_else(pc.is_nan(cells), None, text)


def trimmed(cells: Cells, gaps: Sequence[str]) -> Cells:
    """As text, with null for any of `gaps`."""
    text = pc.utf8_trim_whitespace(verbatim(cells))
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(gaps)), None, text)


def words(cells: Cells, gaps: Sequence[str]) -> Cells:
    """Trimmed, and in one spelling."""
    # pandas writes the code 3 as 3.0 in a column with gaps.
    return pc.replace_substring_regex(pc.utf8_normalize(trimmed(cells, gaps), "NFC"), r"^(-?\d+)\.0$", r"\1")


def numbers(cells: Cells, notation: Notation, gaps: Sequence[str]) -> tuple[Array, NDArray[np.bool_]]:
    """The values, with NaN where there is no number, and a mask of the cells that hold something else."""
    nowhere, decimal = np.zeros(len(cells), bool), notation.decimal
    if is_typed_number(cells):
        return _floats(cells), nowhere
    # Most columns need nothing more, or only their gaps emptied.
    for simplified in verbatim, lambda cells: trimmed(cells, gaps):
        text = simplified(cells)
        if decimal not in notation.doubted or not pc.any(pc.match_substring(text, decimal)).as_py():
            with suppress(pa.ArrowInvalid):
                return _floats(_with_points(text, decimal)), nowhere
    text = pc.utf8_lower(text)
    for spelling, plain in _SPELLINGS.items():
        text = pc.replace_substring_regex(text, spelling, plain)
    if notation.doubted:
        text = pc.replace_substring_regex(text, f"^{one_group(notation.doubted)}(e-2)?$", "doubted")
    if (grouped := matches(text, f"^{with_thousands(decimal)}(e-2)?$")).any():
        text = pc.if_else(grouped, pc.replace_substring_regex(text, f"[{OTHER_MARK[decimal]}{SPACERS}]", ""), text)
    text = _with_points(text, decimal)
    is_number = pc.match_substring_regex(text, _NUMBER)
    return _floats(pc.if_else(is_number, text, None)), ~mask(is_number.fill_null(True))


def has_percent_sign(cells: Cells) -> NDArray[np.bool_]:
    if is_typed_number(cells):
        return np.zeros(len(cells), bool)
    return mask(pc.match_substring(verbatim(cells), "%").fill_null(False))


def one_group(marks: str) -> str:
    """The pattern of a number such as 2,896, which could be a fraction or a thousand."""
    return rf"[-+]?[1-9]\d{{0,2}}[{marks}]\d{{3}}"


def with_thousands(decimal: str) -> str:
    """The pattern of a number such as 1,234,567.8."""
    return rf"[-+]?[1-9]\d{{0,2}}(([{OTHER_MARK[decimal]}]\d{{3}})+|([{SPACERS}]\d{{3}})+)([{decimal}]\d+)?"


def codes(text: Cells, categories: Sequence[str]) -> Array:
    """Each cell's position among `categories`, or NaN."""
    return _floats(pc.index_in(text, pa.array(categories, pa.string())))


def matches(text: Cells, pattern: str) -> NDArray[np.bool_]:
    return mask(pc.match_substring_regex(text, pattern, ignore_case=True).fill_null(False))


def mask(flags: Cells) -> NDArray[np.bool_]:
    return flags.to_numpy(zero_copy_only=False)


def _with_points(text: Cells, decimal: str) -> Cells:
    # Among decimal commas, a point must not pass for a decimal one.
    return text if decimal == "." else pc.replace_substring(pc.replace_substring(text, ".", "!"), ",", ".")


def _floats(cells: Cells) -> Array:
    return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)

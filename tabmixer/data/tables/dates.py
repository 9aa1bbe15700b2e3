"""Dates and times as days since 1970. Times with a zone are converted to UTC."""

import re

import numpy as np
import pandas as pd

from tabmixer.data.formats import DateFormat
from tabmixer.data.matrices import Array
from tabmixer.data.source import DATE_ORDERS, name_of
from tabmixer.data.tables.cells import Cells, codes, matches
from tabmixer.errors import InputError

_TIME = r"(?P<time>[ T,].*)?"
_MONTH_NAME = r"(?P<name>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?"
_DAY = r"(?P<d>\d\d?)(st|nd|rd|th)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_NUMERIC_MONTH_AND_YEAR = r"(?P<m>0?[1-9]|1[0-2])[-/.](?P<y>(18|19|20)\d\d)"
_FORMS = (
    rf"(?P<y>\d{{4}})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?){_TIME}",
    r"(?P<y>\d{4})[-/](?P<m>0[1-9]|1[0-2])",
    rf"(?P<first>\d\d?)[-/.](?P<second>\d\d?)[-/.](?P<third>\d{{4}}|\d\d){_TIME}",
    _NUMERIC_MONTH_AND_YEAR,
    rf"{_DAY}[-/. ]*{_MONTH_NAME}[-/., ]*{_YEAR}{_TIME}",
    rf"{_MONTH_NAME}[-/., ]*{_DAY},? (?P<y>\d{{4}}){_TIME}",
    rf"{_MONTH_NAME}[-/., ]*(?P<y>\d{{4}})",
    rf"{_MONTH_NAME}( ?'|[-/])(?P<y>\d\d)",
    r"(?P<y>\d{4})[- ]?q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])[-/ ]?(?P<y>\d{4})",
)
_CLOCK = (
    r"[ T,]*((mon|tue|wed|thu|fri|sat|sun)[a-z]*[ ,]*)?(at )?"
    r"((?P<hour>\d\d?)(:?(?P<minute>[0-5]\d)(:?(?P<second>[0-5]\d([.,]\d+)?))?)? ?((?P<half>[ap])\.?m\.?)?)?"
    r" ?(?P<zone>(z|utc|gmt)?((?P<sign>[-+])(?P<zone_hour>\d\d?)(:?(?P<zone_minute>[0-5]\d))?)?)( \(.*\))?"
)
DATE, MONTH_AND_YEAR = (
    f"^({re.sub(r'[?]P<[a-z]+>', '', form)})$" for form in ("|".join(_FORMS), _NUMERIC_MONTH_AND_YEAR)
)
_MONTH_NUMBERS = {
    name: number
    for number, name in enumerate(
        ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"], 1
    )
}
_FIELDS = ["y", "m", "d", "name", "quarter", "first", "second", "third", "time"]
_MAX_SHORT_YEAR = 2049
"""A column of two-digit years ends in the century up to this year."""


def parse_dates(text: Cells, requested_order: str, known: DateFormat | None) -> tuple[Array, DateFormat]:
    """The days, with NaN where a cell is no date, and the column's format.

    New rows are held to the `known` format of the training rows, so that no cell affects how another is read.
    """
    distinct = text.unique().drop_null()
    values = pd.Series(distinct.filter(matches(distinct, DATE)).to_pylist(), dtype=object)
    fields = _extract_fields(values)
    order = requested_order or (known.order if known else "")
    if (is_numeric := fields["first"].notna()).any():
        numbers = fields.loc[is_numeric, ["first", "second", "third"]]
        order = order or _infer_order(numbers.astype(int), values, each_cell_must_show_it=known is not None)
        fields.loc[is_numeric, list(order)] = numbers.to_numpy()
    years = fields["y"].astype(float)
    is_short = fields["y"].str.len() <= 2
    first_year = known.first_year if known else _infer_first_year(years[~is_short], years[is_short], values[is_short])
    years[is_short] = first_year + (years[is_short] - first_year) % 100
    months = fields["m"].astype(float).fillna(fields["name"].str.lower().map(_MONTH_NUMBERS).astype(float))
    months = months.fillna(3 * fields["quarter"].astype(float) - 2)
    seconds, has_zone = _parse_times(fields["time"].fillna(""), values, known.has_zone if known else None)
    dates = _count_days(*(part.to_numpy(int) for part in (years, months, fields["d"].astype(float).fillna(1))))
    # One division of whole microseconds, so that every spelling of a time gives the same number.
    days = (dates * 86_400e6 + np.rint(seconds * 1e6)) / 86_400e6
    indices = np.nan_to_num(codes(text, values.tolist()), nan=-1).astype(int)
    return np.append(days, np.nan)[indices], DateFormat(order, first_year, has_zone)


def _extract_fields(values: pd.Series) -> pd.DataFrame:
    """As text, by the first form that each value has."""
    fields = pd.DataFrame(None, values.index, _FIELDS, object)
    remaining = values
    for form in _FORMS:
        if len(remaining):
            found = remaining.str.extract(f"(?i)^{form}$").filter(_FIELDS).dropna(how="all")
            fields.loc[found.index, found.columns] = found
            remaining = remaining.drop(found.index)
    return fields


def _count_days(years: np.ndarray, months: np.ndarray, days: np.ndarray) -> Array:
    """Since 1970, or NaN for a date that does not exist."""
    month_starts = ((years - 1970) * 12 + months - 1).astype("datetime64[M]")
    dates = month_starts.astype("datetime64[D]") + (days - 1)
    exists = (months >= 1) & (months <= 12) & (dates.astype("datetime64[M]") == month_starts)
    return np.where(exists, dates.astype(float), np.nan)


def _parse_times(times: pd.Series, values: pd.Series, expects_zone: bool | None) -> tuple[Array, bool | None]:
    """The seconds from midnight UTC, with NaN where a time is invalid, and whether the times have zones."""
    indices, distinct = times.factorize()
    clock = pd.Series(distinct, dtype=object).str.extract(f"(?i)^{_CLOCK}$")
    hours, minutes, seconds, zone_hours, zone_minutes = (
        clock[name].str.replace(",", ".").astype(float).fillna(0).to_numpy()
        for name in ("hour", "minute", "second", "zone_hour", "zone_minute")
    )
    half = clock["half"].str.lower()
    is_valid = clock["zone"].notna() & (hours <= np.where(half.notna(), 12, 23)) & (zone_hours <= 23)
    hours = np.where(half.notna(), hours % 12 + 12 * (half == "p"), hours)
    offsets = np.where(clock["sign"] == "-", -1, 1) * (3600 * zone_hours + 60 * zone_minutes)
    has_time = (clock["hour"].notna() & is_valid).to_numpy()[indices]
    has_zone = (clock["zone"].fillna("") != "").to_numpy()[indices][has_time]
    if len(has_zone):
        where = "the first time in the column" if expects_zone is None else "the times in the training rows"
        expects_zone = bool(has_zone[0]) if expects_zone is None else expects_zone
        if (is_unexpected := has_zone != expects_zone).any():
            raise InputError(
                f"{values[has_time].iloc[is_unexpected.argmax()]!r} has {'no' if expects_zone else 'a'} time zone, "
                f"unlike {where}. Give every time a zone, or none."
            )
    return np.where(is_valid, 3600 * hours + 60 * minutes + seconds - offsets, np.nan)[indices], expects_zone


def _infer_order(numbers: pd.DataFrame, values: pd.Series, each_cell_must_show_it: bool) -> str:
    """The one order in which the most rows of `numbers`, the three fields of each date, are dates."""
    is_valid = {
        order: (numbers.iloc[:, order.index("m")] <= 12) & (numbers.iloc[:, order.index("d")] <= 31)
        for order in DATE_ORDERS.values()
    }
    max_count = max(mask.sum() for mask in is_valid.values())
    orders = [order for order, mask in is_valid.items() if mask.sum() == max_count]
    example = values[numbers.index[0]]
    if each_cell_must_show_it and (is_ambiguous := pd.DataFrame(is_valid).sum(axis=1) > 1).any():
        example = values[is_ambiguous.idxmax()]
        orders = [order for order, mask in is_valid.items() if mask[is_ambiguous.idxmax()]]
    # Years change less often than days.
    elif len(orders) > 1 and numbers["first"].nunique() >= numbers["third"].nunique():
        orders = [order for order in orders if order != "ymd"]
    if len(orders) > 1:
        options = " or ".join(f"--date-order {name_of(order, DATE_ORDERS)}" for order in orders)
        raise InputError(
            f"in {example!r}, the day could be swapped with the month or the year, and the training rows do not show "
            f"which. Give {options}, or write the dates as 2024-12-31."
        )
    return orders[0]


def _infer_first_year(full_years: pd.Series, short_years: pd.Series, short_values: pd.Series) -> int:
    """The start of the century that is centered on the column's years."""
    if len(full_years):
        return int(full_years.min() + full_years.max()) // 2 - 49
    if not len(short_years):
        return DateFormat.first_year
    # The years form one span if, on a circle of 100 years, one gap between them is clearly the largest.
    years = np.unique(short_years)
    gaps = np.diff(years, append=years[0] + 100)
    if len(years) > 1 and gaps.max() < 2 * np.sort(gaps)[-2]:
        raise InputError(
            f"the centuries of two-digit years such as {short_values.iloc[0]!r} are ambiguous. Write four digits."
        )
    last_year = _MAX_SHORT_YEAR - (_MAX_SHORT_YEAR - years[gaps.argmax()]) % 100
    return int(last_year + gaps.max() // 2 - 99)

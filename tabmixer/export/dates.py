"""Reading dates inside the graph, where pandas cannot go. The tests hold it equal to `data.tables.dates`."""

import re
from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import TensorProto

from tabmixer.data.formats import DateFormat
from tabmixer.export.graph import Graph, Value

_CLOCK = r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?"
_ZONE = r" ?(Z|[-+]([01]\d|2[0-3])(:?[0-5]\d)?)"
_ZONE_PATTERNS = {True: _ZONE, False: "", None: f"({_ZONE})?"}
"""By `DateFormat.has_zone`."""
_FIELDS = {"y": r"(\d\d|\d{4})", "m": r"\d\d?", "d": r"\d\d?"}


def days(graph: Graph, text: Value, date_format: DateFormat, gaps: Sequence[str]) -> tuple[Value, Value]:
    """Days since 1970 in UTC, with NaN for a gap, and a mask of the strings that are neither.

    A date has its year first, or its fields in the order that they had in training.
    """
    text, zero = graph.trimmed(text), graph.constant(0.0)
    order, time_pattern = date_format.order, f"([ T]{_CLOCK}{_ZONE_PATTERNS[date_format.has_zone]})?"
    in_order = "[-/.]".join(_FIELDS[letter] for letter in order or "ymd") + time_pattern
    year_first_pattern = rf"\d{{4}}([-/.]\d\d?[-/.]\d\d?{time_pattern}|-\d\d)"
    year_first = graph.RegexFullMatch(text, pattern=year_first_pattern)
    is_date = graph.RegexFullMatch(text, pattern=year_first_pattern + (f"|{in_order}" if order else ""))
    is_gap = graph.RegexFullMatch(text, pattern=f"(?i){'|'.join(re.escape(gap) for gap in gaps)}|nat")

    dated = graph.Where(is_date, text, graph.constant("1970-01-01"))
    date, time = graph.split(graph.replace_first(dated, "T", " "), " ", 2)
    # The added day is for a month that stands alone.
    date = graph.StringConcat(
        reduce(lambda date, mark: graph.replace_first(date, mark, "-"), "//..", date), graph.constant("-1")
    )
    fields = [_number(graph, field) for field in graph.split(date, "-", 4)[:3]]
    year, month, day = (
        graph.Where(graph.Or(year_first, graph.Not(is_date)), usual, fields[(order or "ymd").index(letter)])
        for usual, letter in zip(fields, "ymd", strict=True)
    )
    first_century, pivot = date_format.first_year // 100 * 100.0, float(date_format.first_year % 100)
    century = graph.Where(
        graph.Less(year, graph.constant(pivot)), *map(graph.constant, (first_century + 100, first_century))
    )
    year = graph.Add(year, graph.Where(graph.Less(year, graph.constant(100.0)), century, zero))

    first, following = (_first_of_month(graph, year, graph.Add(month, graph.constant(step))) for step in (0.0, 1.0))
    whole = graph.Sub(graph.Add(first, day), graph.constant(1.0))
    rules = graph.Greater(month, zero), graph.Less(month, graph.constant(13.0)), graph.Greater(day, zero)
    is_date = reduce(graph.And, [is_date, *rules, graph.Less(whole, following)])
    seconds = graph.Add(graph.Mul(whole, graph.constant(86_400.0)), _seconds(graph, time))
    moment = graph.Where(is_date, graph.Div(seconds, graph.constant(86_400.0)), graph.constant(np.nan))
    return moment, graph.Not(graph.Or(is_date, is_gap))


def _first_of_month(graph: Graph, year: Value, month: Value) -> Value:
    """In days since 1970. Years are counted from March, which puts the leap day last."""

    def floor(value: Value, divisor: float) -> Value:
        return graph.Floor(graph.Div(value, graph.constant(divisor)))

    months = _weighted_sum(graph, (year, 12), (month, 1), (graph.constant(1.0), -3))
    years = floor(months, 12.0)
    fifths = _weighted_sum(graph, (months, 153), (years, -12 * 153), (graph.constant(1.0), 2))
    leap_days = (floor(years, 4.0), 1), (floor(years, 100.0), -1), (floor(years, 400.0), 1)
    return _weighted_sum(graph, (years, 365), *leap_days, (floor(fifths, 5.0), 1), (graph.constant(1.0), -719_468))


def _seconds(graph: Graph, time: Value) -> Value:
    """From midnight in UTC, for a time such as 13:45:10.5+02:00."""
    time, ahead = graph.split(graph.split(time, "Z", 2)[0], "+", 2)
    time, behind = graph.split(time, "-", 2)
    clock = [_number(graph, field) for field in graph.split(graph.trimmed(time), ":", 3)]
    zones = (_zone_minutes(graph, ahead), -60), (_zone_minutes(graph, behind), 60)
    return _weighted_sum(graph, *zip(clock, (3600, 60, 1), strict=True), *zones)


def _zone_minutes(graph: Graph, zone: Value) -> Value:
    """Of 02, 0230 or 02:30."""
    hours, minutes = (_number(graph, field) for field in graph.split(zone, ":", 2))
    hundreds = graph.Floor(graph.Div(hours, graph.constant(100.0)))
    run_together = _weighted_sum(graph, (hours, 1), (hundreds, -40))
    apart = _weighted_sum(graph, (hours, 60), (minutes, 1))
    return graph.Where(graph.RegexFullMatch(zone, pattern=r"\d{4}"), run_together, apart)


def _number(graph: Graph, digits: Value) -> Value:
    """0 if there are none."""
    return graph.Cast(graph.StringConcat(graph.constant("0"), digits), to=TensorProto.DOUBLE)


def _weighted_sum(graph: Graph, *terms: tuple[Value, int]) -> Value:
    return reduce(graph.Add, [graph.Mul(value, graph.constant(float(weight))) for value, weight in terms])

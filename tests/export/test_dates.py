from datetime import datetime
from functools import cache

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from tabmixer.data.formats import DateFormat
from tabmixer.data.rules import Rules
from tabmixer.data.tables import dates
from tabmixer.export.dates import days
from tabmixer.export.graph import Graph
from tests.export.support import session_of_nodes

DATES = {
    "": ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y-%-m-%-d"],
    "dmy": ["%d.%m.%Y", "%-d/%-m/%y", "%d-%m-%y", "%Y-%m-%d"],
    "mdy": ["%-m/%-d/%y", "%m-%d-%Y", "%Y-%m-%d"],
    "ymd": ["%y/%m/%d", "%Y-%m-%d"],
}
TIMES = ["", " %H:%M", " %-H:%M", "T%H:%M:%S", " %H:%M:%S.%f"]
ZONES = ["Z", "+02:00", "-03:30", "+0545", " -0030", "-08"]


@cache
def reader(date_format):
    graph, text = Graph(["text"]), helper.make_tensor_value_info("text", TensorProto.STRING, ["rows"])
    session = session_of_nodes(graph, [text], days(graph, "text", date_format, Rules().number_gaps))
    return lambda cells: session.run(None, {"text": np.array(cells, object)})


@st.composite
def written(draw, date_format):
    zones = ZONES if date_format.has_zone else [""]
    date, time, zone = (draw(st.sampled_from(forms)) for forms in (DATES[date_format.order], TIMES, zones))
    first, last = (date_format.first_year, date_format.first_year + 99) if "%y" in date else (1700, 2250)
    return draw(st.datetimes(datetime(first, 1, 1), datetime(last, 12, 31))).strftime(date + time + (time and zone))


@pytest.mark.parametrize("order", DATES)
@given(data=st.data(), first_year=st.sampled_from([1900, 1938, 1969]), has_zone=st.booleans())
def test_dates_are_read_as_in_training(order, data, first_year, has_zone):
    date_format = DateFormat(order, first_year, has_zone)
    cells = [*data.draw(st.lists(written(date_format), max_size=6)), "2024-02-29", "2000-02-29", "1999-12"]
    ours, unreadable = reader(date_format)([f" {cell} " for cell in cells])
    assert not unreadable.any()
    assert ours == pytest.approx(dates.parse_dates(pa.array(cells), "", date_format)[0], abs=1e-10, rel=0)


@pytest.mark.parametrize(("has_zone", "expected"), [(True, [True, False]), (False, [False, True]), (None, [False] * 2)])
def test_a_time_is_unreadable_unless_it_has_a_zone_as_in_training(has_zone, expected):
    assert reader(DateFormat(has_zone=has_zone))(["2024-01-01 10:00", "2024-01-01 10:00Z"])[1].tolist() == expected


@pytest.mark.parametrize("order", ["", "dmy"])
def test_gaps_are_told_from_what_is_no_date(order):
    gaps = ["", " ", "NA", "nan", "NaT", "None", "?", "\\N", "—"]
    wrong = [
        "soon",
        "2023-02-29",
        "1900-02-29",
        "2024-13-01",
        "2024-00-10",
        "2024-04-00",
        "2024-01-01 25:00",
        "1/13/24",
    ]
    values, unreadable = reader(DateFormat(order))(gaps + wrong)
    assert np.isnan(values).all()
    assert unreadable.tolist() == [False] * len(gaps) + [True] * len(wrong)

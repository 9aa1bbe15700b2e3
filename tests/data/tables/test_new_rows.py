"""New rows are read as the training rows were, or refused with the cause."""

import warnings
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import TabMixerRegressor
from tabmixer.data.in_memory import checked_dataset, encode_rows, encoded
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError
from tests.data.support import LABELS, numeric_frame, read, write

FRAME = numeric_frame(300)
D = FRAME[LABELS]
DAYS = pd.date_range("2022-01-01", periods=300)
HOURS = pd.date_range("2024-01-01", periods=300, freq="h")


def fit_encoding(values):
    """As a saved model has it."""
    data = checked_dataset("frame", values if isinstance(values, pd.DataFrame) else pd.DataFrame({"x": values}), D)
    return Encoding.from_json(Encoding.fit(data, np.arange(300)).to_json())


def encode(encoding, values):
    return encode_rows(encoding, pd.DataFrame({"x": values}))[0][:, 0].tolist()


def count_days(dates):
    return ((pd.DatetimeIndex(dates) - pd.Timestamp(0)) / pd.Timedelta("1D")).tolist()


@pytest.mark.parametrize("form", ["%m/%d/%y", "%d-%b-%y", "%b-%y", "%m.%Y", "%m/%Y", "%B %Y"])
@pytest.mark.parametrize("start", ["1950", "1990", "2010"])
def test_months_and_two_digit_years_keep_their_order_and_their_century(tmp_path, form, start):
    dates = pd.date_range(start, "2024-12", periods=300).to_period("M").to_timestamp()
    dates += pd.Timedelta(days=20 * ("%d" in form))
    data = read(write(D.assign(x=dates.strftime(form)), tmp_path / "d.csv"), time_column="x")
    assert data.times.tolist() == data.X[:, 0].tolist() == count_days(dates)
    encoding = Encoding.fit(data, np.arange(300))
    assert encode(encoding, dates[:1].strftime(form)) == count_days(dates[:1])


def test_what_leaves_the_order_of_times_open_is_refused():
    with pytest.raises(InputError, match="centuries of two-digit years"):
        fit_encoding([f"25/03/{year % 100:02}" for year in range(300)])
    with pytest.raises(InputError, match="a month and a year"):
        checked_dataset("frame", FRAME[["age"]], D, times=np.tile([1.2, 2.2, 12.2024], 100))


@given(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)), st.integers(-47, 47))
def test_a_zone_has_one_meaning_however_it_is_written(time, quarter_hours):
    local = time.replace(microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarter_hours)))
    forms = "%FT%T%z", "%F %T GMT%z", "%F %T UTC%z (Local Time)", "%d %b %Y %I:%M:%S %p %z"
    values = [local.isoformat(), *map(local.strftime, forms)]
    expected = (local - datetime(1970, 1, 1, tzinfo=UTC)) / timedelta(days=1)
    assert encode(ZONED, values) == pytest.approx([expected] * 5, abs=1e-9, rel=0)


ZONED = fit_encoding(HOURS.tz_localize("Asia/Tokyo"))
WAITS = pd.to_timedelta(np.arange(300), unit="m").as_unit("s")
PERCENTAGES = [f"{value:.1f}%" for value in np.linspace(10, 90, 300)]


@pytest.mark.parametrize(
    ("training", "new", "message"),
    [
        (
            DAYS.strftime("%d/%m/%Y"),
            ["01/02/2023", "07/25/2023"],
            "row 2.*not a date when read day-first.*--date-order",
        ),
        (DAYS, ["25/07/2023", "01/02/2023"], "in '01/02/2023', the day could be swapped"),
        (HOURS.tz_localize("Asia/Tokyo"), HOURS, "has no time zone, unlike the times in the training rows"),
        (HOURS, HOURS.tz_localize("UTC"), "has a time zone"),
        (PERCENTAGES, [12, 50], "is '12', but the model was trained on percentages"),
        (np.linspace(0, 90, 300), ["12", "50%"], "row 2.*without the percent sign"),
        (WAITS, [60, 120], "trained on durations"),
        (np.arange(300.0), WAITS, "holds durations"),
    ],
)
def test_a_value_in_another_format_is_refused(training, new, message):
    with pytest.raises(InputError, match=message):
        encode(fit_encoding(training), new)


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (PERCENTAGES, ["12%", "0.5"], [0.12, 0.5]),
        (np.linspace(0, 1, 300), ["12%"], [0.12]),
        (WAITS, WAITS[1:3].as_unit("us"), [60, 120]),
        (WAITS, ["0 days 00:01:00", "2 min"], [60, 120]),
        (DAYS, ["25/07/2022"], count_days(["2022-07-25"])),
    ],
)
def test_an_equivalent_format_gives_the_same_value(training, new, expected):
    assert encode(fit_encoding(training), new) == pytest.approx(expected)


def test_one_decimal_comma_changes_no_other_rows_number():
    encoding = fit_encoding(FRAME[["age", "dose"]])
    with pytest.raises(InputError, match="ambiguous"):
        encoded(encoding, pd.DataFrame({"age": ["1.234", "2.345"], "dose": ["1", "0,5"]}))


@pytest.mark.parametrize("convert", [lambda frame: frame, np.asarray])
def test_far_values_and_new_missing_values_are_counted(convert):
    encoding = fit_encoding(X := FRAME[["age", "dose"]])
    with warnings.catch_warnings(action="error"):
        encoded(encoding, convert(1.2 * X))
    with pytest.warns(UserWarning, match="Found 2 values far outside the training range.*'dose'"):
        encoded(encoding, convert(X[:3].assign(dose=[0, 100, -100])))
    with pytest.warns(UserWarning, match="Filled in 3 missing values in columns that had none in training: 'age'"):
        encoded(encoding, convert(X[:3].assign(age=np.nan)))


@pytest.mark.parametrize("training_order", [[0, 1], [1, 0]])
def test_integer_column_names_are_names(training_order):
    X = pd.DataFrame(FRAME[["age", "dose"]].to_numpy())
    encoding = fit_encoding(X[training_order])
    for order in [0, 1], [1, 0]:
        np.testing.assert_array_equal(encoded(encoding, X[order]), X[training_order])


def test_the_same_index_in_another_order_is_refused():
    X, model = FRAME[["age", "dose"]], TabMixerRegressor(depth=1, width=8, epochs=1)
    with pytest.raises(InputError, match=r"X and D have the same index in different orders.*D.loc\[X.index\]"):
        model.fit(X.sort_values("age"), D)
    with pytest.raises(InputError, match="X and sample_weight"):
        model.fit(X, D, sample_weight=X.age.abs().sort_values())
    model.fit(X.sort_values("age"), D.loc[X.sort_values("age").index].to_numpy())
    with pytest.raises(InputError, match="different orders"):
        model.score(X[::-1], D)

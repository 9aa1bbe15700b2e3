import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from tabmixer.data.given_test import GivenTest
from tabmixer.data.in_memory import checked_dataset
from tabmixer.data.new_rows import NewRows
from tabmixer.data.source import DataSource
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError
from tests.data.support import LABELS, TABLE_FORMATS, numeric_frame, read, write

BOTH = {"weight": "people", "time_column": "day"}
WITHOUT_DAY = {"ignore": ("day",)}
PEOPLE, DAYS = np.arange(30) % 4 + 1.0, 18_628 + np.arange(30) // 2
X, D = numeric_frame().drop(columns=LABELS).to_numpy(), numeric_frame()[LABELS].to_numpy()


def frame(later_by=0):
    return numeric_frame().assign(people=PEOPLE, day=pd.to_datetime(DAYS + later_by, unit="D"))


def with_cell(column, text):
    changed = frame().astype({column: str})
    changed.loc[4, column] = text
    return changed


def searched(tmp_path, **options):
    data = read(write(frame(), tmp_path / "search.csv"), **BOTH | options)
    return data, Encoding.fit(data, np.arange(30))


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_every_format_gives_the_same_weights_and_times(tmp_path, suffix):
    data = read(write(frame(), tmp_path / f"d.{suffix}"), weight="People", time_column="DAY", ignore=("day",))
    np.testing.assert_allclose(data.weights, PEOPLE / PEOPLE.mean())
    assert data.times.tolist() == DAYS.tolist()
    assert data.columns.features == ("age", "body mass", "dose")
    assert data.fingerprint == checked_dataset("made", X, D, weights=PEOPLE, times=DAYS).fingerprint


@pytest.mark.parametrize("suffix", ["npz", "mat"])
def test_a_file_of_arrays_names_its_vectors(tmp_path, suffix):
    path, arrays = tmp_path / f"d.{suffix}", {"features": X, "labels": D, "people": PEOPLE * 1e200, "day": DAYS}
    np.savez(path, **arrays) if suffix == "npz" else savemat(path, arrays)
    data = read(path, **BOTH)
    assert data.fingerprint == checked_dataset("made", X, D, weights=PEOPLE, times=DAYS).fingerprint
    encoding = Encoding.fit(data, np.arange(30))
    assert next(iter(NewRows(DataSource(path), encoding))).weights.tolist() == (PEOPLE * 1e200).tolist()
    with pytest.raises(InputError, match="row 1 is from 18628, but the search rows go on until 18642"):
        GivenTest.read(DataSource(path), data, encoding)
    with pytest.raises(InputError, match=r"no array named 'when'.* --time-column"):
        read(path, time_column="when")


@pytest.mark.parametrize(
    "spelled",
    [
        np.array,
        pd.Series,
        pd.DatetimeIndex,
        np.ndarray.tolist,
        lambda days: days.astype("M8[ns]"),
        lambda days: days.astype(str),
    ],
)
def test_dates_from_python_are_days(spelled):
    assert checked_dataset("made", X, D, times=spelled(DAYS.astype("M8[D]"))).times.tolist() == DAYS.tolist()


@pytest.mark.parametrize("scale", [1e-300, 0.1, 1e300, 4e307])
def test_only_the_ratios_of_weights_matter(tmp_path, scale):
    scaled = read(write(frame().assign(people=PEOPLE * scale), tmp_path / "d.csv"), **BOTH)
    np.testing.assert_allclose(scaled.weights, PEOPLE / PEOPLE.mean())
    assert scaled.fingerprint == searched(tmp_path)[0].fingerprint


def test_the_lightest_row_keeps_a_weight_in_single_precision():
    weights = checked_dataset("made", X, D, weights=np.logspace(-300, 300, 30)).weights
    assert weights.astype(np.float32).min() > 0


def test_weights_and_times_each_change_the_fingerprint():
    options = {}, {"weights": PEOPLE}, {"weights": PEOPLE[::-1]}, {"times": PEOPLE}, {"times": DAYS}
    assert len({checked_dataset("made", X, D, **given).fingerprint for given in options}) == 5


def test_a_row_of_weight_zero_is_as_if_absent_and_one_without_labels_needs_no_weight(tmp_path):
    table = frame().astype({"age": object, "day": object})
    table.loc[4, ["people", "age", "day", LABELS[0]]] = 0, "broken", None, -1
    table.loc[6, ["people", "day", *LABELS]] = np.nan
    data, without = (read(write(rows, tmp_path / "d.csv"), **BOTH) for rows in (table, frame().drop([4, 6])))
    assert data.fingerprint == without.fingerprint
    assert data.positions.tolist() == sorted({*range(30)} - {4, 6})
    assert {"Left out 1 row without labels: row 8.", "Left out 1 row of weight 0: row 6."} <= {*data.notes}


@pytest.mark.parametrize(
    ("column", "text", "message"),
    [
        ("people", "-2", "is -2: weights cannot be negative"),
        ("people", "", "is missing: every row needs a weight"),
        ("people", "many", "is 'many', which is not a number"),
        ("people", "inf", "is inf: weights must be finite"),
        ("day", "", "is missing: every row needs a time"),
        ("day", "soon", "is 'soon', which is not a date. The times must"),
    ],
)
def test_a_bad_cell_is_refused_by_row(tmp_path, column, text, message):
    with pytest.raises(InputError, match=f"row 6, column '{column}' {message}"):
        read(write(with_cell(column, text), tmp_path / "d.csv"), **BOTH)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"weights": np.zeros(30)}, "every weight is zero"),
        ({"weights": [1, None] * 15}, "row 2, column 'sample_weight' is missing"),
        ({"weights": PEOPLE[:5]}, "30 rows but sample_weight has 5"),
        ({"weights": np.ones((30, 2))}, "one value for each row"),
        ({"times": ["spring"] * 30}, "row 1, column 'times' is 'spring', which is not a number"),
    ],
)
def test_bad_vectors_are_refused(given, message):
    with pytest.raises(InputError, match=message):
        checked_dataset("made", X, D, **given)


def test_roles_can_overlap_where_that_makes_sense(tmp_path):
    assert searched(tmp_path, features=("age", "people", "day"))[0].columns.features == ("age", "people", "day")
    assert len(searched(tmp_path, group="day")[0].group_names) == 15
    total = write(frame().assign(label_total=PEOPLE), tmp_path / "d.csv")
    assert read(total, weight="label_total").columns.labels == tuple(LABELS)
    with pytest.raises(InputError, match="'label_joy' cannot be in both labels and weight"):
        read(total, labels=tuple(LABELS), weight="label_joy")


def test_the_options_are_repeated_on_a_command_line():
    assert DataSource("digits", **BOTH).as_arguments() == "--data digits --weight people --time-column day"


def test_given_test_rows_have_their_weights(tmp_path):
    data, encoding = searched(tmp_path, **WITHOUT_DAY)
    weights = np.append(0, PEOPLE[:0:-1])
    path = write(frame(14).assign(people=weights), tmp_path / "test.csv")
    for given in DataSource(path), (X, D, None, weights, (DAYS + 14).astype("M8[D]")):
        test = GivenTest.read(given, data, encoding)
        assert test.rows.tolist() == list(range(1, 30))
        np.testing.assert_allclose(test.weights, weights[1:] / weights[1:].mean())
    other = GivenTest.read(DataSource(write(frame(14)[1:].drop(columns="people"), path)), data, encoding)
    assert (other.weights, other.fingerprint != test.fingerprint) == (None, True)
    assert "no 'people' to weight the rows by" in other.notes[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (frame(13), "row 2 is from 2021-01-14, but the search rows go on until 2021-01-15"),
        (frame(20).drop(columns="day"), "need their 'day'"),
        (frame(20).assign(day=10**6), "the times are numbers, but those of the search rows are dates"),
        (frame(20).assign(people=-1), "row 2, column 'people' is -1"),
        (frame(20).assign(people=0), "0 labelled rows"),
    ],
)
def test_bad_test_rows_are_refused(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        GivenTest.read(DataSource(write(table, tmp_path / "test.csv")), *searched(tmp_path, **WITHOUT_DAY))

"""A column's role follows from its values as well as its name, in a file and in a data frame."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import TabMixerRegressor
from tabmixer.data.in_memory import checked_dataset
from tabmixer.errors import InputError
from tests.data.support import LABELS, numeric_frame, read, write

FRAME = numeric_frame(400)
ROWS = np.arange(400)
MEASUREMENTS = ("age", "body mass", "dose")


@pytest.fixture(params=["csv", "parquet", "frame"])
def read_frame(request, tmp_path):
    def read_frame(frame):
        if request.param == "frame":
            return checked_dataset("frame", frame.drop(columns=LABELS), frame[LABELS])
        return read(write(frame, tmp_path / f"d.{request.param}"))

    return read_frame


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("patient_id", ROWS // 10),
        ("patient_id", ROWS // 40),
        ("SiteID", [f"s{row % 50}" for row in ROWS]),
        ("subject", [f"s{row // 4}" for row in ROWS]),
        ("id", np.minimum(ROWS, 390)),
    ],
)
def test_an_id_that_repeats_becomes_the_group(read_frame, name, values):
    data = read_frame(FRAME.assign(**{name: values}))
    assert (data.columns.features, data.columns.group) == (MEASUREMENTS, name)
    assert data.groups.tolist() == pd.factorize(pd.Series(values))[0].tolist()
    assert [note for note in data.notes if name in note] == [data.notes[0]]


def test_an_id_name_on_a_period_or_on_large_clusters_is_a_feature(read_frame):
    data = read_frame(FRAME.assign(yearID=1920 + ROWS // 4, lgID=["AL", "NL"] * 200, teamID=ROWS % 12, sample_id=ROWS))
    assert data.columns.features == (*MEASUREMENTS, "yearID", "lgID", "teamID")
    assert (list(data.columns.categories), data.columns.ids, data.groups) == (["lgID", "teamID"], ("sample_id",), None)


def test_a_repeated_index_is_no_group(read_frame):
    data = read_frame(FRAME.assign(index=ROWS % 200))
    assert (data.columns.ids, data.groups) == (("index",), None)


def test_several_possible_groups_are_a_question(read_frame):
    with pytest.raises(InputError, match=r"'patient_id', 'doctor_id' each identify.*patient_id.*doctor_id.*none"):
        read_frame(FRAME.assign(patient_id=ROWS // 4, doctor_id=ROWS % 20))


def test_the_user_decides(tmp_path):
    frame = FRAME.assign(patient_id=ROWS // 4, visit_id=ROWS // 2, doctor_id=ROWS % 25)
    path = write(frame, tmp_path / "d.csv")
    grouped = read(path, group="patient_id").columns
    assert (grouped.features, grouped.ids) == ((*MEASUREMENTS, "doctor_id"), ("visit_id",))
    ungrouped = read(path, group="none")
    assert (ungrouped.columns.features, ungrouped.groups) == (MEASUREMENTS, None)
    assert checked_dataset("", frame.drop(columns=LABELS), frame[LABELS], "none").fingerprint == ungrouped.fingerprint
    assert read(path, group="doctor_id", features=("age", "doctor_id")).columns.features == ("age", "doctor_id")


@pytest.mark.parametrize("options", [{"ignore": ("patient_id",)}, {"features": MEASUREMENTS}])
def test_an_id_that_is_left_out_still_groups_the_rows(tmp_path, options):
    assert read(write(FRAME.assign(patient_id=ROWS // 4), tmp_path / "d.csv"), **options).groups.max() == 99


@given(st.lists(st.none() | st.integers(0, 30), min_size=60, max_size=60))
def test_rows_share_a_group_exactly_if_they_share_an_id(ids):
    ids = pd.Series([*range(20), *range(20), *ids], dtype="Int64")
    groups = checked_dataset("frame", FRAME[:100][["age"]].assign(patient_id=ids), FRAME[:100][LABELS]).groups
    expected = ids.fillna(pd.Series(-1 - ids.index))
    assert groups.tolist() == pd.factorize(expected)[0].tolist()


def test_the_time_is_a_feature_unless_it_is_ignored_and_infers_no_group(tmp_path):
    path = write(FRAME.assign(date=pd.date_range("2020", periods=400), patient_id=ROWS % 40), tmp_path / "d.csv")
    data = read(path, time_column="date")
    assert (data.columns.features, data.groups) == ((*MEASUREMENTS, "date"), None)
    np.testing.assert_array_equal(data.X[:, -1], data.times)
    assert read(path, time_column="date", ignore=("date",)).columns.features == MEASUREMENTS


def test_fit_warns_of_the_group_and_predicts_without_the_id():
    X = FRAME.drop(columns=LABELS).assign(patient_id=ROWS // 10)
    with pytest.warns(UserWarning, match="Grouped by 'patient_id'"):
        model = TabMixerRegressor(depth=1, width=8, epochs=1).fit(X, FRAME[LABELS])
    np.testing.assert_array_equal(model.predict(X), model.predict(X.drop(columns="patient_id")))


@pytest.mark.parametrize(
    "bands",
    [
        ["250 to 499", "500 to 999", "20,000 or more"],
        ["18-25", "26\N{EN DASH}40", "65+"],
        ["$10k - $20k", "$20k - $50k", "$50k and over"],
        ["1", "2", "3+"],
        pd.cut([1, 5, 9], 3),
    ],
)
def test_bands_are_categories(bands):
    data = checked_dataset("frame", pd.DataFrame({"size": pd.Series(bands).repeat(9).values}), FRAME[:27][LABELS])
    assert data.columns.categories == {"size": tuple(sorted(map(str, bands)))}


@pytest.mark.parametrize("options", [{"labels": ("column_[3-5]",)}, {"labels": ("*[3-5]",), "no_header": True}])
def test_a_first_row_with_text_is_data_if_the_columns_have_made_up_names(read_text, options):
    content = "".join(f"north,0.{row},{row + 1},0,0\n" for row in range(5))
    assert len(read_text(content, **options).X) == 5
    with pytest.raises(InputError, match="--no-header"):
        read_text(content)

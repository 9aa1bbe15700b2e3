"""Data frames of any library, and new rows whose codes another reader has changed."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tabmixer import TabMixerRegressor
from tabmixer.data.in_memory import checked_dataset, encoded
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError
from tests.data.support import LABELS, mixed_frame

FRAME = mixed_frame().drop(columns=["id", "patient"]).assign(on=pd.date_range("2021", periods=30))
X, D = FRAME.drop(columns=LABELS), FRAME[LABELS]
LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "categorical": lambda frame: pl.from_pandas(frame).with_columns(pl.col(pl.String).cast(pl.Categorical)),
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
}


@pytest.fixture(scope="module")
def model():
    return TabMixerRegressor(depth=1, width=8, epochs=2, random_state=0).fit(X, D)


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_any_data_frame_is_matched_by_name(model, convert):
    data, expected = checked_dataset("frame", convert(X), convert(D)), checked_dataset("frame", X, D)
    assert (data.fingerprint, data.columns) == (expected.fingerprint, expected.columns)
    np.testing.assert_array_equal(model.predict(convert(X.iloc[:, ::-1])), model.predict(X))
    assert model.score(convert(X), convert(D.iloc[:, ::-1])) == pytest.approx(model.score(X, D))


def test_labels_of_other_names_are_not_scored_by_position(model):
    with pytest.raises(InputError, match="do not match"):
        model.score(X, D.iloc[:, ::-1].rename(columns={"label_joy": "joy"}))


def test_fit_says_which_rows_have_no_labels():
    with pytest.warns(UserWarning, match="Left out 1 row without labels: row 4"):
        TabMixerRegressor(depth=1, width=8, epochs=1).fit(X, D.drop(3).reindex(D.index), groups=np.arange(30))


def trained_on(read_text, *codes):
    content = "code,label_a,label_b\n" + "".join(f"{code},1,2\n" for code in codes)
    data = read_text(content, text=("code",))
    encoding = Encoding.fit(data, np.arange(len(codes)))
    return encoding, pd.read_csv(io.StringIO(content)), encoding.of_dataset(data.X)


@pytest.mark.parametrize("codes", [("01010", "02020", "30303"), ("01", "02", ""), ("1.50", "2.0"), ("TRUE", "FALSE")])
def test_codes_that_pandas_took_for_numbers_are_still_known(read_text, codes):
    encoding, frame, expected = trained_on(read_text, *codes)
    np.testing.assert_array_equal(encoded(encoding, frame), expected)


def test_codes_that_pandas_made_one_are_refused(read_text):
    encoding, frame, _ = trained_on(read_text, "01", "1")
    with pytest.raises(InputError, match="column 'code' holds 1, which could be '01', '1'"):
        encoded(encoding, frame)


def test_a_word_that_pandas_took_for_a_gap_gets_a_warning(read_text):
    encoding, frame, _ = trained_on(read_text, "None", "High")
    with pytest.warns(UserWarning, match="'code' has gaps.*'None'.*keep_default_na"):
        encoded(encoding, frame)

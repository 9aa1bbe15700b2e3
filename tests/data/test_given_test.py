import numpy as np
import pytest

from tabmixer.data.given_test import GivenTest
from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError
from tests.data.support import LABELS, TABLE_FORMATS, mixed_frame, write

FRAME = mixed_frame(40)
TEST = FRAME[27:].reset_index(drop=True)


@pytest.fixture
def read(tmp_path):
    data = load_dataset(DataSource(write(FRAME[:29], tmp_path / "train.csv"), ("label_*",), group="patient"))
    encoding = Encoding.fit(data, np.arange(29))

    def read(given):
        test = GivenTest.read(given if isinstance(given, tuple) else DataSource(given), data, encoding)
        return test, test.overlap(data, encoding.of_dataset(data.X))

    return read


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_a_file_in_any_format_and_column_order_equals_the_same_rows_from_python(tmp_path, read, suffix):
    counts = TEST.assign(**{label: 100 * TEST[label] for label in LABELS})
    of_file, overlap = read(write(counts[counts.columns[::-1]].rename(columns=str.upper), tmp_path / f"test.{suffix}"))
    of_frames, same = read((TEST.drop(columns=LABELS), TEST[LABELS[::-1]], TEST.patient))
    np.testing.assert_allclose(of_file.X, of_frames.X)
    np.testing.assert_allclose(of_file.D, of_frames.D)
    assert overlap == same == {"repeated_rows": 2, "rows_in_searched_groups": 3}


def test_rows_without_labels_are_left_out_and_a_missing_group_column_is_mentioned(tmp_path, read):
    gappy = TEST.drop(columns="patient")
    gappy.loc[1, LABELS] = np.nan
    test, overlap = read(write(gappy, tmp_path / "test.csv"))
    assert (test.rows.tolist(), overlap["rows_in_searched_groups"]) == ([0, *range(2, 13)], 0)
    assert "test.csv: Left out 1 row without labels." in test.notes
    assert "There is no 'patient'" in test.notes[-1]


def test_a_last_row_may_start_with_a_category_that_sounds_like_a_summary(tmp_path):
    (tmp_path / "train.csv").write_text("quality,p,q\n" + "poor,1,3\naverage,2,2\ngood,3,1\n" * 5)
    (tmp_path / "test.csv").write_text("Quality,p,q\npoor,1,3\naverage,2,2\n")
    data = load_dataset(DataSource(tmp_path / "train.csv", ("p", "q")))
    encoding = Encoding.fit(data, np.arange(15))
    test = GivenTest.read(DataSource(tmp_path / "test.csv"), data, encoding)
    np.testing.assert_array_equal(test.X, encoding.of_dataset(data.X[:2]))


def test_the_groups_of_array_files_are_compared(tmp_path):
    X, D = np.arange(20.0).reshape(10, 2), np.ones((10, 2))
    np.savez(tmp_path / "train.npz", X=X, D=D, site=np.arange(10))
    np.savez(tmp_path / "test.npz", X=X + 0.5, D=D, site=np.arange(10) + 6)
    data = load_dataset(DataSource(tmp_path / "train.npz", group="site"))
    test = GivenTest.read(DataSource(tmp_path / "test.npz"), data, Encoding.fit(data, np.arange(10)))
    assert test.overlap(data, X) == {"repeated_rows": 0, "rows_in_searched_groups": 4}


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (TEST.drop(columns=LABELS), "need their labels, but the labels are missing: 'label_joy'"),
        (TEST.drop(columns=LABELS[0]), "found 2 labels, and the model has 3"),
        (TEST.assign(label_joy=-1), "row 2, column 'label_joy' is -1"),
        (TEST.assign(id=[*TEST.id[:-1], "Total"]), "row 14 starts with 'Total'"),
        (TEST[:1], "has 1 labelled row"),
    ],
)
def test_a_file_that_cannot_be_scored_is_refused(tmp_path, read, frame, message):
    with pytest.raises(InputError, match=message):
        read(write(frame, tmp_path / "test.csv"))

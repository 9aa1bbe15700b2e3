import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tabmixer.data.in_memory import checked_dataset, encoded
from tabmixer.data.tables.encoding import FEWEST_CATEGORIES, Encoding
from tabmixer.errors import InputError
from tests.data.support import LABELS, mixed_frame
from tests.support import make_data

X, D = make_data(30)
FRAME = mixed_frame().drop(columns=["id", "patient", *LABELS])
DATA = checked_dataset("frame", FRAME, D)
ENCODING = Encoding.fit(DATA, np.arange(30))


def test_everything_is_learned_from_the_training_rows():
    frame = pd.DataFrame({"x": [1, 3, None, 100], "kind": ["b", "c", None, "a"]})
    data = checked_dataset("frame", frame, D[:4])
    encoding = Encoding.fit(data, np.arange(3))
    assert encoding.feature_names == ("x", "kind=b", "kind=c", "x is missing")
    assert encoding.of_dataset(data.X).tolist() == [[1, 1, 0, 0], [3, 0, 1, 0], [2, 0, 0, 1], [100, 0, 0, 0]]


@given(st.sets(st.integers(0, 29), min_size=1), st.permutations(list(FRAME.columns)))
def test_new_rows_in_any_column_order_are_encoded_like_the_training_rows(rows, order):
    encoding = Encoding.fit(DATA, np.array(sorted(rows)))
    expected = encoding.of_dataset(DATA.X)
    assert np.isfinite(expected).all()
    with warnings.catch_warnings(action="ignore"):
        np.testing.assert_array_equal(encoded(encoding, FRAME[order]), expected)


@pytest.mark.parametrize(
    "values",
    [
        FRAME.rename(columns=lambda name: f" {name.upper()}").assign(extra="x"),
        FRAME.convert_dtypes(),
        FRAME.astype({"colour": "category"}),
        FRAME.to_numpy(),
        FRAME.to_numpy().tolist(),
        pd.DataFrame(FRAME.to_numpy()),
    ],
    ids=["other spelling", "nullable", "categorical", "objects", "lists", "no names"],
)
def test_the_same_rows_in_any_container(values):
    np.testing.assert_array_equal(encoded(ENCODING, values), ENCODING.of_dataset(DATA.X))


def test_clean_numbers_are_never_copied():
    data = checked_dataset("arrays", X, D)
    encoding = Encoding.fit(data, np.arange(10))
    assert data.X is encoding.of_dataset(X) is encoded(encoding, X) is X
    assert not encoding.named
    for values in sparse.csr_matrix(X), pd.DataFrame(X, columns=list("abcdef")):
        np.testing.assert_array_equal(encoded(encoding, values), X)


def test_only_the_most_frequent_categories_get_a_feature():
    words = [f"w{n}" for n in range(100)] + ["zebra"] * 2
    encoding = Encoding.fit(
        checked_dataset("frame", pd.DataFrame({"w": words}, dtype="category"), np.ones((102, 2))), np.arange(102)
    )
    assert len(encoding.feature_names) == FEWEST_CATEGORIES
    assert "w=zebra" in encoding.feature_names


@pytest.mark.parametrize(("values", "repeats", "features"), [(500, 2, 500), (2000, 2, 1024), (500, 1000, 67)])
def test_repeated_categories_get_a_feature_as_far_as_there_is_room(values, repeats, features):
    frame = pd.DataFrame({"town": pd.Categorical(np.tile(np.arange(values), repeats))})
    data = checked_dataset("frame", frame, np.ones((len(frame), 2)))
    assert len(Encoding.fit(data, np.arange(len(frame))).feature_names) == features


def test_an_outlier_does_not_move_the_fill_value():
    data = checked_dataset("arrays", [[1], [2], [np.nan], [1e20]], D[:4])
    assert Encoding.fit(data, np.arange(4)).fills == (2,)


def test_categorical_numbers_are_matched_by_value():
    data = checked_dataset("frame", pd.DataFrame({"ward": pd.Categorical([30, 10, 20])}), D[:3])
    with pytest.warns(UserWarning, match="1 text value that the model does not know"):
        features = encoded(Encoding.fit(data, np.arange(3)), np.array([[20.0], [1.0]]))
    assert features.tolist() == [[0, 1, 0], [0, 0, 0]]


def test_it_survives_json_and_pickling():
    for encoding in ENCODING, Encoding.fit(checked_dataset("arrays", X, D), np.arange(9)):
        text = json.dumps(encoding.to_json(), allow_nan=False, sort_keys=True)
        assert Encoding.from_json(json.loads(text)) == pickle.loads(pickle.dumps(encoding)) == encoding
    with pytest.raises(ValueError, match="do not fit"):
        Encoding.from_json(ENCODING.to_json() | {"fills": [1.0]})


@pytest.mark.parametrize(
    ("encoding", "values", "message"),
    [
        (ENCODING, FRAME.drop(columns=["age", "dose"]), "missing: 'age', 'dose'"),
        (ENCODING, FRAME.assign(dose="high"), "row 1, column 'dose' is 'high'"),
        (ENCODING, DATA.X, "'colour' is text"),
        (ENCODING, X, "X has 6 features, but TabMixerRegressor is expecting 5"),
    ],
)
def test_rows_that_do_not_fit_are_refused(encoding, values, message):
    with pytest.raises(InputError, match=message):
        encoded(encoding, values)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (X + 1j, "Complex data not supported"),
        (X[:, 0], "Reshape your data"),
        (X[:, :0], r"0 feature\(s\) \(shape=\(30, 0\)\) while a minimum of 1 is required"),
        (np.full_like(X, -np.inf), "is -inf"),
        (pd.DataFrame({"x": [np.inf] * 30}), "column 'x' is inf"),
        (pd.DataFrame({"x": [1.5] * 29 + ["oops"]}), "row 30, column 'x' is 'oops'"),
        (np.full((30, 1), {}), "argument must be a string.* number"),
        ([[1, 2], [3]], "rows of one length"),
        (sparse.coo_matrix((10**9, 10**4)), "would need about"),
    ],
)
def test_unusable_features_are_refused(features, message):
    with pytest.raises(InputError, match=message):
        checked_dataset("arrays", features, D)

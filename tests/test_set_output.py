import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

from tabmixer import TabMixerRegressor
from tests.support import make_data

INDEX = pd.Index([f"town {number}" for number in range(60, 0, -1)], name="town")
X, D = (
    pd.DataFrame(values, INDEX, list(names)) for values, names in zip(make_data(60, 3), ("abc", "wxyz"), strict=True)
)


@pytest.fixture
def model():
    return TabMixerRegressor(depth=1, width=8, epochs=2, random_state=0).fit(X, D)


def test_pandas_output_has_the_index_and_the_label_names(model):
    arrays, score = model.predict(X, return_std=True), model.score(X, D)
    frames = model.set_output(transform="pandas").set_output().predict(X, return_std=True)
    for array, frame in zip(arrays, frames, strict=True):
        pd.testing.assert_frame_equal(frame, pd.DataFrame(array, INDEX, D.columns))
    assert model.predict(X.to_numpy()).index.equals(pd.RangeIndex(60))
    assert model.score(X, D) == score
    assert isinstance(model.set_output(transform="default").predict(X), np.ndarray)


def test_polars_output_keeps_rows_as_rows_when_it_is_square(model):
    array = model.predict(X[:4])
    frame = model.set_output(transform="polars").predict(X[:4])
    assert frame.columns == list("wxyz")
    assert np.array_equal(frame.to_numpy(), array)


def test_the_output_survives_cloning_and_pickling(model):
    model.set_output(transform="pandas")
    for copy in clone(model).fit(X, D), pickle.loads(pickle.dumps(model)):
        pd.testing.assert_frame_equal(copy.predict(X), model.predict(X))


def test_an_unknown_output_is_refused(model):
    with pytest.raises(ValueError, match="Did you mean 'pandas'"):
        model.set_output(transform="panda")

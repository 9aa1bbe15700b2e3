"""The estimator among scikit-learn's tools, and with DataFrames."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.special import expit
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tabmixer import TabMixerRegressor, load
from tabmixer.metrics import kl
from tabmixer.model.backend import CPU
from tabmixer.model.ensemble import predict
from tabmixer.model.pack import Pack
from tests.support import make_data

pytestmark = pytest.mark.slow

X, D = make_data(200)
SMALL = {"depth": 1, "width": 8, "epochs": 2, "random_state": 0}


class OnNumbers(TabMixerRegressor):
    """The checks' targets are plain numbers, which are no distributions. Here each becomes a pair of degrees."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, None if y is None else _as_degrees(y), sample_weight=sample_weight)

    def score(self, X, y):
        return super().score(X, _as_degrees(y))


def _as_degrees(y):
    numbers = np.asarray(y)
    degree = (
        numbers
        if np.iscomplexobj(numbers)
        else np.where(np.isfinite(numbers.astype(float)), expit(numbers.astype(float)), np.nan)
    )
    return np.column_stack([degree, 1 - degree])


CANNOT_APPLY = {
    "check_estimator_sparse_array": "expects one predicted number a row",
    "check_estimator_sparse_matrix": "expects one predicted number a row",
    "check_regressors_train": "expects predictions of the target's shape, and R² from score",
    "check_regressor_multioutput": "expects predictions of unbounded targets",
    "check_sample_weight_equivalence_on_dense_data": "expects the batches and noise that repeated rows would get",
    "check_sample_weight_equivalence_on_sparse_data": "expects the batches and noise that repeated rows would get",
}


@parametrize_with_checks([OnNumbers(**SMALL)], expected_failed_checks=lambda _: CANNOT_APPLY, xfail_strict=True)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_works_in_a_pipeline_under_cross_val_score():
    scaler, model = StandardScaler().set_output(transform="pandas"), TabMixerRegressor(**SMALL | {"epochs": 200})
    scores = cross_val_score(
        make_pipeline(scaler, model), pd.DataFrame(X, columns=list("abcdef")), pd.DataFrame(D), cv=2
    )
    assert -kl(D, D.mean(0)).mean() / 4 < scores.min() <= scores.max() < 0


def test_a_dataframe_with_text_and_gaps_is_matched_by_name_also_after_saving(tmp_path):
    frame = pd.DataFrame({"size": X[:, 0], "colour": np.where(X[:, 1] > 0, "red", "blue")})
    frame.loc[::7, "size"] = np.nan
    labels = pd.DataFrame({"warm": np.where(X[:, 1] > 0, 90, 10), "cold": np.where(X[:, 1] > 0, 10, 90)})
    model = TabMixerRegressor(**SMALL | {"epochs": 150}).fit(frame, labels)
    model.save(tmp_path)
    shuffled = frame.assign(extra=1)[["extra", "colour", "size"]]
    for copy in model, load(tmp_path):
        assert (copy.feature_names_in_.tolist(), copy.label_names_) == (["size", "colour"], ["warm", "cold"])
        np.testing.assert_allclose(copy.predict(shuffled), labels / 100, atol=0.1)
    assert model.score(frame, labels[["cold", "warm"]]) == model.score(frame, labels)
    with pytest.raises(ValueError, match="missing: 'colour'"):
        model.predict(frame[["size"]])


def test_sparse_features_give_the_dense_result():
    thinned = X * (X > 0.5)
    dense, sparse = (TabMixerRegressor(**SMALL).fit(f, D).predict(f) for f in (thinned, csr_array(thinned)))
    np.testing.assert_array_equal(sparse, dense)


def only(pack, member):
    return Pack.of_tensors(pack.architecture, {name: tensor[[member]] for name, tensor in pack.tensors().items()})


def test_the_spread_is_the_members_standard_deviation():
    model = TabMixerRegressor(**SMALL | {"epochs": None}).fit(X[:40], D[:40])
    (pack,), (mean, deviation) = model.model_.packs, model.predict(X, return_std=True)
    alone = [predict([only(pack, member)], [1.0], X, CPU)[0] for member in range(5)]
    np.testing.assert_allclose([mean, deviation], [np.mean(alone, 0), np.std(alone, 0)], atol=1e-6)
    assert deviation.min() > 0

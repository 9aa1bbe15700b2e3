import numpy as np
from sklearn.neighbors import KNeighborsRegressor

from tabmixer.evaluation.baselines import knn
from tabmixer.evaluation.baselines.knn import KNN
from tests.support import make_data


def test_it_predicts_what_scikit_learn_does_with_the_same_settings():
    X, D = make_data()
    model = KNN().fit(X[:100], D[:100])
    weigh, blend = knn._WEIGHTINGS[model.settings_["weighting"]], model.settings_["blend"]
    oracle = KNeighborsRegressor(model.settings_["k"], weights=lambda distances: weigh(distances / distances[:, -1:]))
    P = oracle.fit(model.scaler_(X[:100]), D[:100]).predict(model.scaler_(X[100:]))
    np.testing.assert_allclose(model.predict(X[100:]), (1 - blend) * P + blend * model.prior_)


def test_features_are_rescaled_only_where_that_helps():
    X, D = make_data(features=2)
    assert KNN().fit(X * [1, 1000], D).settings_["scaling"] in ("standard", "range")
    faint_noise = np.random.default_rng(1).normal(0, 0.01, (len(X), 8))
    assert KNN().fit(np.hstack([X, faint_noise]), D).settings_["scaling"] == "common"


def test_only_a_sample_of_many_rows_is_kept(monkeypatch):
    monkeypatch.setattr(knn, "_MOST_ROWS", 40)
    X, D = make_data(features=1)
    model = KNN().fit(X, D)
    assert len(model.X_) == 40
    assert model.score(X, D) > -0.02

from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

from tabmixer.evaluation.baselines import softmax_model
from tabmixer.evaluation.baselines.bfgs_lld import BFGSLLD
from tabmixer.evaluation.baselines.softmax_model import cross_entropy, mean_loss
from tests.evaluation.baselines.support import gradient_error, noise
from tests.support import make_data


def test_the_gradient_is_right_across_chunks(monkeypatch):
    monkeypatch.setattr(softmax_model, "_VALUES_IN_CACHE", 28)
    W = np.random.default_rng(1).normal(size=(7, 4))
    assert gradient_error(partial(mean_loss, cross_entropy, *make_data(rows=20)), W) < 1e-5


def test_the_optimum_is_that_of_weighted_logistic_regression():
    X, D = make_data()
    oracle = LogisticRegression(C=1e12, tol=1e-10).fit(X.repeat(4, 0), np.tile(range(4), len(X)), D.ravel())
    np.testing.assert_allclose(BFGSLLD(iterations=200).fit(X, D).predict(X), oracle.predict_proba(X), atol=1e-5)


def test_it_stops_early_on_wide_noise():
    X, D = noise(300, 80)
    early, converged = (-BFGSLLD(iterations=count).fit(X[:60], D[:60]).score(X[60:], D[60:]) for count in (None, 200))
    assert early < converged / 2

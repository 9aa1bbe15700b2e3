from functools import partial

import numpy as np
import pytest
from scipy.special import log_expit
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import minmax_scale

from tabmixer.evaluation.baselines.ldl_lrr import LDLLRR, ranking_loss
from tests.evaluation.baselines.support import gradient_error
from tests.support import make_data


def test_the_ranking_loss_is_the_sum_over_all_pairs():
    D, P = make_data(rows=10)[1], make_data(rows=10, seed=1)[1]
    D[0] = [0.5, 0.5, 0, 0]
    gap, z = D[:, :, None] - D[:, None], 100 * (P[:, :, None] - P[:, None])
    t = np.heaviside(gap, 0.5)
    assert ranking_loss(D, P)[0] == pytest.approx(-(gap**2 * (t * log_expit(z) + (1 - t) * log_expit(-z))).sum())


def test_the_gradient_is_right():
    W = np.random.default_rng(1).normal(size=(7, 4)) / 5
    assert gradient_error(partial(LDLLRR(ranking_weight=20).objective, *make_data(rows=20)), W) < 1e-4


def test_without_ranking_it_is_ridge_logistic_regression():
    X, D = make_data()
    Z = minmax_scale(X)
    oracle = LogisticRegression(C=1, tol=1e-10).fit(Z.repeat(4, 0), np.tile(range(4), len(X)), D.ravel())
    np.testing.assert_allclose(LDLLRR(ranking_weight=0).fit(X, D).predict(X), oracle.predict_proba(Z), atol=1e-5)

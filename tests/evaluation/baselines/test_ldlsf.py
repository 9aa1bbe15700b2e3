import numpy as np
import pytest
from sklearn.linear_model import Lasso, MultiTaskLasso
from sklearn.preprocessing import minmax_scale

from tabmixer.evaluation.baselines.ldlsf import LDLSF
from tests.evaluation.baselines.support import noise
from tests.support import make_data


@pytest.mark.parametrize("rows", [150, 12])
def test_with_only_common_features_it_is_the_multi_task_lasso(rows):
    X, D = make_data(rows=rows, features=15)
    ours = LDLSF(specific_weight=1e6, common_weight=0.1, correlation_weight=0, feature_range=1, rounds=200).fit(X, D)
    oracle = MultiTaskLasso(0.1 / rows, tol=1e-10).fit(minmax_scale(X), D)
    np.testing.assert_allclose(ours.W_, oracle.coef_.T, atol=5e-3)


def test_with_only_specific_features_and_two_labels_it_is_the_lasso():
    X, D = make_data(labels=2)
    ours = LDLSF(specific_weight=2, common_weight=1e6, correlation_weight=0, feature_range=1, rounds=200).fit(X, D)
    oracle = Lasso(2 / len(X), tol=1e-10).fit(minmax_scale(X), D[:, 0]).coef_
    assert 0 < np.count_nonzero(oracle) < len(oracle)
    np.testing.assert_allclose(ours.W_, np.column_stack([oracle, -oracle]), atol=1e-3)


def test_with_only_the_correlation_term_it_has_a_closed_form():
    X, D = make_data()
    ours = LDLSF(specific_weight=0, common_weight=0, correlation_weight=0.1, feature_range=1).fit(X, D)
    Z, correlation = minmax_scale(X), np.corrcoef(D.T)
    L = np.diag(correlation.sum(1)) - correlation
    least_squares = np.linalg.lstsq(Z - Z.mean(0), D)[0]
    np.testing.assert_allclose(ours.W_, least_squares @ np.linalg.inv(np.eye(4) + 0.2 * L), atol=1e-6)


def test_the_penalties_weigh_more_on_wide_noise():
    assert LDLSF().fit(*noise(60, 80)).settings_["feature_range"] < 0.1

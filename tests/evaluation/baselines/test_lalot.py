from functools import partial

import numpy as np
from scipy.optimize import linprog, minimize
from scipy.spatial.distance import cdist

from tabmixer.evaluation.baselines import lalot
from tabmixer.evaluation.baselines.lalot import LALOT, ground_cost, summed_plan, transport_loss, updated_kernel
from tabmixer.evaluation.baselines.softmax_model import mean_loss
from tests.evaluation.baselines.support import gradient_error
from tests.support import make_data


def test_the_ground_cost_is_the_squared_distance_between_labels():
    D = make_data()[1]
    distances = cdist(D.T, D.T, "sqeuclidean")
    np.testing.assert_allclose(ground_cost(D.T @ D), distances / distances.max(), atol=1e-12)


def test_with_little_entropy_the_plan_solves_the_linear_programme():
    p, d, M = np.array([0.6, 0.3, 0.1]), np.array([0.2, 0.3, 0.5]), np.subtract.outer(range(3), range(3)) ** 2 / 4
    marginals = np.vstack([np.eye(3).repeat(3, 1), np.tile(np.eye(3), 3)])
    exact = linprog(M.ravel(), A_eq=marginals, b_eq=[*p, *d]).x
    np.testing.assert_allclose(summed_plan(np.exp(-M / 0.03), d[None], p[None]).ravel(), exact, atol=1e-3)


def test_the_gradient_is_right(monkeypatch):
    monkeypatch.setattr(lalot, "_MARGINAL_TOLERANCE", 1e-13)
    X, D = make_data(rows=10, features=2)
    D[0] = [0.5, 0.5, 0, 0]
    loss = partial(transport_loss, np.exp(-ground_cost(D.T @ D) / 0.5))
    assert gradient_error(partial(mean_loss, loss, X, D), np.random.default_rng(1).normal(size=(3, 4))) < 1e-5


def test_the_kernel_step_finds_the_semidefinite_minimum():
    D, T = make_data(rows=10)[1], np.random.default_rng(1).uniform(size=(4, 4))
    K0 = D.T @ D

    def objective(factor):
        F = factor.reshape(4, 4)
        return (T * cdist(F, F, "sqeuclidean")).sum() + 8 / 2 * ((F @ F.T - K0) ** 2).sum()

    F = minimize(objective, np.eye(4).ravel()).x.reshape(4, 4)
    assert np.linalg.matrix_rank(updated_kernel(K0, T, 8), 1e-9) < 4
    np.testing.assert_allclose(updated_kernel(K0, T, 8), F @ F.T, atol=1e-4)


def test_a_model_free_to_fit_each_row_gives_its_label_blurred_by_the_cost():
    D = make_data(rows=5)[1]
    model = LALOT(entropy_weight=0.2, kernel_weight=1e9, rounds=20).fit(np.eye(5), D)
    blur = np.exp(-ground_cost(D.T @ D) / 0.2)
    np.testing.assert_allclose(model.predict(np.eye(5)), D @ (blur / blur.sum(1, keepdims=True)), atol=1e-3)

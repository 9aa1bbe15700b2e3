"""p = softmax(xW + b), which BFGS-LLD, LDL-LRR and LALOT fit to different losses. b is the last row of W."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines.base import Baseline, chunks
from tabmixer.evaluation.baselines.scaler import Scaler
from tabmixer.evaluation.baselines.selection import as_column, prior

Loss = Callable[[Array, Array, Array, Array], tuple[float, Array]]
"""(D, P, ln P, a column of row weights) -> the weighted loss summed over rows, and its gradient in the logits."""
Objective = Callable[[Array], tuple[float, Array]]
"""W -> a value and its gradient."""

_VALUES_IN_CACHE = 2**15


class SoftmaxModel(Baseline):
    scaler_: Scaler
    W_: Array

    def _predict(self, X: Array) -> Array:
        return forward(self.W_, self.scaler_(X))[0]


def forward(W: Array, X: Array) -> tuple[Array, Array]:
    """P and ln P."""
    logits = X @ W[:-1] + W[-1]
    logits -= logits.max(1, keepdims=True)
    odds = np.exp(logits)
    total = odds.sum(1, keepdims=True)
    return odds / total, logits - np.log(total)


def initial_weights(X: Array, D: Array, row_weights: Array) -> Array:
    """Those that predict the mean."""
    return np.vstack([np.zeros((X.shape[1], D.shape[1])), np.log(prior(D, row_weights))])


def cross_entropy(D: Array, P: Array, log_P: Array, row_weights: Array) -> tuple[float, Array]:
    """KL, less a term that does not depend on P."""
    return -float(np.vdot(row_weights * D, log_P)), row_weights * (P - D)


def through_softmax(P: Array, gradient: Array) -> Array:
    """A gradient in P as one in the logits."""
    return P * (gradient - (P * gradient).sum(1, keepdims=True))


def mean_loss(loss: Loss, X: Array, D: Array, W: Array, row_weights: Array | None = None) -> tuple[float, Array]:
    """The loss per row, and its gradient in W. The rows' weights have a mean of 1."""
    total, gradient, column = 0.0, np.zeros_like(W), as_column(row_weights, len(X))
    for rows in chunks(len(X), D.shape[1], _VALUES_IN_CACHE):
        value, in_logits = loss(D[rows], *forward(W, X[rows]), column[rows])
        total += value
        gradient[:-1] += X[rows].T @ in_logits
        gradient[-1] += in_logits.sum(0)
    return total / len(X), gradient / len(X)


def lbfgs(objective: Objective, W: Array, iterations: int, stop: Callable[[Array], bool] = lambda W: False) -> Array:
    """Descends from W. `stop` sees the weights after each iteration."""

    def flat_objective(weights: Array) -> tuple[float, Array]:
        value, gradient = objective(weights.reshape(W.shape))
        return value, gradient.ravel()

    def after_iteration(intermediate_result: OptimizeResult) -> None:
        if stop(intermediate_result.x.reshape(W.shape)):
            raise StopIteration

    if iterations == 0:
        return W
    # SciPy's own tolerances are too coarse for labels as nearly uniform as Yeast's.
    options = {"maxiter": iterations, "ftol": 1e-11, "gtol": 1e-8}
    found = minimize(flat_objective, W.ravel(), jac=True, method="L-BFGS-B", callback=after_iteration, options=options)
    return found.x.reshape(W.shape)

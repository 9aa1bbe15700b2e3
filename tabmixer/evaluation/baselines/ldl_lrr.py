"""LDL-LRR (Jia et al., 2023): the softmax model, with a loss on the order of each pair of labels."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines.base import Settings
from tabmixer.evaluation.baselines.scaler import Scaler
from tabmixer.evaluation.baselines.selection import Examples
from tabmixer.evaluation.baselines.softmax_model import (
    SoftmaxModel,
    cross_entropy,
    initial_weights,
    lbfgs,
    mean_loss,
    through_softmax,
)

_STEEPNESS = 100


@dataclass(kw_only=True, eq=False, repr=False)
class LDLLRR(SoftmaxModel):
    ranking_weight: float = 1e-3
    """λ"""
    ridge: float = 1.0
    """β"""
    iterations: int = 200

    def _fit(self, rows: Examples) -> Settings:
        X, D, *_ = rows
        self.scaler_ = Scaler.of(X, "range")
        objective = partial(self.objective, self.scaler_(X), D, row_weights=rows.weights)
        self.W_ = lbfgs(objective, initial_weights(X, D, rows.weights), self.iterations)
        return {}

    def objective(self, X: Array, D: Array, W: Array, row_weights: Array | None = None) -> tuple[float, Array]:
        """(Σ cross-entropy + (λ/2N) Σ ranking loss + (β/2)‖W‖²) / N, and its gradient."""
        weight, ridge = self.ranking_weight / (2 * len(X)), self.ridge / len(X)

        def loss(D: Array, P: Array, log_P: Array, column: Array) -> tuple[float, Array]:
            fit, fit_gradient = cross_entropy(D, P, log_P, column)
            order, order_gradient = ranking_loss(D, P, column.T)
            return fit + weight * order, fit_gradient + weight * through_softmax(P, order_gradient)

        value, gradient = mean_loss(loss, X, D, W, row_weights)
        gradient[:-1] += ridge * W[:-1]
        return value + ridge / 2 * float(np.vdot(W[:-1], W[:-1])), gradient


def ranking_loss(D: Array, P: Array, row_weights: Array | float = 1.0) -> tuple[float, Array]:
    """Σᵢ wᵢ Σᵤᵥ (dᵢᵤ − dᵢᵥ)² BCE(tᵢᵤᵥ, sigmoid(100 (pᵢᵤ − pᵢᵥ))), and its gradient in P."""
    d, p = D.T.copy(), _STEEPNESS * P.T.copy()
    total, gradient = 0.0, np.zeros_like(p)
    # (u, v) and (v, u) cost the same, and a tie has no weight.
    for u in range(len(d) - 1):
        gap = d[u] - d[u + 1 :]
        order, weight = np.sign(gap), row_weights * gap * gap
        odds_of_error = np.exp(order * (p[u + 1 :] - p[u]))
        total += float(np.vdot(weight, np.log1p(odds_of_error)))
        slope = weight * order * odds_of_error / (1 + odds_of_error)
        gradient[u] -= slope.sum(0)
        gradient[u + 1 :] += slope
    return 2 * total, 2 * _STEEPNESS * gradient.T

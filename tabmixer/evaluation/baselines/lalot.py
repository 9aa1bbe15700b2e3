"""LALOT (Zhao and Zhou, 2018), reconstructed: the softmax model under a transport loss whose ground cost is learnt."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import xlogy

from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines.base import Settings, chunks
from tabmixer.evaluation.baselines.scaler import Scaler
from tabmixer.evaluation.baselines.selection import Examples
from tabmixer.evaluation.baselines.softmax_model import (
    SoftmaxModel,
    forward,
    initial_weights,
    lbfgs,
    mean_loss,
    through_softmax,
)

_MOST_SINKHORN_ITERATIONS, _MARGINAL_TOLERANCE = 100, 1e-7
_ENTROPY_WEIGHTS = (0.2, 1 / 0.2)
"""The usual λ = 0.2, under either convention for entropic transport."""
_STEPS_IN_A_ROUND = 5
_ROUNDING_ERROR = 1e-12


@dataclass(kw_only=True, eq=False, repr=False)
class LALOT(SoftmaxModel):
    entropy_weight: float | None = None
    """λ. None chooses it on held-out rows."""
    kernel_weight: float = 200.0
    """C"""
    rounds: int = 10

    def _fit(self, rows: Examples) -> Settings:
        X, D, weights = rows.X, rows.D, rows.weights
        entropy_weight = self._given_or_best("entropy_weight", _ENTROPY_WEIGHTS, rows)
        self.scaler_ = Scaler.of(X, "range")
        scaled = np.sqrt(weights[:, None]) * D
        Z, W, K0 = self.scaler_(X), initial_weights(X, D, weights), scaled.T @ scaled
        M = ground_cost(K0)
        for _ in range(self.rounds):
            gibbs = np.exp(-M / entropy_weight)
            objective = partial(mean_loss, partial(transport_loss, gibbs), Z, D, row_weights=weights)
            W = lbfgs(objective, W, _STEPS_IN_A_ROUND)
            T = np.zeros_like(K0)
            for part in chunks(*D.shape):
                T += summed_plan(gibbs, D[part], forward(W, Z[part])[0], weights[part, None])
            M = ground_cost(updated_kernel(K0, T, self.kernel_weight))
        self.W_, self.ground_cost_ = W, M
        return {"entropy_weight": entropy_weight}


def ground_cost(K: Array) -> Array:
    """Mᵤᵥ = Kᵤᵤ + Kᵥᵥ − 2Kᵤᵥ, scaled to a maximum of 1. Where K tells no labels apart, every move costs 1."""
    diagonal = np.diag(K)
    M = diagonal[:, None] + diagonal - 2 * K
    return M / M.max() if M.max() > _ROUNDING_ERROR * diagonal.max() else 1 - np.eye(len(K))


def updated_kernel(K0: Array, T: Array, kernel_weight: float) -> Array:
    """The positive semidefinite K with the lowest ⟨T, M⟩ + (C/2)‖K − K₀‖², for the unscaled M."""
    values, vectors = np.linalg.eigh(K0 - (np.diag(T.sum(0) + T.sum(1)) - T - T.T) / kernel_weight)
    return vectors * np.maximum(values, 0) @ vectors.T


def sinkhorn(gibbs: Array, D: Array, P: Array) -> tuple[Array, Array]:
    """U and V, such that diag(uᵢ) · gibbs · diag(vᵢ) carries pᵢ to dᵢ. gibbs = exp(−M/λ) is symmetric."""
    U = P
    for _ in range(_MOST_SINKHORN_ITERATIONS):
        V = D / (U @ gibbs)
        spread = V @ gibbs
        error = np.abs(U * spread - P).max()
        U = P / spread
        if error < _MARGINAL_TOLERANCE:
            break
    return U, V


def summed_plan(gibbs: Array, D: Array, P: Array, row_weights: Array | float = 1.0) -> Array:
    U, V = sinkhorn(gibbs, D, P)
    return gibbs * (U.T @ (row_weights * V))


def transport_loss(gibbs: Array, D: Array, P: Array, log_P: Array, row_weights: Array) -> tuple[float, Array]:
    """Σᵢ wᵢ min over plans T of ⟨T, M⟩/λ + Σ T ln T, from its dual, and the gradient in the logits."""
    V = sinkhorn(gibbs, D, P)[1]
    # From ln P, which is finite where P has underflowed.
    log_U = log_P - np.log(V @ gibbs)
    tiny = np.finfo(np.float64).smallest_subnormal
    value = np.vdot(row_weights * P, log_U) + xlogy(row_weights * D, np.maximum(V, tiny)).sum()
    return float(value), row_weights * through_softmax(P, log_U)

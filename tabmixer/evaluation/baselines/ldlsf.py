"""LDLSF (Ren et al., 2019): least squares, with features that serve one label (W₁) or all of them (W₂)."""

from dataclasses import dataclass

import numpy as np

from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines.base import Baseline, Settings
from tabmixer.evaluation.baselines.scaler import Scaler
from tabmixer.evaluation.baselines.selection import Examples, as_column

_RHO_GROWTH, _LARGEST_RHO = 1.1, 1e6
_LEAST_CURVATURE = 1e-3
_FEATURE_RANGES = (1.0, 0.1, 0.01, 0.003, 0.001)


@dataclass(kw_only=True, eq=False, repr=False)
class LDLSF(Baseline):
    specific_weight: float = 1e-4
    """λ₁"""
    common_weight: float = 1e-2
    """λ₂"""
    correlation_weight: float = 1e-3
    """λ₃"""
    rho: float = 1e-3
    rounds: int = 100
    feature_range: float | None = None
    """The width that features are scaled to; a narrower one makes λ₁ and λ₂ weigh more. None chooses it."""

    def _fit(self, rows: Examples) -> Settings:
        X, D, weights = rows.X, rows.D, rows.weights
        width = self._given_or_best("feature_range", _FEATURE_RANGES, rows)
        self.scaler_, self.mean_ = Scaler.of(X, "range"), np.average(D, 0, weights)
        Z, root = self.scaler_(X), np.sqrt(weights[:, None])
        self.centre_ = np.average(Z, 0, weights)
        # Weighted least squares are plain ones on rows multiplied by the root of their weight.
        Z -= self.centre_
        Z *= width * root
        self.W_ = width * self._admm(Z, root * (D - self.mean_), correlation_laplacian(D, weights))
        return {"feature_range": width}

    def _predict(self, X: Array) -> Array:
        return np.maximum((self.scaler_(X) - self.centre_) @ self.W_ + self.mean_, 0)

    def _admm(self, X: Array, D: Array, L: Array) -> Array:
        """X and D are centred, so predictions sum to 1 when each row of W sums to 0."""
        # The step in W solves XᵀX W (I + 2λ₃L) + rho W = right side, which is diagonal in these two bases.
        _, singular_values, Ut = np.linalg.svd(np.linalg.qr(X, mode="r"), full_matrices=False)
        label_values, V = np.linalg.eigh(np.eye(len(L)) + 2 * self.correlation_weight * L)
        # Negative correlations make L indefinite, and with enough labels the objective unbounded.
        curvature = np.outer(singular_values**2, np.maximum(label_values, _LEAST_CURVATURE))
        cross, rho = X.T @ D, self.rho
        W = W1 = W2 = multiplier = np.zeros_like(cross)
        for _ in range(self.rounds):
            right = cross + rho * (W1 + W2) - multiplier
            # L·1 = 0, so centring the right side imposes the constraint exactly.
            right -= right.mean(1, keepdims=True)
            # With fewer rows than features, the directions outside Ut have no curvature but rho.
            W = (right - Ut.T @ (Ut @ right @ V * (curvature / (curvature + rho))) @ V.T) / rho
            W1 = shrink_elements(W - W2 + multiplier / rho, self.specific_weight / rho)
            W2 = shrink_rows(W - W1 + multiplier / rho, self.common_weight / rho)
            multiplier = multiplier + rho * (W - W1 - W2)
            rho = min(rho * _RHO_GROWTH, _LARGEST_RHO)
        return W


def correlation_laplacian(D: Array, weights: Array | None = None) -> Array:
    """Of the labels' Pearson correlations. A constant label correlates with none."""
    standard = Scaler.of(D, "standard")(D)
    standard = np.sqrt(as_column(weights, len(D))) * (standard - np.average(standard, 0, weights))
    length = np.linalg.norm(standard, axis=0)
    standard /= np.where(length > 0, length, 1)
    correlation = standard.T @ standard
    return np.diag(correlation.sum(1)) - correlation


def shrink_elements(W: Array, threshold: float) -> Array:
    """The proximal step of ‖W‖₁."""
    return W - W.clip(-threshold, threshold)


def shrink_rows(W: Array, threshold: float) -> Array:
    """The proximal step of ‖W‖₂,₁."""
    length = np.linalg.norm(W, axis=1, keepdims=True)
    return W * np.maximum(length - threshold, 0) / np.where(length > 0, length, 1)

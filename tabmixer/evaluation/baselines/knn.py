"""k nearest neighbours, with k, the weighting, the scaling and a blend with the mean chosen on training rows."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices
from tabmixer.evaluation.baselines.base import Baseline, Settings
from tabmixer.evaluation.baselines.neighbours import nearest, weighted_mean
from tabmixer.evaluation.baselines.scaler import Kind, Scaler
from tabmixer.evaluation.baselines.selection import Examples, best_blend, blended, in_time_order, prior

_MOST_ROWS, _MOST_QUERIES, _FOLDS = 100_000, 2000, 25
_SCALINGS: tuple[Kind, ...] = ("common", "standard", "range", "cosine")
_KS = (1, 2, 3, 5, 8, 12, 20, 30, 50, 80, 128, 200)
_SOFTENING = 0.05
"""Keeps a copy of the query from taking an infinite weight."""

# r is a neighbour's distance over that of the k-th.
_WEIGHTINGS: dict[str, Callable[[Array], Array]] = {
    "uniform": np.ones_like,
    "inverse": lambda r: 1 / (r + _SOFTENING),
    "linear": lambda r: 1 + _SOFTENING - r,
    "squared": lambda r: (1 + _SOFTENING - r) ** 2,
}


class _Choice(NamedTuple):
    loss: float
    blend: float
    k: int
    weighting: str
    scaling: Kind


class KNN(Baseline):
    def _fit(self, rows: Examples) -> Settings:
        X, self.D_, *_ = sample = rows.sample(_MOST_ROWS, self.seed)
        self.choice_ = min(_choices(sample, self.seed), key=lambda choice: choice.loss)
        self.scaler_, self.prior_ = Scaler.of(X, self.choice_.scaling), prior(rows.D, rows.weights)
        self.X_, self.weights_ = self.scaler_(X), sample.weights
        return {name: value for name, value in self.choice_._asdict().items() if name != "loss"}

    def _predict(self, X: Array) -> Array:
        distances, rows = nearest(self.scaler_(X), self.X_, self.choice_.k)
        P = _vote(self.D_, self.weights_, distances, rows, self.choice_.weighting)
        return blended(P, self.prior_, self.choice_.blend)

    def _values_per_prediction(self) -> int:
        return self.choice_.k


def _choices(known: Examples, seed: int) -> Iterator[_Choice]:
    """Every setting, scored on a sample of rows, each predicted from the rows that its small fold trains on."""
    X, D, weights, fold_of = known.X, known.D, known.weights, known.folds(_FOLDS, seed)
    queries = np.random.default_rng(seed).permutation(np.flatnonzero(fold_of >= 0))[:_MOST_QUERIES]
    truth, priors = D[queries], known.priors_without(queries, fold_of)
    fewest_known = (fold_of < 0).sum() if in_time_order(fold_of) else len(X) - np.bincount(fold_of).max()
    ks = [k for k in _KS if k <= fewest_known]
    for scaling in _SCALINGS:
        Z = Scaler.of(X, scaling)(X)
        distances, rows = nearest(Z[queries], Z, ks[-1], (fold_of[queries], fold_of))
        for k, weighting in product(ks, _WEIGHTINGS):
            P = _vote(D, weights, distances[:, :k], rows[:, :k], weighting)
            yield _Choice(*best_blend(truth, P, priors, weights=weights[queries]), k, weighting, scaling)


def _vote(D: Array, weights: Array, distances: Array, rows: Indices, weighting: str) -> Array:
    farthest = distances[:, -1:]
    closeness = _WEIGHTINGS[weighting](distances / np.where(farthest > 0, farthest, 1))
    return weighted_mean(D, rows, closeness * weights[rows])

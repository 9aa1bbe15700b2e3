"""Extra trees, with the leaf size, the features per split and a blend with the mean chosen out of bag."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines.base import Baseline, Settings
from tabmixer.evaluation.baselines.scaler import Scaler
from tabmixer.evaluation.baselines.selection import Examples, as_column, best_blend, blended, in_time_order, prior
from tabmixer.evaluation.baselines.tree import Features, Tree

_MOST_ROWS, _MOST_ROWS_IN_A_TREE, _MOST_ROWS_TO_CHOOSE_ON = 600_000, 50_000, 3000
_FEWEST_TREES, _MOST_TREES, _MOST_WORK, _MOST_ROWS_IN_ALL_TREES = 10, 300, 5e10, 8_000_000
_FEWEST_ROUNDS, _MOST_ROUNDS, _MOST_WORK_IN_A_TRIAL = 2, 20, 1.5e9
_FOLDS = 20
_LEAF_SIZES = (1, 2, 4, 8, 16, 32)
_MOST_FEATURES_PER_SPLIT, _MOST_TARGETS = 192, 24


class _Choice(NamedTuple):
    loss: float
    blend: float
    leaf_size: int
    features_per_split: int


class ExtraTrees(Baseline):
    def _fit(self, rows: Examples) -> Settings:
        X, D, _, self.weights_, _ = rows = rows.sample(_MOST_ROWS, self.seed)
        self.scaler_, self.prior_, self.D_ = Scaler.of(X, "range"), prior(D, rows.weights), D
        _, self.blend_, leaf_size, features = _choose(rows.sample(_MOST_ROWS_TO_CHOOSE_ON, self.seed), self.seed)
        Z, targets, rng = _features(self.scaler_, X), split_targets(D, rows.weights), np.random.default_rng(self.seed)
        size = min(len(X), _MOST_ROWS_IN_A_TREE)
        self.trees_: list[Tree] = []
        work = 0
        for count in range(min(_MOST_TREES, _MOST_ROWS_IN_ALL_TREES // size)):
            if count >= _FEWEST_TREES and work > _MOST_WORK:
                break
            drawn = np.sort(rng.choice(len(X), size, replace=False))
            seed = int(rng.integers(2**32))
            self.trees_.append(Tree.grow(Z, targets, drawn, leaf_size, features, seed, self.weights_))
            work += self.trees_[-1].work
        return {"leaf_size": leaf_size, "features_per_split": features, "blend": self.blend_, "trees": len(self.trees_)}

    def _predict(self, X: Array) -> Array:
        Z, total = _features(self.scaler_, X), np.zeros((len(X), self.n_labels_))
        for tree in self.trees_:
            total += tree.predict(Z, self.D_, self.weights_)
        return blended(total / len(self.trees_), self.prior_, self.blend_)


def split_targets(D: Array, weights: Array | None = None) -> Array:
    """The leading principal components of the labels: the same squared errors, from fewer columns."""
    mean, scaled = np.average(D, 0, weights), np.sqrt(as_column(weights, len(D))) * D
    variances, axes = np.linalg.eigh(scaled.T @ scaled / len(D) - np.outer(mean, mean))
    kept = axes[:, -np.clip((variances > 1e-6 * variances[-1]).sum(), 1, _MOST_TARGETS) :]
    return D @ kept - mean @ kept


def _features(scaler: Scaler, X: Array) -> Features:
    return np.asfortranarray(scaler(X), np.float32)


def _choose(rows: Examples, seed: int) -> _Choice:
    """Moves one setting at a time to a neighbouring value, for as long as that lowers the loss."""
    X, D, _, weights, _ = rows
    Z, targets = _features(Scaler.of(X, "range"), X), split_targets(D, rows.weights)
    fold_of = rows.folds(_FOLDS, seed)
    if timed := in_time_order(fold_of):
        fold_of = np.minimum(fold_of, 0)
    held = np.flatnonzero(fold_of >= 0)
    priors = rows.priors_without(held, fold_of)
    counts = (math.isqrt(X.shape[1]), math.ceil(X.shape[1] / 3), X.shape[1])
    feature_counts = sorted({min(count, _MOST_FEATURES_PER_SPLIT) for count in counts})

    @cache
    def trial(leaf_size: int, features: int) -> _Choice:
        # Each round halves the rows and predicts either half from the other. Rounds alternate between two forests.
        # In time order, only the later half is predicted.
        rng, forests, work, rounds = np.random.default_rng(seed), np.zeros((2, *D.shape)), 0, 0
        while rounds % 2 or rounds < _FEWEST_ROUNDS or (rounds < _MOST_ROUNDS and work < _MOST_WORK_IN_A_TRIAL):
            side = fold_of < 0 if timed else rng.permutation(fold_of.max() + 1)[fold_of] % 2 == 0
            for known in [side] if timed else [side, ~side]:
                tree_seed = int(rng.integers(2**32))
                tree = Tree.grow(Z, targets, np.flatnonzero(known), leaf_size, features, tree_seed, weights)
                forests[rounds % 2, ~known] += tree.predict(Z[~known], D, weights)
                work += tree.work
            rounds += 1
        forests = forests[:, held] / (rounds / 2)
        # The noise of so few trees would favour large leaves and blends. The gap between the forests measures it.
        loss, blend = best_blend(D[held], forests.mean(0), priors, forests.var(0), rows.weights[held])
        return _Choice(loss, blend, leaf_size, features)

    best = trial(_LEAF_SIZES[2], feature_counts[len(feature_counts) // 2])
    while True:
        start = best
        best = min(trial(size, best.features_per_split) for size in _around(best.leaf_size, _LEAF_SIZES))
        best = min(trial(best.leaf_size, count) for count in _around(best.features_per_split, feature_counts))
        if best == start:
            return best


def _around(value: int, values: Sequence[int]) -> Sequence[int]:
    place = values.index(value)
    return values[max(place - 1, 0) : place + 2]

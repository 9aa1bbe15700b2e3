"""Choosing settings on training rows."""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.model_selection import GroupKFold

from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices, fold_rows, training_rows
from tabmixer.data.splits.time_order import FIRST_BLOCK
from tabmixer.data.weights import normalised
from tabmixer.errors import InputError
from tabmixer.metrics import kl

_MOST_FEATURE_VALUES = 20_000_000
_MOST_FOLDS_IN_TIME = 5
"""Shorter ones would test how well the next moment is predicted, which is easier than the task."""
_BLENDS = (1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0)


class Examples(NamedTuple):
    """Training rows. The rows of a group, like copies of a row, would vouch for the least smoothing if kept apart."""

    X: Array
    D: Array
    groups: Indices | None = None
    given_weights: Array | None = None
    times: Array | None = None

    @property
    def weights(self) -> Array:
        """With a mean of 1, so that a penalty weighs the same against the loss as it does without them."""
        return np.ones(len(self.X)) if self.given_weights is None else normalised(self.given_weights)

    def only(self, rows: Indices) -> Self:
        by_row: list[Any] = [None if values is None else values[rows] for values in self]
        return type(self)(*by_row)

    def sample(self, most_rows: int, seed: int) -> Self:
        """At most `most_rows` rows, and fewer of very wide data."""
        size = min(most_rows, max(1000, _MOST_FEATURE_VALUES // self.X.shape[1]))
        return self if len(self.X) <= size else self.only(np.random.default_rng(seed).choice(len(self.X), size, False))

    def folds(self, most: int, seed: int) -> Indices:
        """Each row's fold. However few or uneven the groups are, they stay whole, unless there is only one.

        The folds are in time order, unless the times or groups leave no earlier and later part at all.
        """
        if self.times is not None:
            for count in range(min(most, _MOST_FOLDS_IN_TIME), 0, -1):
                with suppress(InputError):
                    return fold_rows(self.X, count, seed, self.groups, self.times)
        if (groups := len(np.unique(() if self.groups is None else self.groups))) < 2:
            return fold_rows(self.X, min(most, len(self.X) // 2), seed)
        fold_of = np.empty(len(self.X), np.intp)
        for fold, (_, held) in enumerate(GroupKFold(min(most, groups)).split(self.X, groups=self.groups)):
            fold_of[held] = fold
        return fold_of

    def priors_without(self, rows: Indices, fold_of: Indices | None = None) -> Array:
        """For each of `rows`, the prior of the earlier folds, or else of all rows but it and its group."""
        if fold_of is not None and in_time_order(fold_of):
            earlier = (self.only(training_rows(fold_of, fold)) for fold in range(fold_of.max() + 1))
            return np.array([prior(known.D, known.weights) for known in earlier])[fold_of[rows]]
        weights = self.weights
        weighted = weights[:, None] * self.D
        group = np.arange(len(self.D)) if self.groups is None else self.groups
        sums = np.zeros((group.max() + 1, self.D.shape[1]))
        np.add.at(sums, group, weighted)
        others = len(self.D) - np.bincount(group, weights)[group[rows], None]
        return (weighted.sum(0) - sums[group[rows]] + 1 / self.D.shape[1]) / (others + 1)


def in_time_order(fold_of: Indices) -> bool:
    return bool(fold_of.min() == FIRST_BLOCK)


def as_column(weights: Array | None, rows: int) -> Array:
    return np.ones((rows, 1)) if weights is None else weights[:, None]


def prior(D: Array, weights: Array | None = None) -> Array:
    """The mean row, counting one uniform row more, so that no degree is 0. The weights have a mean of 1."""
    return ((as_column(weights, len(D)) * D).sum(0) + 1 / D.shape[1]) / (len(D) + 1)


def blended(P: Array, priors: Array, blend: float) -> Array:
    return (1 - blend) * P + blend * priors


def best_blend(
    D: Array, P: Array, priors: Array, noise: Array | None = None, weights: Array | None = None
) -> tuple[float, float]:
    """The lowest mean KL of held-out predictions P, and the share of the prior that gives it.

    `noise` is a variance in P that the final model will not have. What it costs, to second order, is left out.
    """
    best = (np.inf, _BLENDS[0])
    for blend in _BLENDS:
        mixed = blended(P, priors, blend)
        loss = float(np.average(kl(D, mixed), weights=weights))
        if noise is not None:
            loss -= float(np.average((D * noise * ((1 - blend) / mixed) ** 2).sum(1), weights=weights)) / 2
        # KL is convex in the blend.
        if loss >= best[0]:
            break
        best = (loss, blend)
    return best

"""The rules for row weights, whatever they were read from. Only their ratios matter."""

import numpy as np

from tabmixer.data.matrices import Array, Indices, Place, refuse_first

_LIGHTEST = 1e-30
"""Of the heaviest row's weight. Anything less could round to 0 in float32, and leave a fold with no weight at all."""


def require_weights(weights: Array, place: Place) -> None:
    column = weights[:, None]
    refuse_first(column, np.isnan(column), place, "every row needs a weight, so write 0 to leave it out")
    refuse_first(column, column < 0, place, "weights cannot be negative")
    refuse_first(column, np.isinf(column), place, "weights must be finite")


def normalised(weights: Array) -> Array:
    """With a mean of 1, from positive weights of any scale."""
    relative = np.maximum(weights / weights.max(), _LIGHTEST)
    return relative / relative.mean()


def mean_of(values: Array, rows: Indices, weights: Array | None) -> Array:
    """Over some rows, where `values` and `weights` are those of all rows."""
    return np.average(values[rows], 0, None if weights is None else weights[rows])


def effective_count(weights: Array) -> float:
    """How many equal weights would give a mean as steady as these do (Kish, 1965)."""
    return float(len(weights) / np.mean(normalised(weights) ** 2))

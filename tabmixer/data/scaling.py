"""Feature scaling, fitted on training rows only."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tabmixer.data.dataset import Array

_FEWEST_COMPONENTS, _MOST_COMPONENTS_COMPARED = 6, 64
_WIDEST_RATIO, _WIDEST_LEAP = 50, 3


@dataclass(frozen=True)
class Moments:
    mean: Array
    std: Array

    @classmethod
    def of(cls, X: Array) -> "Moments":
        # The computed deviation of a constant is rounding error, not 0.
        return cls(X.mean(0), np.where(np.ptp(X, axis=0) > 0, X.std(0), 0.0))

    def shift_and_scale(self, scaling: Literal["per_feature", "common"]) -> tuple[Array, Array]:
        """The model sees (x − shift) / scale."""
        spread = self.std if scaling == "per_feature" else np.full_like(self.std, np.sqrt(np.mean(self.std**2)))
        return self.mean, np.where(spread > 0, spread, 1.0)


def median_and_spread(X: Array) -> tuple[Array, Array]:
    """A centre and a scale for each column that outliers cannot move. The spread of a normal column is its σ."""
    tenth, quarter, median, three_quarters, nine_tenths = np.quantile(X, [0.1, 0.25, 0.5, 0.75, 0.9], axis=0)
    spread = np.maximum((three_quarters - quarter) / 1.35, (nine_tenths - tenth) / 5)
    # A column that is mostly one value is measured by its other values.
    for column in np.flatnonzero((three_quarters == quarter) & (median != X).any(0)):
        distances = np.abs(X[:, column] - median[column])
        spread[column] = np.median(distances[distances > 0])
    return median, np.where(spread > 0, spread, 1.0)


def are_principal_components(X: Array) -> bool:
    """Whether the columns are centred, uncorrelated, and in order of a spread that falls without a leap.

    Their spreads then say how much each matters, which scaling each on its own would lose.
    """
    moments, (rows, columns) = Moments.of(X), X.shape
    if columns < _FEWEST_COMPONENTS or not moments.std.all() or moments.std.max() > _WIDEST_RATIO * moments.std.min():
        return False
    chance, leading = rows**-0.5, X[:, :_MOST_COMPONENTS_COMPARED]
    correlations = np.atleast_2d(np.corrcoef(leading, rowvar=False))[np.triu_indices(leading.shape[1], 1)]
    rank_correlation = 1 - 6 * np.mean((np.argsort(-moments.std) - np.arange(columns)) ** 2) / (columns**2 - 1)
    return bool(
        np.median(np.abs(moments.mean) / moments.std) < 0.1 + 2 * chance
        and np.sqrt(np.mean(correlations**2)) < 0.05 + 2 * chance
        and rank_correlation > 0.9
        and (moments.std[:-1] < _WIDEST_LEAP * moments.std[1:]).all()
    )

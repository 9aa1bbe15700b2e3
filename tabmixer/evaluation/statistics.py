"""Whether a difference between two methods on the same folds is more than chance."""

import math

import numpy as np
from scipy.stats import t

from tabmixer.data.dataset import Array
from tabmixer.metrics import estimate_variance_inflation


def corrected_paired_test(differences: Array, folds: int, units: float = math.inf, inflation: float = 1.0) -> float:
    """The two-sided p-value that the mean is 0, from one difference per fold of repeated cross-validation.

    The training sets overlap, so the plain t-test would claim too much. Nadeau and Bengio (2003) widen its
    variance from s²/n to s² (1/n + test rows / training rows). Repeats add no evidence beyond the data's
    independent `units`, its groups or rows, so those bound the degrees of freedom. `inflation` multiplies the
    variance, and divides the number of independent differences.
    """
    mean, variance = float(np.mean(differences)), float(np.var(differences, ddof=1))
    if variance == 0:
        return float(mean == 0)
    statistic = mean / math.sqrt(inflation * variance * (1 / len(differences) + 1 / (folds - 1)))
    degrees_of_freedom = min(min(len(differences), units) - 1, max(1, len(differences) / inflation))
    return float(2 * t.sf(abs(statistic), degrees_of_freedom))


def forward_paired_test(differences: Array, folds: int, units: float = math.inf) -> float:
    """The same for folds in time order, listed repeat by repeat. Repeats change only the seeds, so they are averaged.

    Consecutive folds may be autocorrelated, which inflates the variance.
    """
    fold_means = np.reshape(differences, (-1, folds)).mean(0)
    return corrected_paired_test(fold_means, folds, units, estimate_variance_inflation(fold_means))

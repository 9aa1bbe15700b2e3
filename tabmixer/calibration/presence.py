"""Labels that are usually absent. Their zeros are easy to cover, and would make up the whole coverage."""

import numpy as np
from numpy.typing import NDArray

from tabmixer.data.matrices import Array, Indices
from tabmixer.data.weights import effective_count

_MAX_ABSENT_RATIO = 0.03
"""Of a label's mean degree. A degree up to this counts as absent, like 0."""
_MAX_PRESENT_FRACTION = 0.5
_MIN_PRECISION = 0.4
_MIN_RECALL = 0.9
"""One more present row may fall below the threshold, since a small table has only a few."""


def is_present(D: Array) -> NDArray[np.bool_]:
    return _MAX_ABSENT_RATIO * D.mean(0) < D


def find_presence_thresholds(D: Array, predicted: Array) -> Array:
    """(labels): the prediction that separates a usually absent label's present rows from the others.

    It is infinite for any other label, and for one whose predictions do not tell where it is present.
    """
    thresholds, present = np.full(D.shape[1], np.inf), is_present(D)
    for label in np.flatnonzero(present.any(0) & (present.mean(0) < _MAX_PRESENT_FRACTION)):
        order = np.argsort(-predicted[:, label], kind="stable")
        values, hit_counts = predicted[order, label], present[order, label].cumsum()
        # The threshold falls for as long as the rows that it adds have the minimum precision.
        gains = (hit_counts - _MIN_PRECISION * np.arange(1, len(D) + 1))[:-1] * (values[:-1] > values[1:])
        last = gains.argmax()
        if gains[last] > 0 and hit_counts[last] + 1 >= _MIN_RECALL * hit_counts[-1]:
            # Between the two rows on a logarithmic scale, since absent labels are predicted near 0.
            threshold = np.sqrt(values[last] * values[last + 1])
            thresholds[label] = threshold if threshold > values[last + 1] else values[last]
    return thresholds


def compute_presence_quantiles(errors: Array, weights: Array, groups: Indices | None, levels: Array) -> Array:
    """(levels, labels), from `errors` and `weights` of shape (rows, labels), where a weight of 0 excludes a row.

    The rows are few, so each level is raised by one standard error beyond the conformal correction.
    """
    quantiles = np.empty((len(levels), errors.shape[1]))
    for label, label_weights in enumerate(weights.T):
        rows = np.flatnonzero(label_weights)
        sizes = np.bincount(rows if groups is None else groups[rows], label_weights[rows]).astype(float)
        count = effective_count(sizes[sizes > 0])
        raised = np.minimum((levels + np.sqrt(levels * (1 - levels) / count)) * (1 + 1 / count), 1)
        quantiles[:, label] = np.quantile(
            errors[rows, label], raised, weights=label_weights[rows], method="inverted_cdf"
        )
    return quantiles

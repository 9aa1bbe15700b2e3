"""The six measures of label distribution learning (Geng, 2016). d is a true row and p a predicted one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tabmixer.data.labels import Labels, in_order
from tabmixer.data.weights import effective_count, normalised
from tabmixer.errors import InputError

Array = NDArray[np.float64]

SMALLEST_DEGREE = float(np.finfo(np.float64).eps)
"""KL reads a smaller predicted degree as this one, so that one predicted zero cannot make a mean infinite."""
_TIME_BLOCK_COUNT = 8


def chebyshev(d: Array, p: Array) -> Array:
    """max |d − p|"""
    return np.abs(d - p).max(-1)


def clark(d: Array, p: Array) -> Array:
    """√Σ ((d − p) / (d + p))²"""
    return np.linalg.norm(_relative_gap(d, p), axis=-1)


def canberra(d: Array, p: Array) -> Array:
    """Σ |d − p| / (d + p)"""
    return _relative_gap(d, p).sum(-1)


def kl(d: Array, p: Array) -> Array:
    """Σ d ln(d / p), with 0 ln 0 = 0"""
    return (d * (np.log(np.where(d > 0, d, 1)) - np.log(np.maximum(p, SMALLEST_DEGREE)))).sum(-1)


def cosine(d: Array, p: Array) -> Array:
    """d · p / (‖d‖ ‖p‖)"""
    return (d * p).sum(-1) / (np.linalg.norm(d, axis=-1) * np.linalg.norm(p, axis=-1))


def intersection(d: Array, p: Array) -> Array:
    """Σ min(d, p)"""
    return np.minimum(d, p).sum(-1)


METRICS: dict[str, Callable[[Array, Array], Array]] = {
    metric.__name__: metric for metric in (chebyshev, clark, canberra, kl, cosine, intersection)
}
HIGHER_IS_BETTER = frozenset({"cosine", "intersection"})


def score(truth: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None) -> dict[str, float]:
    """The six metrics, each averaged over the rows that have labels.

    Both matrices are (rows, labels), or one row. They are read as `fit` reads labels, and two data frames are
    matched by their columns' names.
    """
    (true, names), (predicted, predicted_names) = _read("truth", truth, sample_weight), _read("prediction", prediction)
    shapes = [(len(labels.kept), labels.D.shape[1]) for labels in (true, predicted)]
    if shapes[0] != shapes[1]:
        raise InputError(f"truth has shape {shapes[0]} but prediction has shape {shapes[1]}")
    if (lacking := true.kept & ~predicted.kept).any():
        raise InputError(f"prediction[{lacking.argmax()}] is no distribution: its degrees are all missing or all 0")
    return means(true.D, in_order(predicted.D, predicted_names, names)[true.kept[predicted.kept]], true.weights)


def means(d: Array, p: Array, weights: Array | None = None) -> dict[str, float]:
    """The six metrics of rows that are known to be distributions."""
    weights = None if weights is None else normalised(weights)
    return {name: float(np.average(metric(d, p), weights=weights)) for name, metric in METRICS.items()}


def paired_interval(
    differences: Array,
    groups: NDArray[np.intp] | None = None,
    weights: Array | None = None,
    times: Array | None = None,
) -> tuple[float, float] | None:
    """A 95% interval for the weighted mean of per-row differences, or None if they are all of one group.

    It is the jackknife's, leaving out each group or row in turn, with Student's t. A bootstrap is far too narrow
    for the few groups that a test set often has. With `times` the differences may be autocorrelated, so blocks of
    consecutive times are left out too, and the wider interval is returned.
    """
    units = np.arange(len(differences)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if not units.any():
        return None
    weights = np.ones(len(units)) if weights is None else normalised(weights)
    half_width = _compute_half_width(differences, weights, units, is_ordered=False)
    if times is not None and (blocks := _assign_time_blocks(times)).any():
        half_width = max(half_width, _compute_half_width(differences, weights, blocks, is_ordered=True))
    mean = np.average(differences, weights=weights)
    return float(mean - half_width), float(mean + half_width)


def estimate_variance_inflation(series: Array) -> float:
    """The factor (1 + r) / (1 − r) by which a positive lag-1 autocorrelation r raises the variance of the mean."""
    centered = series - series.mean()
    if (autocovariance := centered[1:] @ centered[:-1]) <= 0:
        return 1.0
    variance = centered @ centered
    return float((variance + autocovariance) / (variance - autocovariance))


def _assign_time_blocks(times: Array) -> NDArray[np.intp]:
    """Each row's block, numbered from 0 in time order. Equal times share a block."""
    ranks = np.searchsorted(np.sort(times), times)
    return np.unique(ranks * _TIME_BLOCK_COUNT // len(times), return_inverse=True)[1]


def _compute_half_width(differences: Array, weights: Array, units: NDArray[np.intp], is_ordered: bool) -> float:
    # Late: it takes a while to load, and workers have no use for it.
    from scipy.special import stdtrit

    sizes, sums = (np.bincount(units, values).astype(float) for values in (weights, weights * differences))
    estimates = _sums_of_others(sums) / _sums_of_others(sizes)
    inflation = estimate_variance_inflation(estimates) if is_ordered else 1.0
    variance = inflation * (len(sizes) - 1) * np.mean((estimates - np.average(differences, weights=weights)) ** 2)
    # A few large or heavy groups among small ones count as few.
    degrees_of_freedom = min(len(sizes) - 1, max(1, effective_count(sizes) / inflation))
    return float(stdtrit(degrees_of_freedom, 0.975) * np.sqrt(variance))


def _sums_of_others(values: Array) -> Array:
    """Not the total less each value, in which nothing would be left of the others beside a huge one."""
    return np.append(0, values[:-1].cumsum()) + np.append(values[:0:-1].cumsum()[::-1], 0)


def _relative_gap(d: Array, p: Array) -> Array:
    total = d + p
    return np.abs(d - p) / np.where(total > 0, total, 1)


def _read(name: str, values: Any, weights: Any = None) -> tuple[Labels, tuple[str, ...]]:
    # Late, as above: it loads pandas and Arrow.
    from tabmixer.data.in_memory import read_labels

    if not hasattr(type(values), "columns") and np.ndim(values) == 1:
        values = values.to_frame().T if hasattr(values, "iloc") else np.asarray(values)[None]
    return read_labels(name, values, weights=weights)

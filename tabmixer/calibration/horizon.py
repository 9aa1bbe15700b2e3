"""The residuals that a model has further ahead in time than one fold."""

from typing import NamedTuple

import numpy as np

from tabmixer.data.matrices import Array, Indices


class TimeFolds(NamedTuple):
    """Of rows that were each predicted by a model that trained on all rows before the row's fold."""

    times: Array
    fold_of: Indices
    horizon_fold_count: float
    """How far ahead the intervals are to cover, in folds."""


def extend_to_horizon(residuals: Array, folds: TimeFolds) -> Array:
    """(rows, labels): each row's residual under the model of an earlier fold, with lags spread over the horizon.

    Those models are not kept. But one fold's model hands over to the next at their boundary, so the discontinuity of
    the residuals there estimates the difference between the two, and a lag of several folds adds up these differences.
    """
    fold_of = np.unique(folds.fold_of, return_inverse=True)[1]
    masks = [fold_of == fold for fold in range(fold_of.max() + 1)]
    lines = [_fit_line(folds.times[mask], residuals[mask]) for mask in masks]
    ends, variances = (np.stack(values) for values in zip(*lines, strict=True))
    jumps = ends[:-1, 1] - ends[1:, 0]
    # Shrunk to the mean square that remains without the sampling noise, so that stationary residuals stay unchanged.
    total, noise = np.square(jumps).sum(), (variances[:-1, 1] + variances[1:, 0]).sum()
    shrinkage = np.sqrt(1 - noise / total) if total > noise else 0.0
    drift = shrinkage * np.vstack([np.zeros(residuals.shape[1]), jumps.cumsum(0)])
    lags = np.random.default_rng(0).uniform(0, folds.horizon_fold_count, len(fold_of))
    return residuals + drift[fold_of] - drift[np.maximum(fold_of - lags.astype(np.intp), 0)]


def _fit_line(times: Array, residuals: Array) -> tuple[Array, Array]:
    """The least-squares line's values at the first and the last time, and their variances, each (2, labels)."""
    scaled_times = (times - times.min()) / (np.ptp(times) or 1)
    design = np.column_stack([np.ones(len(times)), scaled_times])
    solver = np.linalg.pinv(design)
    end_solver = design[[times.argmin(), times.argmax()]] @ solver
    variance = np.square(residuals - design @ (solver @ residuals)).sum(0) / max(1, len(times) - 2)
    return end_solver @ residuals, np.square(end_solver).sum(1, keepdims=True) * variance

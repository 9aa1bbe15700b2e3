"""Conformal intervals for each label, from predictions that were made without their own rows.

An interval is symmetric around the prediction. Its half-width is the row's expected error, times a quantile of the
calibration rows' errors over their expected ones. docs/intervals.md describes the method.
"""

import math
from numbers import Real
from typing import NamedTuple, Self

import numpy as np

from tabmixer.calibration.horizon import TimeFolds, extend_to_horizon
from tabmixer.calibration.presence import compute_presence_quantiles, find_presence_thresholds, is_present
from tabmixer.calibration.ridge import cross_fit_ridge
from tabmixer.data.matrices import Array, Indices
from tabmixer.data.weights import effective_count, normalised
from tabmixer.errors import InputError

MAX_RAMP_COUNT = 512
_MAX_RAMPS_PER_COLUMN = 8
_MAX_ROW_COUNT = 10_000
_LEVELS = 1000
_FLOOR = 0.3
"""Of a label's mean error. It is added to each before the logarithm, so that lucky rows do not lead the fit."""
_ROWS_AT_ONCE = 1024
_DEFAULT_HORIZON = 0.25
"""Of the training rows. It is the horizon of a search's default test rows."""
_DESIGN_EFFECT_LEVEL = 900
"""The level at which the correlation of coverage within groups is measured."""


class Calibration(NamedTuple):
    """The logarithm of a row's expected errors is a sum of ramps in its predicted degrees and its features."""

    columns: Indices
    """(ramps): of the predicted degrees and the features side by side."""
    knots: Array
    """(2, ramps): where each begins and ends."""
    heights: Array
    """(ramps, labels)"""
    quantiles: Array
    """(levels + 1, labels) of the errors over the expected ones, at even levels from 0 to 1."""
    rows: Array
    """(1): how many independent, equally weighted rows those are worth."""
    sparse_labels: Indices = np.empty(0, np.intp)
    """(sparse labels): those that are usually absent, and present where their prediction is high."""
    presence_thresholds: Array = np.empty(0)
    """(sparse labels): the lowest prediction at which the label counts as present."""
    presence_quantiles: Array = np.empty((_LEVELS + 1, 0))
    """(levels + 1, sparse labels): the least half-width from that prediction on."""

    @classmethod
    def fit(
        cls,
        X: Array,
        D: Array,
        held_out: Array,
        weights: Array | None,
        max_ramp_count: int = MAX_RAMP_COUNT,
        groups: Indices | None = None,
        time_folds: TimeFolds | None = None,
    ) -> Self:
        """With `max_ramp_count=0`, the intervals are equally wide for every row."""
        rows = np.random.default_rng(0).permutation(len(X))[:_MAX_ROW_COUNT]
        residuals = D - held_out
        errors = np.abs((extend_to_horizon(residuals, time_folds) if time_folds else residuals)[rows])
        X, D, held_out = X[rows], D[rows], held_out[rows]
        weights = np.ones(len(rows)) if weights is None else normalised(weights[rows])
        groups = None if groups is None else groups[rows]

        inputs, fold_errors = np.hstack([held_out, X]), np.abs(D - held_out)
        columns, knots = _knots(inputs, max_ramp_count)
        # Drift over the horizon is as large for a row with a small error as for any other.
        floor = _FLOOR * fold_errors.mean(0) + np.abs(errors - fold_errors).mean(0) + 1e-30
        # Unweighted: the quantiles alone decide the coverage, and a few heavy rows would make this fit unsteady.
        heights, log_expected = cross_fit_ridge(
            _ramps(inputs, columns, knots),
            np.log(fold_errors + floor),
            time_folds.fold_of[rows] if time_folds else groups,
        )
        scores, levels = errors / np.exp(log_expected), np.linspace(0, 1, _LEVELS + 1)

        thresholds = find_presence_thresholds(D, held_out) if max_ramp_count else np.full(D.shape[1], np.inf)
        sparse_labels, is_predicted = np.flatnonzero(np.isfinite(thresholds)), held_out >= thresholds
        # A later fold is more like the rows to come, and its model more like the final one.
        score_weights = (weights * (time_folds.fold_of[rows] + 1) if time_folds else weights)[:, None]
        quantiles = np.quantile(scores, levels, axis=0, weights=score_weights * ~is_predicted, method="inverted_cdf")
        presence_weights = (score_weights * (is_predicted & is_present(D)))[:, sparse_labels]
        presence_quantiles = compute_presence_quantiles(errors[:, sparse_labels], presence_weights, groups, levels)
        row_count = np.array([_count_effective_rows(scores <= quantiles[_DESIGN_EFFECT_LEVEL], weights, groups)])
        return cls(
            columns, knots, heights, quantiles, row_count, sparse_labels, thresholds[sparse_labels], presence_quantiles
        )

    def intervals(self, X: Array, predicted: Array, coverage: float) -> tuple[Array, Array]:
        """The lower and the upper ends. They are 0 and 1 if the rows were too few to vouch for `coverage`."""
        level = math.ceil(round(_LEVELS * coverage * (1 + 1 / self.rows.item()), 6))
        half_widths = np.ones_like(predicted)
        for start in range(0, len(X) if level <= _LEVELS else 0, _ROWS_AT_ONCE):
            chunk = slice(start, start + _ROWS_AT_ONCE)
            ramps = _ramps(np.hstack([predicted[chunk], X[chunk]]), self.columns, self.knots)
            half_widths[chunk] = self.quantiles[level] * np.exp(ramps @ self.heights)
            sparse = chunk, self.sparse_labels
            minimum = self.presence_quantiles[level] * (predicted[sparse] >= self.presence_thresholds)
            half_widths[sparse] = np.maximum(half_widths[sparse], minimum)
        return (predicted - half_widths).clip(0, 1), (predicted + half_widths).clip(0, 1)


class HeldOutPredictions(NamedTuple):
    """What a cross-validation predicted for rows that the predicting member did not train on."""

    rows: Indices
    predicted: Array
    """(rows, labels)"""
    fold_of: Indices
    """For all rows of the data, including those without a prediction."""

    def calibrate(
        self,
        X: Array,
        D: Array,
        groups: Indices | None,
        weights: Array | None,
        times: Array | None,
        test_row_count: int = 0,
        max_ramp_count: int = MAX_RAMP_COUNT,
    ) -> Calibration:
        """The arrays are those of all rows. In time order, `test_row_count` is the horizon, unless it is 0."""
        rows, time_folds = self.rows, None
        if times is not None:
            fold_size = np.bincount(self.fold_of[self.fold_of >= 0]).mean()
            horizon_row_count = test_row_count or _DEFAULT_HORIZON * len(X)
            time_folds = TimeFolds(times[rows], self.fold_of[rows], horizon_row_count / fold_size)
        weights, groups = None if weights is None else weights[rows], None if groups is None else groups[rows]
        return Calibration.fit(X[rows], D[rows], self.predicted, weights, max_ramp_count, groups, time_folds)


def checked_coverage(name: str, coverage: object) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(f"{name} must be a share between 0 and 1, such as 0.9, not {coverage!r}")
    return float(coverage)


def covered(truth: Array, low: Array, high: Array) -> Array:
    """1 for each degree that is within its interval, and otherwise 0."""
    return ((low <= truth) & (truth <= high)).astype(float)


def _knots(inputs: Array, max_ramp_count: int) -> tuple[Indices, Array]:
    """Between each column's quantiles. Of too many columns, the last ones get none."""
    count = min(max(max_ramp_count // inputs.shape[1], 1), _MAX_RAMPS_PER_COLUMN)
    edges = np.quantile(inputs, np.linspace(0, 1, count + 1), axis=0).T
    columns, steps = (indices[:max_ramp_count] for indices in np.nonzero(np.diff(edges) > 0))
    return columns, np.stack([edges[columns, steps], edges[columns, steps + 1]])


def _ramps(inputs: Array, columns: Indices, knots: Array) -> Array:
    start, end = knots
    return (inputs[:, columns].clip(start, end) - start) / (end - start)


def _count_effective_rows(is_covered: Array, weights: Array, groups: Indices | None) -> float:
    """Kish's count over the design effect of `groups`. If each is covered or missed whole, it is their number."""
    row_count = effective_count(weights)
    if groups is None:
        return row_count
    groups = np.unique(groups, return_inverse=True)[1]
    deviations = weights[:, None] * (is_covered - np.average(is_covered, 0, weights))
    group_deviations = np.zeros((groups.max() + 1, deviations.shape[1]))
    np.add.at(group_deviations, groups, deviations)
    design_effect = np.square(group_deviations).sum() / (np.square(deviations).sum() or 1)
    return max(row_count / max(1, design_effect), min(row_count, len(group_deviations)))

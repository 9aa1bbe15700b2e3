"""Chooses the exponent to which row weights are raised for training. Scores always use the full weights.

Uneven weights leave few effective rows, which adds variance. They remove bias only if the heavy rows follow another
relation than the others, or need more of the model's capacity. No fixed exponent suits both cases, so a ridge
regression on random features is cross-validated with each candidate, and scored with the full weights.
"""

import numpy as np
import torch
from numpy.typing import NDArray

from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices, fold_rows, training_rows
from tabmixer.data.weights import effective_count, normalised
from tabmixer.training.scaling import column_order, fit_scaler

_Mask = NDArray[np.bool_]

_EXPONENTS = 0.0, 0.25, 0.5, 0.75, 1.0
_PENALTIES = 1.0, 10.0, 100.0, 1000.0
_MAX_STANDARD_ERRORS = 1.0
_HARMLESS_EFFECTIVE_FRACTION = 0.9
"""Weights whose effective sample size is at least this fraction of the rows are used in full."""
_FOLD_COUNT = 5
_RANDOM_FEATURE_COUNT = 256
_MAX_LINEAR_FEATURE_COUNT = 128
_MAX_TARGET_COUNT = 32
_MAX_SAMPLE_ROWS = 5000
_MAX_SAMPLE_VALUES = 2**23


def temper_weights(X: Array, D: Array, weights: Array | None, fold_of: Indices | None = None) -> Array | None:
    """The training weights of all rows. `fold_of` keeps groups and time order; without it, the folds are random."""
    if weights is None:
        return None
    weights = normalised(weights)
    return weights ** choose_exponent(X, D, weights, fold_of)


def choose_exponent(X: Array, D: Array, weights: Array, fold_of: Indices | None = None) -> float:
    """The lowest exponent whose error is within `_MAX_STANDARD_ERRORS` of the best one's. `weights` have mean 1."""
    if len(X) < 2 * _FOLD_COUNT or effective_count(weights) >= _HARMLESS_EFFECTIVE_FRACTION * len(X):
        return 1.0
    if fold_of is None:
        fold_of = fold_rows(X, _FOLD_COUNT, 0)
    sample, probabilities = _sample_rows(
        weights, min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES // max(X.shape[1], D.shape[1]))
    )
    splits = [
        (np.isin(sample, training_rows(fold_of, fold)), fold_of[sample] == fold) for fold in range(fold_of.max() + 1)
    ]
    splits = [(is_train, is_held_out) for is_train, is_held_out in splits if is_train.any() and is_held_out.any()]
    splits = splits[-_FOLD_COUNT:]
    if not splits:
        return 1.0
    features = _expand_features(X[sample])
    # The squared distance between square roots is proportional to KL, to second order.
    targets = _limit_columns(np.sqrt(D[sample]), _MAX_TARGET_COUNT)
    score_weights = np.concatenate([(weights[sample] / probabilities)[is_held_out] for _, is_held_out in splits])
    score_weights /= score_weights.sum()

    def cross_validate(exponent: float) -> Array:
        train_weights = weights[sample] ** exponent / probabilities
        by_penalty = np.hstack([_compute_errors(features, targets, train_weights, *split) for split in splits])
        return by_penalty[(by_penalty @ score_weights).argmin()]

    errors = np.stack([cross_validate(exponent) for exponent in _EXPONENTS])
    differences = errors - errors[(errors @ score_weights).argmin()]
    mean_differences = differences @ score_weights
    standard_errors = np.linalg.norm((differences - mean_differences[:, None]) * score_weights, axis=1)
    return _EXPONENTS[(mean_differences <= _MAX_STANDARD_ERRORS * standard_errors).argmax()]


def _sample_rows(weights: Array, max_count: int) -> tuple[Indices, Array]:
    """Row indices and their inclusion probabilities. Half of the sample is drawn by weight, to keep rare heavy rows."""
    probabilities = np.ones(len(weights))
    if len(weights) > max_count:
        probabilities = np.minimum(1, max_count / len(weights) * (weights + 1) / 2)
    sample = np.flatnonzero(np.random.default_rng(0).random(len(weights)) < probabilities)
    return sample, probabilities[sample]


def _expand_features(X: Array) -> Array:
    """The quantile-scaled columns, and a random ReLU layer on them."""
    scaler = fit_scaler(X, "quantile", *column_order(X, "quantile"))
    scaled = scaler(torch.tensor(X[None]))[0].double().numpy()
    rng = np.random.default_rng(0)
    projection = rng.normal(size=(X.shape[1], _RANDOM_FEATURE_COUNT)) / np.sqrt(scaled.var(0).sum() or 1)
    hidden = np.maximum(scaled @ projection + rng.uniform(-1, 1, _RANDOM_FEATURE_COUNT), 0)
    return np.hstack([_limit_columns(scaled, _MAX_LINEAR_FEATURE_COUNT), hidden])


def _limit_columns(values: Array, max_count: int) -> Array:
    """A random projection, which approximately preserves the distances between rows."""
    if values.shape[1] <= max_count:
        return values
    return values @ np.random.default_rng(1).normal(size=(values.shape[1], max_count)) / np.sqrt(max_count)


def _compute_errors(features: Array, targets: Array, weights: Array, is_train: _Mask, is_held_out: _Mask) -> Array:
    """(penalties, held-out rows): the squared errors of a weighted ridge regression with an intercept."""
    weights = normalised(weights[is_train])
    features = features - np.average(features[is_train], 0, weights)
    targets = targets - np.average(targets[is_train], 0, weights)
    root_weights = np.sqrt(weights)[:, None]
    design = root_weights * features[is_train]
    gram = design.T @ design
    covariances = design.T @ (root_weights * targets[is_train])
    solutions = np.stack([np.linalg.solve(gram + penalty * np.eye(len(gram)), covariances) for penalty in _PENALTIES])
    return np.square(features[is_held_out] @ solutions - targets[is_held_out]).sum(2)

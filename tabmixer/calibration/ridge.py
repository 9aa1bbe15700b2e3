"""Ridge regression with cross-fitted predictions, which also select the penalty."""

from collections.abc import Callable

import numpy as np

from tabmixer.data.matrices import Array, Indices

_PENALTIES = 3.0 ** np.arange(10)
_GROUP_FOLD_COUNT = 10

_Predictor = Callable[[float], Array]
"""From a penalty to the cross-fitted predictions, (rows, targets)."""


class _Ridge:
    """One eigendecomposition serves every penalty."""

    def __init__(self, inputs: Array, targets: Array) -> None:
        self._input_mean = inputs.mean(0)
        self._target_mean = targets.mean(0)
        centered = inputs - self._input_mean
        self._eigenvalues, self._eigenvectors = np.linalg.eigh(centered.T @ centered)
        self._products = self._eigenvectors.T @ (centered.T @ targets)

    def get_coefficients(self, penalty: float) -> Array:
        return self._eigenvectors @ (self._products / (self._eigenvalues[:, None] + penalty))

    def get_intercept(self, penalty: float) -> Array:
        return self._target_mean - self._input_mean @ self.get_coefficients(penalty)

    def predict(self, inputs: Array, penalty: float) -> Array:
        return self._target_mean + (inputs - self._input_mean) @ self.get_coefficients(penalty)

    def compute_leverages(self, inputs: Array) -> Array:
        """(rows, penalties), for the rows that it was fitted on."""
        squares = ((inputs - self._input_mean) @ self._eigenvectors) ** 2
        return squares @ (1 / (self._eigenvalues[:, None] + _PENALTIES)) + 1 / len(inputs)


def cross_fit_ridge(inputs: Array, targets: Array, groups: Indices | None) -> tuple[Array, Array]:
    """Returns the coefficients, (inputs, targets), and each row's prediction less the intercept, (rows, targets).

    A row is predicted without itself and its group, whose errors would make its own look more usual than a new row's.
    """
    ridge = _Ridge(inputs, targets)
    if groups is not None and np.ptp(groups):
        predict = _leave_groups_out(inputs, targets, groups)
    else:
        predict = _leave_rows_out(inputs, targets, ridge)
    penalty = min(_PENALTIES, key=lambda penalty: np.square(predict(penalty) - targets).sum())
    return ridge.get_coefficients(penalty), predict(penalty) - ridge.get_intercept(penalty)


def _leave_rows_out(inputs: Array, targets: Array, ridge: _Ridge) -> _Predictor:
    leverages = dict(zip(_PENALTIES, ridge.compute_leverages(inputs).T[..., None], strict=True))
    return lambda penalty: (ridge.predict(inputs, penalty) - leverages[penalty] * targets) / (1 - leverages[penalty])


def _leave_groups_out(inputs: Array, targets: Array, groups: Indices) -> _Predictor:
    fold_of = np.unique(groups, return_inverse=True)[1] % _GROUP_FOLD_COUNT
    ridges = [_Ridge(inputs[fold_of != fold], targets[fold_of != fold]) for fold in range(fold_of.max() + 1)]

    def predict(penalty: float) -> Array:
        predictions = np.empty_like(targets)
        for fold, ridge in enumerate(ridges):
            predictions[fold_of == fold] = ridge.predict(inputs[fold_of == fold], penalty)
        return predictions

    return predict

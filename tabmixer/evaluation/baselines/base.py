"""What every baseline does alike: check its input, settle an open parameter, and predict in chunks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.utils.validation import check_is_fitted

from tabmixer import metrics
from tabmixer.data.dataset import Array
from tabmixer.data.in_memory import checked_dataset
from tabmixer.data.matrices import array_place, checked_matrix, has_missing, refuse_first
from tabmixer.errors import InputError
from tabmixer.evaluation.baselines.selection import Examples, in_time_order

Settings = dict[str, int | float | str]

_FEWEST_ROWS = 4
"""Two folds of two."""
_VALUES_IN_A_CHUNK = 2**21
_MOST_ROWS_TO_CHOOSE_ON, _FOLDS = 5000, 5


@dataclass(kw_only=True, eq=False, repr=False)
class Baseline(RegressorMixin, BaseEstimator, ABC):
    """Learns label distributions D (rows, labels) from features X (rows, features)."""

    seed: int = 0

    def fit(
        self,
        X: ArrayLike,
        D: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """Wherever settings are chosen, a group's rows are held out together, and with `times` the later rows are."""
        data = checked_dataset("arrays", _complete(X), D, groups, weights=sample_weight, times=times)
        if len(data.X) < _FEWEST_ROWS:
            raise InputError(f"the data has {len(data.X)} rows, but a baseline needs at least {_FEWEST_ROWS}")
        self.settings_ = self._fit(Examples(data.X, data.D, data.groups, data.weights, data.times))
        self.n_features_in_, self.n_labels_ = data.X.shape[1], data.D.shape[1]
        return self

    def predict(self, X: ArrayLike) -> Array:
        """(rows, labels); each row sums to 1."""
        check_is_fitted(self, "settings_")
        features = _complete(X)
        if features.shape[1] != self.n_features_in_:
            raise InputError(f"X has {features.shape[1]} features, but the baseline learnt from {self.n_features_in_}")
        P = np.empty((len(features), self.n_labels_))
        for rows in chunks(len(features), self.n_features_in_ + self.n_labels_ + self._values_per_prediction()):
            P[rows] = self._predict(features[rows])
        P /= P.sum(1, keepdims=True)
        return P

    def score(self, X: ArrayLike, D: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean KL."""
        return -metrics.score(D, self.predict(X), sample_weight)["kl"]

    @abstractmethod
    def _fit(self, rows: Examples) -> Settings:
        """Returns what was chosen on these rows."""

    @abstractmethod
    def _predict(self, X: Array) -> Array:
        """Degrees of at least 0, which need not sum to 1."""

    def _values_per_prediction(self) -> int:
        """The width of what `_predict` holds for a row, beyond its features and labels."""
        return 0

    def _given_or_best(self, parameter: str, values: tuple[float, ...], rows: Examples) -> float:
        """The parameter if it is set, else the one of `values` with the lowest KL on a held-out fold."""
        if (given := getattr(self, parameter)) is not None:
            return float(given)
        X, D, *_ = rows = rows.sample(_MOST_ROWS_TO_CHOOSE_ON, self.seed)
        fold_of = rows.folds(_FOLDS, self.seed)
        # Folds in time are half as large, so the latest two make the same fifth.
        held = fold_of >= max(fold_of.max() - 1, 0) if in_time_order(fold_of) else fold_of == 0

        def held_out_kl(value: float) -> float:
            candidate = clone(self).set_params(**{parameter: value})
            candidate._fit(rows.only(np.flatnonzero(~held)))
            P = candidate._predict(X[held])
            return float(np.average(metrics.kl(D[held], P / P.sum(1, keepdims=True)), weights=rows.weights[held]))

        return min(values, key=held_out_kl)


def _complete(X: ArrayLike) -> Array:
    features = checked_matrix("features", X)
    if has_missing(features):
        refuse_first(features, np.isnan(features), array_place("features"), "a baseline takes complete numeric rows")
    return features


def chunks(rows: int, width: int, values: int = _VALUES_IN_A_CHUNK) -> list[slice]:
    """Runs of rows that hold about `values` numbers, at `width` numbers a row."""
    size = max(1, values // width)
    return [slice(start, start + size) for start in range(0, rows, size)]

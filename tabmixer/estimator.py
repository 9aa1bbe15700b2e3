"""TabMixer as a scikit-learn estimator."""

import warnings
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from secrets import randbits
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tabmixer import metrics
from tabmixer.calibration import checked_coverage
from tabmixer.config import PRESETS, Hyperparameters, Seed, checked
from tabmixer.data.columns import ImportantNote
from tabmixer.data.in_memory import checked_dataset, encoded, read_labels
from tabmixer.data.labels import in_order
from tabmixer.data.matrices import Array
from tabmixer.data.readers.frames import check_indexes
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError, suggest
from tabmixer.model.backend import CPU, fastest_backend, training_device
from tabmixer.model.backend_choice import BackendName, use_backend
from tabmixer.model.directory import check_model_destination
from tabmixer.model.saving import SavedModel, load_model, save_model
from tabmixer.model.torch_state import isolate_torch_state
from tabmixer.training.final import Recipe

Output = Literal["default", "pandas", "polars"]


@dataclass(kw_only=True, eq=False, repr=False)
class TabMixerRegressor(RegressorMixin, BaseEstimator, Hyperparameters):
    """Learns label distributions D (rows, labels) from features X (rows, features).

    It takes every field of `tabmixer.config.Hyperparameters` by keyword, and the four below.
    """

    epochs: int | None = None
    """Passes over all rows, pre-training included. None trains five folds to their best epoch and averages them."""
    random_state: int | None = None
    """An integer makes training repeat."""
    device: str = "auto"
    """`auto` takes a GPU where there is one; or `cpu`, `cuda`, `cuda:1`."""
    backend: BackendName = "auto"
    """`torch` runs the reference implementation instead of the fused kernels."""

    # The dataclass of hyperparameters would compare by value and so forbid hashing.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    @classmethod
    def from_preset(cls, name: str, **changes: Any) -> Self:
        """`from_preset("paper")` is the paper's recipe."""
        if name not in PRESETS:
            raise InputError(f"there is no preset {name!r}. {suggest(name, PRESETS)}")
        return cls(**PRESETS[name] | changes)

    @isolate_torch_state()
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        groups: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        times: ArrayLike | None = None,
    ) -> Self:
        """`y` is D. Where `epochs` is None, rows of one of `groups` stay in one fold, and the folds follow `times`."""
        recipe = Recipe.checked(self.get_params())
        seed = randbits(32) if self.random_state is None else checked("random_state", self.random_state, Seed)
        data = checked_dataset("arrays", X, y, groups, weights=sample_weight, times=times)
        for note in data.notes:
            if isinstance(note, ImportantNote):
                warnings.warn(note, stacklevel=2)
        encoding = Encoding.fit(data, np.arange(len(data.X)))
        with use_backend(self.backend):
            backend = fastest_backend(training_device(self.device))
        features = encoding.of_dataset(data.X)
        fitted = recipe.fit(features, data.D, seed, backend, data.groups, data.weights, data.times)
        calibration = fitted.calibrate(features, data.D, data.groups, data.weights, data.times)
        arguments, mean = recipe.arguments() | {"random_state": seed}, np.average(data.D, 0, data.weights)
        return self._holding(SavedModel([fitted.pack.to(CPU)], [1.0], arguments, encoding, mean, (), calibration))

    def predict(self, X: ArrayLike, return_std: bool = False) -> Any:
        """(rows, labels); each row sums to 1. With `return_std`, also the standard deviation over the members."""
        mean, deviation = self._predict(encoded(self._encoding(), X), return_std)
        return self._framed(mean, X) if deviation is None else (self._framed(mean, X), self._framed(deviation, X))

    def predict_interval(self, X: ArrayLike, coverage: float = 0.9) -> tuple[Any, Any]:
        """The lower and upper ends, each (rows, labels), that hold about `coverage` of each label's true degrees."""
        coverage, features = checked_coverage("coverage", coverage), encoded(self._encoding(), X)
        low, high = self.model_.require_calibration().intervals(features, self._predict(features)[0], coverage)
        return self._framed(low, X), self._framed(high, X)

    def set_output(self, *, transform: Output | None = None) -> Self:
        """`pandas` or `polars` makes predictions data frames, with the labels' names. None changes nothing."""
        if transform is not None:
            # Under the name that `clone` copies.
            self._sklearn_output_config = {"transform": checked("transform", transform, Output)}
        return self

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Minus the mean KL, so that greater is better, as scikit-learn expects."""
        check_indexes(X=X, D=y, sample_weight=sample_weight)
        predicted = self._predict(encoded(encoding := self._encoding(), X))[0]
        truth, names = read_labels("labels", y, encoding.rules, sample_weight)
        truth.require_rows("features", len(predicted))
        D = in_order(truth.D, names, encoding.own_label_names)
        return -metrics.score(D, predicted[truth.kept], truth.weights)["kl"]

    def save(self, folder: str | PathLike[str]) -> None:
        check_is_fitted(self)
        check_model_destination(directory := Path(folder).expanduser())
        save_model(self.model_, directory)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.target_tags.multi_output = tags.target_tags.positive_only = True
        tags.target_tags.single_output = False
        return tags

    def _encoding(self) -> Encoding:
        check_is_fitted(self)
        return self.model_.encoding

    def _predict(self, features: Array, spread: bool = False) -> tuple[Array, Array | None]:
        with use_backend(self.backend):
            mean, deviation = self.model_.predict_encoded(features, spread, self.device)
        if np.isnan(mean.max()):
            row = np.isnan(mean).any(1).argmax()
            raise InputError(f"features[{row}] is so far from the training rows that the model overflows")
        return mean, deviation

    def _framed(self, degrees: Array, X: ArrayLike) -> Any:
        """(rows of X, labels), in the container that `set_output` asked for."""
        match getattr(self, "_sklearn_output_config", {}).get("transform"):
            case "pandas":
                index = X.index if isinstance(X, pd.DataFrame) else None
                return pd.DataFrame(degrees, index, self.label_names_, copy=False)
            case "polars":
                import polars

                return polars.DataFrame(degrees, self.label_names_, orient="row")
        return degrees

    def _holding(self, model: SavedModel) -> Self:
        self.model_, encoding = model, model.encoding
        self.n_features_in_, self.label_names_ = len(encoding.input_names), list(encoding.label_names)
        if encoding.named:
            self.feature_names_in_ = np.array(encoding.input_names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self


def load(path: str | PathLike[str]) -> TabMixerRegressor:
    """The fitted model of a run folder, or one written by `tabmixer refit` or `TabMixerRegressor.save`."""
    model = load_model(Path(path).expanduser())
    return TabMixerRegressor(**model.arguments)._holding(model)

"""A run's rows: those that the workers search on, and those that the finished model is tested on."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tabmixer.data.dataset import Array, Dataset
from tabmixer.data.splits import Indices, Split
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.weights import normalised
from tabmixer.model.backend import Backend
from tabmixer.runs.candidates import judged_rows
from tabmixer.spec.space import Space
from tabmixer.training.cross_validation import CrossValidation

if TYPE_CHECKING:
    from tabmixer.data.given_test import Given


@dataclass(frozen=True)
class SearchRows:
    """All that a worker is given of the data. The test rows' labels are not among it."""

    X: Array
    D: Array
    fold_of: Indices
    test_X: Array
    """For the baselines to predict. No job that trains a TabMixer sees it."""
    groups: Indices | None = None
    """For the baselines' own folds, and for the calibration."""
    weights: Array | None = None
    times: Array | None = None

    @property
    def folds(self) -> int:
        return int(self.fold_of.max()) + 1

    @property
    def members(self) -> int:
        """Of a trial. In time order no fold trains on the latest rows, so one more does, and stands for the trial.

        Training again after the trials would not do, since a time budget or a failure can prevent it.
        """
        return self.folds + (self.times is not None)

    @property
    def mean_degrees(self) -> Array:
        return np.average(self.D, 0, self.weights)

    def to_device(self, backend: Backend) -> CrossValidation:
        return CrossValidation(self.X, self.D, self.fold_of, backend, self.weights, self.members)

    def judged(self) -> Indices:
        """The rows that candidates have held-out predictions for."""
        # In the shape of the labels, which decides how many rows are judged.
        numbers = np.broadcast_to(np.arange(len(self.D))[:, None], self.D.shape)
        return judged_rows([numbers[self.fold_of == fold] for fold in range(self.folds)])[:, 0].astype(np.intp)

    def judged_truth(self) -> Array:
        return self.D[self.judged()]

    def judged_weights(self) -> Array | None:
        return None if self.weights is None else normalised(self.weights[self.judged()])

    def get_max_channel_count(self, space: Space) -> int:
        return max(self.X.shape[1] if value == "features" else value for value in space.extremes("channels"))


@dataclass(frozen=True)
class SplitData:
    dataset: Dataset
    encoding: Encoding
    rows: SearchRows
    test_D: Array
    test_rows: Indices
    """In the data, or in the user's own test rows."""
    test_groups: Indices | None = None
    test_file: dict[str, Any] | None = None
    """What the summary says of the user's own test rows."""
    notes: list[str] = field(default_factory=list)
    test_weights: Array | None = None
    test_times: Array | None = None
    """In time order, values that sort the test rows by time."""

    @classmethod
    def of(cls, dataset: Dataset, split: Split, given: "Given | None") -> Self:
        encoding, searched, tested = Encoding.fit(dataset, split.search_rows), split.search_rows, split.test_rows
        X, test_X = (encoding.of_dataset(dataset.X[rows]) for rows in (searched, tested))
        by_row = dataset.groups_of(searched), dataset.weights_of(searched), dataset.times_of(searched)
        rows = SearchRows(X, dataset.D[searched], split.fold_of, test_X, *by_row)
        if given is None:
            own = dataset.D[tested], dataset.positions[tested], dataset.groups_of(tested)
            return cls(
                dataset,
                encoding,
                rows,
                *own,
                test_weights=dataset.weights_of(tested),
                test_times=dataset.times_of(tested),
            )
        # Late: workers import this module, and have no use for the readers.
        from tabmixer.data.given_test import GivenTest

        test = GivenTest.read(given, dataset, encoding)
        about = {"name": test.name, "fingerprint": test.fingerprint, **test.overlap(dataset, X)}
        rows = replace(rows, test_X=test.X)
        times = None if dataset.times is None else _get_time_order(test.X, encoding)
        return cls(dataset, encoding, rows, test.D, test.rows, test.units, about, test.notes, test.weights, times)

    @property
    def test_key(self) -> str:
        """Tells one set of test rows from another within a run."""
        return self.test_file["fingerprint"] if self.test_file else ""

    def __str__(self) -> str:
        test = f"{len(self.test_D):,} test rows" if len(self.test_D) else "no test rows"
        place = f" in {self.test_file['name']}" if self.test_file else ""
        how = " in time order" * (self.rows.times is not None) + ", weighted" * (self.rows.weights is not None)
        return f"{self.dataset} | {test}{place}, {self.rows.folds} folds{how}"


def _get_time_order(X: Array, encoding: Encoding) -> Array:
    """For the user's own test rows: their time feature, or without one their order as given."""
    if encoding.time_name in encoding.feature_names:
        return X[:, encoding.feature_names.index(encoding.time_name)]
    return np.arange(len(X), dtype=float)

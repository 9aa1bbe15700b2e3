"""What a new run takes from the run that `--start-from` names: its best configurations and the rows it has seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from optuna.trial import TrialState

from tabmixer.data.dataset import Dataset
from tabmixer.data.splits import Keys, Split, row_keys
from tabmixer.runs.attributes import current_attributes
from tabmixer.runs.study_file import StudyFile

MAX_INHERITED_CONFIGURATIONS = 5


def get_best_configurations(study: StudyFile) -> list[dict[str, Any]]:
    """The winner's first."""
    attributes = current_attributes(study.attributes)
    winner = attributes.get("winner", {}).get("trial")
    trials = [trial for trial in study.get_trials() if trial.state == TrialState.COMPLETE]
    trials.sort(key=lambda trial: (trial.number != winner, trial.score))
    # The last starting point is the run's base, which holds its constants.
    return [attributes["starting_points"][-1] | trial.params for trial in trials[:MAX_INHERITED_CONFIGURATIONS]]


def get_label_keys(dataset: Dataset) -> Keys:
    """They identify a row whatever its features are. The order of the labels and their last bits do not matter."""
    return row_keys(np.sort(dataset.D, axis=1).round(9))


def find_seen_rows(earlier: Split, dataset: Dataset) -> NDArray[np.bool_]:
    """The rows of `dataset` that influenced the earlier run, by their features, or else by their labels or positions.

    Features identify no row once a column has been added, removed, converted or read differently.
    """
    is_seen = np.isin(row_keys(dataset.comparable_rows()), earlier.seen)
    seen_rows = np.union1d(earlier.search_rows, earlier.inherited_rows)
    if 2 * is_seen.sum() >= len(seen_rows):
        return is_seen
    label_keys = get_label_keys(dataset)
    keys, counts = np.unique(earlier.label_keys, return_counts=True)
    # A run of format 3 or earlier has no label keys, so its positions are all that there is.
    if np.array_equal(label_keys[: len(earlier.label_keys)], earlier.label_keys):
        is_seen[seen_rows[seen_rows < len(is_seen)]] = True
    elif np.isin(keys[counts == 1], label_keys).sum() > min(len(keys), len(np.unique(label_keys))) / 4:
        is_seen |= np.isin(label_keys, earlier.label_keys[seen_rows])
    return is_seen

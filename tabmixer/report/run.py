"""All that the report takes from a run's folder. Of a long search, only a sample of the trials is drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tabmixer.errors import InputError
from tabmixer.runs.arrays import Diagnostics, load_arrays
from tabmixer.runs.attributes import current_attributes
from tabmixer.runs.commands import Command, get_commands
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.study_file import StudyFile
from tabmixer.runs.summary import Summary
from tabmixer.runs.trial_record import TrialRecord

T = TypeVar("T")

MOST_TRIALS = 600
MOST_CURVES = 120
_LOSS_WEIGHTS = "alpha", "beta"
"""A configuration in which both are 0 is never tried."""


@dataclass(frozen=True)
class Run:
    path: Path
    """As it was given."""
    summary: Summary
    attributes: dict[str, Any]
    """The study's, as today's format has them."""
    trials: list[TrialRecord]
    finished: list[TrialRecord]
    sample: list[TrialRecord]
    """The finalists and an even sample of the other finished trials."""
    curves: list[TrialRecord]
    """A smaller sample, for the learning curves."""
    diagnostics: Diagnostics | None
    distributions: dict[str, BaseDistribution]

    @property
    def commands(self) -> list[Command]:
        return get_commands(self.attributes, self.summary)

    @property
    def configuration_count(self) -> float:
        """Of the configurations in the space that can be trained. Infinite if a range is continuous."""
        counts = {name: _count_values(distribution) for name, distribution in self.distributions.items()}
        count = math.prod(counts.values())
        if math.isinf(count) or not all(map(self._can_be_zero, _LOSS_WEIGHTS)):
            return count
        return count - math.prod(value_count for name, value_count in counts.items() if name not in _LOSS_WEIGHTS)

    @property
    def is_space_exhausted(self) -> bool:
        return len(self.finished) >= self.configuration_count

    def _can_be_zero(self, name: str) -> bool:
        distribution = self.distributions.get(name)
        if isinstance(distribution, CategoricalDistribution):
            return 0 in distribution.choices
        return getattr(distribution, "low", self.attributes["settings"][f"space.{name}"]) == 0

    def beside(self, suffix: str) -> str:
        """A folder for a new run, next to this one."""
        return f"{self.path.resolve() if self.path.name in ('', '..') else self.path}-{suffix}"

    def kind(self, trial: TrialRecord) -> str:
        return "winner" if trial.number == self.summary.winner.trial else trial.state.name.lower()


def read_run(folder: RunFolder) -> Run:
    study, summary = StudyFile(folder), Summary.load(folder)
    trials, finalists = study.get_trials(), {one.trial for one in (summary.winner, *summary.finalists)}
    finished = [trial for trial in trials if trial.is_finished]
    if not finalists <= {trial.number for trial in finished if trial.value is not None}:
        raise InputError(f"{folder.summary} names trials that {folder.study} lacks; they are from different runs")

    def sample(most: int) -> list[TrialRecord]:
        chosen = finalists | {trial.number for trial in evenly(finished, most)}
        return [trial for trial in finished if trial.number in chosen]

    advice = "Without that file, the rest can be reported."
    diagnostics = load_arrays(folder.diagnostics, advice, Diagnostics) if folder.diagnostics.exists() else None
    samples = sample(MOST_TRIALS), sample(MOST_CURVES)
    attributes = current_attributes(study.attributes)
    return Run(folder.path, summary, attributes, trials, finished, *samples, diagnostics, study.get_distributions())


def _count_values(distribution: BaseDistribution) -> float:
    if isinstance(distribution, CategoricalDistribution):
        return len(distribution.choices)
    assert isinstance(distribution, IntDistribution | FloatDistribution)
    return round((distribution.high - distribution.low) / distribution.step) + 1 if distribution.step else math.inf


def evenly(items: Sequence[T], most: int) -> list[T]:
    """At most `most` of them, from the first to the last."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]

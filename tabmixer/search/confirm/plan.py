"""What is trained again after the trials, within its share of the search."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from tabmixer.config import Hyperparameters
from tabmixer.runs.trial_record import TrialRecord
from tabmixer.search.confirm.rerun import ConfirmJob, RefitJob, Rerun
from tabmixer.spec.settings import Settings
from tabmixer.training.streams import derived_seed

_RERUN_SEEDS = 2**32
"""Sets the seeds of training again apart from those of the search's folds."""
_OVERHEAD_PARAMETERS = 40_000
"""What a step costs beside its products, as a number of weights."""
_OVERHEAD_FOLDS = 0.5
"""What a pack costs beside its members."""
_SAFE_SHARE = 0.85
"""Costs are estimates."""
_MEMBERS, _FEWEST_MEMBERS, _MOST_MEMBERS = 20, 2, 6
"""Trained on all rows: about so many in all, divided among the chosen trials by their votes."""


@dataclass(frozen=True)
class Plan:
    """Costs are counted in work, not seconds, so that a search without a time budget repeats exactly."""

    settings: Settings
    finished: Sequence[TrialRecord]
    ranked_trials: Sequence[TrialRecord]
    """The trials that may win."""
    votes: Mapping[int, int]
    features: int

    def jobs(self, seconds: float = math.inf, longest: float = math.inf) -> list[Rerun]:
        """What fits the share, and `seconds` in all with no job over `longest`. The leader's first run always does."""
        share, folds = self.settings.confirm.share, self.settings.validation.folds
        work = math.inf if share == 1 else _SAFE_SHARE * share / (1 - share) * sum(map(self._work, self.finished))
        jobs: list[Rerun] = []

        def fits(job: Rerun) -> bool:
            return self._cost(job, self._work) <= work and self.seconds(job) <= min(seconds, longest)

        def take(job: Rerun) -> None:
            nonlocal work, seconds
            work, seconds = work - self._cost(job, self._work), seconds - self.seconds(job)
            jobs.append(job)

        leader = [self._confirming(self.ranked_trials[0], 0, count) for count in range(folds, 0, -1)]
        take(first := next(filter(fits, leader), leader[-1]))
        finalists = self.ranked_trials[: self.settings.confirm.finalists] if first.folds == folds else []
        rounds = [[self._confirming(t, seed, folds) for t in finalists] for seed in range(self.settings.confirm.seeds)]
        # Members on all rows improve the model itself, so they come before the other finalists.
        for job in [*self._refits(), *(job for jobs_of_a_seed in rounds for job in jobs_of_a_seed if job != first)]:
            if fits(job):
                take(job)
        return jobs

    def seconds(self, job: Rerun) -> float:
        return self._cost(job, lambda trial: trial.seconds)

    def _refits(self) -> Iterator[RefitJob]:
        for number, count in sorted(self.votes.items(), key=lambda pair: -pair[1]):
            members = min(_MOST_MEMBERS, max(_FEWEST_MEMBERS, round(_MEMBERS * count / sum(self.votes.values()))))
            yield RefitJob(*self._rerun(self._trials[number], self.settings.confirm.seeds), members)

    def _confirming(self, trial: TrialRecord, index: int, folds: int) -> ConfirmJob:
        return ConfirmJob(*self._rerun(trial, index), folds, self.settings.confirm.banks)

    def _rerun(self, trial: TrialRecord, index: int) -> tuple[int, Hyperparameters, float, int]:
        seed = derived_seed(self.settings.seed, _RERUN_SEEDS, trial.number, index)
        return trial.number, self.settings.space.hyperparameters(trial.params), trial.best_length, seed

    @cached_property
    def _trials(self) -> dict[int, TrialRecord]:
        return {trial.number: trial for trial in self.finished}

    def _cost(self, job: Rerun, of_trial: Callable[[TrialRecord], float]) -> float:
        trial, folds = self._trials[job.number], self.settings.validation.folds
        size = job.members * folds / (folds - 1) if isinstance(job, RefitJob) else getattr(job, "folds", folds)
        length = job.epochs / trial.length
        return of_trial(trial) * length * (size + _OVERHEAD_FOLDS) / (folds + _OVERHEAD_FOLDS)

    def _work(self, trial: TrialRecord) -> float:
        copies = self.settings.space.values(trial.params)["aug_width"]
        copies = self.features if copies == "features" else copies
        return trial.epoch_count * (copies * (trial.parameter_count or 0) + _OVERHEAD_PARAMETERS)

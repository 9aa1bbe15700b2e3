"""How a command's time budget is divided among trials, baselines, retraining and writing the results."""

import math
from dataclasses import dataclass

from tabmixer.spec.settings import ConfirmSettings
from tabmixer.workers.budget import TimeBudget

_RESULT_SECONDS = 3.5
_RESULT_SECONDS_PER_TEST_ROW = 3e-5
"""To stop Ray, score the test rows, explain the model and write the results."""
_MAX_RETRAINING_FRACTION = 0.5
_BASELINE_FRACTION_PER_SLOT = 0.25
_MAX_BASELINE_FRACTION = 0.7


@dataclass(frozen=True)
class TimeAllocation:
    """Without a budget, every duration is infinite."""

    budget: TimeBudget
    confirm: ConfirmSettings
    test_row_count: int

    @property
    def stop_grace_seconds(self) -> float:
        """How long a job may take to stop gracefully."""
        return max(5.0, self.budget.seconds / 15)

    def get_training_seconds(self) -> float:
        """From now until all jobs must have ended."""
        return self.budget.remaining_seconds - self._result_seconds

    def get_exploration_seconds(self, trial_seconds: float, slot_count: int) -> float:
        """From now until the trials must stop, if the best one takes `trial_seconds`."""
        run_count = self.confirm.finalists * self.confirm.seeds + self.confirm.ensemble
        retraining_seconds = trial_seconds * math.ceil(run_count / max(1, slot_count))
        return self.get_training_seconds() - min(self._max_retraining_seconds, retraining_seconds)

    def get_retraining_seconds(self) -> float:
        return min(self.get_training_seconds(), self._max_retraining_seconds)

    def get_baseline_seconds(self, slot_count: int) -> float:
        return self.budget.seconds * min(_BASELINE_FRACTION_PER_SLOT * max(1, slot_count), _MAX_BASELINE_FRACTION)

    def estimate_remaining_seconds(self, work_seconds: float) -> float:
        """Until the command ends."""
        return max(0, min(work_seconds + self._result_seconds, self.budget.remaining_seconds))

    @property
    def _max_retraining_seconds(self) -> float:
        return min(self.confirm.share, _MAX_RETRAINING_FRACTION) * (self.budget.seconds - self._result_seconds)

    @property
    def _result_seconds(self) -> float:
        return _RESULT_SECONDS + _RESULT_SECONDS_PER_TEST_ROW * self.test_row_count

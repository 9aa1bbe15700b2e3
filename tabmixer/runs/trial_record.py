"""A trial as the study records it, and the schema of its Optuna attributes."""

from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import Any, Self

from optuna.trial import FrozenTrial, TrialState

from tabmixer.metrics import METRICS
from tabmixer.runs.stop_reasons import StopReason

FINISHED = (TrialState.COMPLETE, TrialState.PRUNED)
"""The states that count toward the `trials` setting."""

_START_KEYS = {"origin": "origin", "retry_of": "retry_of"}
_END_KEYS = {"stop_reason": "ended", "detail": "detail", "worker": "worker"}
_RESULT_KEYS = {
    "best_epoch": "best_epoch",
    "epoch_count": "epochs",
    "fold_kl": "fold_kl",
    "curve": "curve",
    "parameter_count": "parameters",
    "seconds": "seconds",
}
_OPTIONAL_KEYS = {"partial_length": "length", "partial_best_length": "best_length", "rerun_count": "reruns"}
"""Each of the four maps a field of `TrialRecord` to its key in study.db, which must not change."""


class Origin(StrEnum):
    """Where a trial's configuration came from."""

    INHERITED = "inherited"
    PORTFOLIO = "portfolio"
    SAMPLED = "sampled"


@dataclass(frozen=True)
class TrialRecord:
    number: int
    params: dict[str, Any]
    state: TrialState = TrialState.RUNNING
    value: float | None = None
    """The cross-validated KL at `best_epoch`."""
    start_time: datetime | None = None
    end_time: datetime | None = None
    origin: Origin = Origin.SAMPLED
    """Format 2 did not record it."""
    retry_of: int | None = None
    stop_reason: StopReason | None = None
    detail: str = ""
    worker: str = ""
    """As "HOST: DEVICE, BACKEND"."""
    best_epoch: int | None = None
    epoch_count: int = 0
    """An epoch that was cut short counts as a whole one."""
    partial_length: float | None = None
    partial_best_length: float | None = None
    """These two are set only for a trial that was stopped within an epoch. See `length` and `best_length`."""
    fold_kl: list[float] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    curve: list[float] = field(default_factory=list)
    """The KL of each scored epoch, up to `epoch_count`."""
    parameter_count: int | None = None
    """Per member."""
    seconds: float = 0.0
    rerun_count: int = 0
    """How often a longer run has replaced a result that a time budget had cut short."""

    @classmethod
    def from_optuna(cls, trial: FrozenTrial) -> Self:
        stored = trial.user_attrs
        keys = _START_KEYS | _END_KEYS | _RESULT_KEYS | _OPTIONAL_KEYS
        values = {name: stored[key] for name, key in keys.items() if stored.get(key) is not None}
        values |= {name: enum(values[name]) for name, enum in _ENUM_FIELDS.items() if name in values}
        metrics = {name: stored[name] for name in METRICS if name in stored}
        times = trial.datetime_start, trial.datetime_complete
        return cls(trial.number, trial.params, trial.state, trial.value, *times, metrics=metrics, **values)

    def to_attributes(self) -> dict[str, Any]:
        """The Optuna user attributes of a trial in this state."""
        keys = {name: key for name, key in (_START_KEYS | _OPTIONAL_KEYS).items() if getattr(self, name) is not None}
        if not self.rerun_count:
            del keys["rerun_count"]
        keys |= _END_KEYS if self.stop_reason else {}
        keys |= _RESULT_KEYS if self.is_finished else {}
        return {key: getattr(self, name) for name, key in keys.items()} | self.metrics

    @property
    def is_finished(self) -> bool:
        return self.state in FINISHED

    @property
    def score(self) -> float:
        """`value` for ranking: a trial without one comes last."""
        return float("inf") if self.value is None else self.value

    @property
    def length(self) -> float:
        """The epochs that it trained for, with the fraction of one that was cut short."""
        return self.partial_length or self.epoch_count

    @property
    def best_length(self) -> float:
        return self.partial_best_length or self.best_epoch or 0

    @property
    def hardware(self) -> str:
        return self.worker.partition(": ")[2]

    @property
    def needs_rerun(self) -> bool:
        """Whether a time budget cut it short. `detail` says so if training it further has proved impossible."""
        return self.stop_reason is StopReason.TIME_BUDGET and not self.detail


_ENUM_FIELDS = {"origin": Origin, "stop_reason": StopReason}

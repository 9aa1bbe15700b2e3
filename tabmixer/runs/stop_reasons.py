"""Why a trial stopped. Workers import this, so it does not import Optuna."""

from enum import StrEnum


class StopReason(StrEnum):
    """The values are stored in study.db."""

    MAX_EPOCHS = "max_epochs"
    NO_IMPROVEMENT = "no_improvement"
    TIME_BUDGET = "time_budget"
    ASHA = "asha"
    DIVERGED = "diverged"
    OUT_OF_MEMORY = "out_of_memory"
    ERROR = "error"
    INTERRUPTED = "interrupted"


CONFIGURATION_FAILURES = (StopReason.DIVERGED, StopReason.OUT_OF_MEMORY)
"""The configuration's fault. Such a trial has no value."""

STOP_REASON_DESCRIPTIONS: dict[StopReason | None, str] = {
    StopReason.MAX_EPOCHS: "trained for all epochs",
    StopReason.NO_IMPROVEMENT: "stopped improving",
    StopReason.TIME_BUDGET: "cut short by the time budget",
    StopReason.ASHA: "pruned by ASHA at a rung",
    StopReason.DIVERGED: "diverged",
    StopReason.OUT_OF_MEMORY: "ran out of memory",
    StopReason.ERROR: "raised an error, hung or lost its worker",
    StopReason.INTERRUPTED: "interrupted",
    None: "has not ended",
}

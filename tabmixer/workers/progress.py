"""The interface through which running jobs report progress to the user."""

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class Status:
    activity: str
    done_count: int
    total_count: int
    best_kl: float | None = None
    remaining_seconds: float | None = None
    running_count: int = 0
    waiting_count: int = 0
    """Jobs that would be running if all requested workers had started."""
    background_activity: str = ""


class ProgressReporter(Protocol):
    def log_info(self, text: str) -> None: ...

    def log_debug(self, text: str) -> None:
        """A routine message, which a live display need not show."""

    def update_status(self, status: Status) -> None:
        """Called a few times a second."""

"""The time budget of one command."""

import math
from time import monotonic

from tabmixer.errors import RunError

_MIN_HEARTBEAT_SECONDS = 0.2
_MAX_HEARTBEAT_SECONDS = 10.0
_MIN_SMOOTHING_SECONDS = 10.0


class TimeBudget:
    def __init__(self, seconds: float | None) -> None:
        self.seconds = seconds or math.inf
        self._start_time = monotonic()

    @property
    def is_set(self) -> bool:
        return math.isfinite(self.seconds)

    @property
    def elapsed_seconds(self) -> float:
        return monotonic() - self._start_time

    @property
    def remaining_seconds(self) -> float:
        return self.seconds - self.elapsed_seconds

    def check_time_to_wait(self) -> None:
        if self.remaining_seconds <= 0:
            raise RunError("no worker became available within the time budget. Run the same command again to resume.")

    def get_heartbeat_seconds(self, trial_timeout: float) -> float:
        """Each report costs driver time, but a job can be stopped, and is known to be alive, only at a report."""
        return min(_MAX_HEARTBEAT_SECONDS, max(_MIN_HEARTBEAT_SECONDS, self.seconds / 150), trial_timeout / 4)


class EtaSmoother:
    """An exponential moving average of the estimated end time, so that no single job makes the display jump."""

    def __init__(self) -> None:
        self._end_time: float | None = None
        self._update_time = 0.0

    def update(self, remaining_seconds: float | None) -> float | None:
        """Returns the smoothed remaining seconds, or None until there has been an estimate."""
        now = monotonic()
        if remaining_seconds is not None:
            end_time = now + remaining_seconds if self._end_time is None else self._end_time
            # The time constant grows with the remaining time.
            weight = min(1, (now - self._update_time) / max(_MIN_SMOOTHING_SECONDS, (end_time - now) / 10))
            self._end_time = end_time + weight * (now + remaining_seconds - end_time)
            self._update_time = now
        return None if self._end_time is None else max(0, self._end_time - now)

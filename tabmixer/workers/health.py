"""The driver's record of which devices work. A failure can be the job's fault, so a device is retired on evidence."""

from dataclasses import dataclass
from time import monotonic

from tabmixer.workers.jobs import DeviceId, Failure, FailureType

MAX_DEVICE_FAULTS = 3
MAX_BUSY_FAILURES = 6
"""With the backoff between them, about half a minute."""
BASE_BACKOFF_SECONDS = 1.0
MAX_BACKOFF_SECONDS = 60.0


@dataclass(eq=False)
class DeviceHealth:
    device_id: DeviceId
    last_failure: Failure | None = None
    failure_count: int = 0
    """Consecutive failures, since the last job that finished here."""
    fault_count: int = 0
    """Those of the failures that no job can have caused, or whose job then finished on another device."""
    success_time: float = 0.0
    backoff_end_time: float = 0.0
    is_retired: bool = False
    is_reported: bool = False

    @property
    def is_available(self) -> bool:
        return not self.is_retired and monotonic() >= self.backoff_end_time

    @property
    def is_busy(self) -> bool:
        return bool(self.failure_count and self.last_failure and self.last_failure.type is FailureType.DEVICE_BUSY)

    @property
    def is_exhausted(self) -> bool:
        """Whether the command should not wait for this device if it has no other."""
        return self.is_retired or (self.is_busy and self.failure_count >= MAX_BUSY_FAILURES)

    def record_success(self) -> None:
        self.failure_count = self.fault_count = 0
        self.success_time = monotonic()

    def record_failure(self, failure: Failure, has_alternative: bool) -> None:
        """The device backs off if it is busy, or if jobs can run on another one meanwhile (`has_alternative`)."""
        if self.is_retired:
            return
        self.last_failure = failure
        self.failure_count += 1
        self.is_retired = failure.type is FailureType.DEVICE_UNUSABLE
        if has_alternative or self.is_busy:
            backoff_seconds = BASE_BACKOFF_SECONDS * 2 ** min(self.failure_count - 1, 32)
            self.backoff_end_time = monotonic() + min(backoff_seconds, MAX_BACKOFF_SECONDS)

    def record_fault(self, failure_time: float) -> None:
        """The failure at `failure_time` was the device's. It is ignored if a job has finished here since."""
        if failure_time >= self.success_time:
            self.fault_count += 1
            self.is_retired |= self.fault_count >= MAX_DEVICE_FAULTS

    def describe_problem(self) -> str:
        assert self.last_failure
        name = str(self.device_id)
        cause = self.last_failure.last_line.rstrip(".")
        if self.last_failure.type is FailureType.DEVICE_UNUSABLE:
            return f"{name} is unusable: {cause}."
        if self.is_retired:
            return f"{name} is unusable: it failed {self.failure_count} times in a row, last with: {cause}."
        return f"{name} is in use by another process: {cause}."

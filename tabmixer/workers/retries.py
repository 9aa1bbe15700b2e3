"""The retry policy, for the jobs of every source."""

from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from tabmixer.workers.health import DeviceHealth
from tabmixer.workers.jobs import Failure, FailureType, Job
from tabmixer.workers.sources import BackgroundSource, JobSource

MAX_ATTEMPTS = 3


@dataclass(eq=False)
class JobEntry:
    """A job in the queue, across its attempts."""

    job_id: int
    """Increases in submission order, which is also the order of retries."""
    job: Job
    source: JobSource[Any]
    failed_attempt_count: int = 0
    is_exclusive: bool = False
    """Whether it must have a worker to itself, so that its next failure can be attributed."""
    failed_devices: list[DeviceHealth] = field(default_factory=list)
    failure_time: float = 0.0
    suspected_faults: list[tuple[DeviceHealth, float]] = field(default_factory=list)
    """Each failure that was its device's fault if this job finishes on another device, with its time."""

    @property
    def is_background(self) -> bool:
        return isinstance(self.source, BackgroundSource)

    def record_failure(self, failure: Failure, device: DeviceHealth, was_alone: bool) -> bool:
        """Returns whether to retry. An attempt counts only if the job itself may have caused the failure."""
        self.failure_time = monotonic()
        is_repeat = device in self.failed_devices
        self.failed_devices.append(device)
        match failure.type:
            case FailureType.OUT_OF_MEMORY if self.is_exclusive:
                return False
            case FailureType.OUT_OF_MEMORY:
                self.is_exclusive = True
            case FailureType.WORKER_LOST if not was_alone:
                self.is_exclusive = True
            case FailureType.WORKER_LOST | FailureType.ERROR:
                self.failed_attempt_count += 1
            case FailureType.DEVICE_BUSY:
                # It returns to a busy device only if there is no other.
                self.failed_attempt_count += is_repeat
        return self.failed_attempt_count < MAX_ATTEMPTS

    def record_success(self, device: DeviceHealth) -> None:
        device.record_success()
        for other_device, failure_time in self.suspected_faults:
            other_device.record_fault(failure_time)

    def rank_device(self, device: DeviceHealth) -> int:
        """Lower is better for the next attempt, and 0 is a healthy device that this job has not failed on."""
        return 2 * (device in self.failed_devices) + (device.failure_count > 0)

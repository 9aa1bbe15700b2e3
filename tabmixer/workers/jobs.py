"""The job protocol: what runs on a worker, the commands sent to it, and the events that it sends back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol, TypeVar

from tabmixer.model.backend import Backend

Report = TypeVar("Report")
Reports = Generator[Report, bool | None, None]
"""A running job. Each `yield` sends a report to the driver, and evaluates to True if the decision is `STOP`."""


class Job(ABC):
    @abstractmethod
    def run(self, data: Any, is_heartbeat_due: Callable[[], bool]) -> Reports[Any]:
        """Does the work on a worker. It should yield a report whenever `is_heartbeat_due()` is true."""

    def estimate_memory_bytes(self, data: Any) -> int:
        """The device memory that the job holds while it is suspended at a `yield`, beside another job."""
        return 0


class JobData(Protocol):
    """The data that is sent once to each worker."""

    def to_device(self, backend: Backend) -> Any:
        """Returns the `data` of foreground jobs. Background jobs get this object itself."""


class JobDecision(Enum):
    """The driver's response to a report."""

    CONTINUE = auto()
    STOP = auto()
    """Stop gracefully, and send a final report."""
    FINISHED = auto()
    """The job is closed, and its memory is released."""


class FailureType(Enum):
    ERROR = auto()
    """The job raised an exception."""
    OUT_OF_MEMORY = auto()
    """An allocation failed on a device that no other process is using."""
    WORKER_LOST = auto()
    """The process died, timed out or can no longer use its device. The job or the device may be the cause."""
    DEVICE_BUSY = auto()
    """Another process holds the device's memory, or has exclusive access to it."""
    DEVICE_UNUSABLE = auto()
    """No backend works on the device."""


@dataclass(frozen=True)
class Failure:
    type: FailureType
    detail: str

    @property
    def last_line(self) -> str:
        """The exception's message, if `detail` is a traceback."""
        return self.detail.strip().rpartition("\n")[2]


@dataclass(frozen=True)
class DeviceId:
    """One GPU, or the CPUs of one node."""

    node_id: str
    hostname: str
    gpu_id: str | None
    """As in CUDA_VISIBLE_DEVICES."""

    def __str__(self) -> str:
        return f"the CPU of {self.hostname}" if self.gpu_id is None else f"GPU {self.gpu_id} of {self.hostname}"


@dataclass(frozen=True)
class CheckDevice:
    """Answered with `DeviceReady` or `DeviceFailed`."""


@dataclass(frozen=True)
class SubmitJob:
    job_id: int
    job: Job
    is_background: bool


@dataclass(frozen=True)
class DecideJob:
    job_id: int
    decision: JobDecision


Command = CheckDevice | SubmitJob | DecideJob


@dataclass(frozen=True)
class WorkerStarted:
    """A worker's first event. It has not touched the device yet."""

    device_id: DeviceId


@dataclass(frozen=True)
class DeviceReady:
    """Sent again whenever the description changes."""

    description: str
    """The host, the device and the backend."""
    is_fallback: bool = False
    """Whether a faster backend failed its self-test."""


@dataclass(frozen=True)
class DeviceFailed:
    """The process cannot run any job, including those that it holds."""

    failure: Failure


@dataclass(frozen=True)
class JobReported:
    """The job is suspended until its `DecideJob` arrives.

    Tensors in `report` are read-only views of Ray's object store, so a source must copy those that it keeps.
    """

    job_id: int
    report: Any


@dataclass(frozen=True)
class JobFailed:
    job_id: int
    failure: Failure


JobEvent = WorkerStarted | DeviceReady | DeviceFailed | JobReported | JobFailed

"""The driver's view of one worker, and the actions that the queue asks its scheduler to take."""

from dataclasses import dataclass, field
from enum import Enum, auto

from tabmixer.workers.health import DeviceHealth
from tabmixer.workers.jobs import Command
from tabmixer.workers.retries import JobEntry


class WorkerStage(Enum):
    REQUESTED = auto()
    """It has no process yet, and is only demand for the autoscaler."""
    STARTED = auto()
    """It holds its device, but has not touched it. On a retired device it stays so, to keep other workers off."""
    CHECKING = auto()
    READY = auto()
    FAILED = auto()
    """It takes no further job, and is replaced once its jobs have ended and its device's backoff is over."""


@dataclass(eq=False)
class WorkerState:
    worker_id: str
    uses_gpu: bool
    stage: WorkerStage = WorkerStage.REQUESTED
    device: DeviceHealth | None = None
    description: str = ""
    jobs: dict[int, JobEntry] = field(default_factory=dict)
    commands: list[Command] = field(default_factory=list)
    """Not yet sent."""
    is_stepping: bool = True
    """Whether the driver awaits events from it. Commands are sent, and jobs are bound, only between steps."""
    contact_time: float = 0.0
    """When its current step began, or its last one ended."""

    @property
    def is_available(self) -> bool:
        return self.stage is WorkerStage.READY and self.device is not None and self.device.is_available

    @property
    def is_failing(self) -> bool:
        return self.device is not None and self.device.failure_count > 0

    @property
    def is_suspended(self) -> bool:
        """Whether it occupies a device that takes no jobs at present."""
        return self.device is not None and (self.stage is WorkerStage.FAILED or not self.device.is_available)


@dataclass(frozen=True)
class StepWorker:
    """Deliver `commands`. If `awaits_events`, also start the worker's next step."""

    worker_id: str
    commands: list[Command]
    awaits_events: bool


@dataclass(frozen=True)
class StopWorker:
    worker_id: str
    force: bool
    """Kill the process, which is in the middle of a step."""


WorkerAction = StepWorker | StopWorker

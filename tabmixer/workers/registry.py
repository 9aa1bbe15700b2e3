"""The life cycle of the workers: how many to request, when to check, replace or release one, and what to tell."""

from collections.abc import Iterator, Mapping
from time import monotonic

from tabmixer.errors import RunError
from tabmixer.workers.health import DeviceHealth
from tabmixer.workers.jobs import CheckDevice, DeviceId, DeviceReady, Failure, FailureType, WorkerStarted
from tabmixer.workers.progress import ProgressReporter
from tabmixer.workers.resources import Resources
from tabmixer.workers.retries import MAX_ATTEMPTS, JobEntry
from tabmixer.workers.state import StepWorker, StopWorker, WorkerAction, WorkerStage, WorkerState

IDLE_TIMEOUT_SECONDS = 30.0
"""A surplus worker is kept this long, since the next phase may use it."""


class WorkerRegistry:
    def __init__(self, resources: Resources, reporter: ProgressReporter) -> None:
        self._resources = resources
        self._reporter = reporter
        self._workers: dict[str, WorkerState] = {}
        self._devices: dict[DeviceId, DeviceHealth] = {}
        self._reported_descriptions: set[str] = set()
        self._stop_actions: list[WorkerAction] = []
        self._startup_failure_count = 0

    def __iter__(self) -> Iterator[WorkerState]:
        return iter(self._workers.values())

    def get_started(self) -> list[WorkerState]:
        return [worker for worker in self if worker.device]

    def add(self, worker_id: str, uses_gpu: bool) -> WorkerState:
        self._workers[worker_id] = WorkerState(worker_id, uses_gpu)
        return self._workers[worker_id]

    def pop(self, worker_id: str) -> WorkerState | None:
        return self._workers.pop(worker_id, None)

    def stop(self, worker: WorkerState) -> None:
        del self._workers[worker.worker_id]
        self._stop_actions.append(StopWorker(worker.worker_id, force=worker.is_stepping and worker.device is not None))

    def stop_all(self) -> None:
        for worker in list(self):
            self.stop(worker)

    def end_step(self, worker_id: str) -> WorkerState | None:
        """None for a worker that has been stopped meanwhile."""
        if worker := self._workers.get(worker_id):
            worker.is_stepping = False
            worker.contact_time = monotonic()
        return worker

    def update(self, worker: WorkerState, event: WorkerStarted | DeviceReady) -> None:
        if isinstance(event, WorkerStarted):
            worker.device = self._devices.setdefault(event.device_id, DeviceHealth(event.device_id))
            worker.stage = WorkerStage.STARTED
            self._startup_failure_count = 0
            return
        worker.description = event.description
        if worker.stage is WorkerStage.CHECKING:
            worker.stage = WorkerStage.READY
        is_relevant = event.is_fallback or (self._resources.is_cluster and self._is_foreground(worker))
        if is_relevant and event.description not in self._reported_descriptions:
            self._reported_descriptions.add(event.description)
            self._reporter.log_info(f"Training on {event.description}")

    def take_actions(self) -> list[WorkerAction]:
        actions = self._stop_actions
        self._stop_actions = []
        for worker in self:
            if worker.stage is WorkerStage.STARTED and not worker.is_suspended:
                worker.stage = WorkerStage.CHECKING
                worker.commands.append(CheckDevice())
            awaits_events = bool(worker.jobs) or worker.stage is WorkerStage.CHECKING
            if not worker.is_stepping and (worker.commands or awaits_events):
                actions.append(StepWorker(worker.worker_id, worker.commands, awaits_events))
                worker.commands = []
                worker.is_stepping = awaits_events
                worker.contact_time = monotonic()
        return actions

    def has_room(self, worker: WorkerState) -> bool:
        if any(entry.is_exclusive for entry in worker.jobs.values()):
            return False
        if not self._is_foreground(worker):
            return not worker.jobs
        running_count = sum(len(peer.jobs) for peer in self if self._is_foreground(peer))
        return len(worker.jobs) < self._resources.capacity and running_count < self._resources.get_max_slot_count()

    def get_deficit(self, uses_gpu: bool, job_count: int) -> int:
        """How many more workers of that type `job_count` outstanding jobs can use. It is negative for a surplus."""
        workers = [worker for worker in self if worker.uses_gpu == uses_gpu]
        # A suspended worker needs a substitute, and so does a device that a retry should avoid.
        failing_devices = {worker.device for worker in workers if worker.is_failing and not worker.is_suspended}
        substitute_count = sum(worker.is_suspended for worker in workers) + len(failing_devices)
        if uses_gpu != self._resources.uses_gpu:
            return min(job_count, 1) + substitute_count - len(workers)
        target_count = min(job_count, self._resources.get_max_slot_count()) + substitute_count
        return min(target_count, self._resources.get_max_worker_count()) - len(workers)

    def count_requested_slots(self) -> int:
        requested_count = sum(worker.device is None and self._is_foreground(worker) for worker in self)
        return requested_count * self._resources.capacity

    def maintain(self, demand: Mapping[bool, int]) -> None:
        """Stops failed and surplus workers. `demand` has the number of outstanding jobs, by `uses_gpu`."""
        for worker in reversed(list(self)):
            if worker.jobs or (worker.device and not worker.device.is_available):
                continue
            is_expendable = worker.device is None or monotonic() - worker.contact_time > IDLE_TIMEOUT_SECONDS
            if worker.stage is WorkerStage.FAILED or (
                is_expendable and self.get_deficit(worker.uses_gpu, demand[worker.uses_gpu]) < 0
            ):
                self.stop(worker)

    def record_success(self, worker: WorkerState, entry: JobEntry) -> None:
        assert worker.device
        entry.record_success(worker.device)
        for device in entry.failed_devices:
            self._report_problem(device)

    def record_failure(self, worker: WorkerState, entries: list[JobEntry], failure: Failure) -> None:
        """One failure of `worker`, which ended the attempts of `entries`."""
        if (device := worker.device) is None:
            self._record_startup_failure(failure)
            return
        if failure.type is FailureType.OUT_OF_MEMORY:
            return
        device.record_failure(failure, self._has_alternative(worker))
        if failure.type is FailureType.DEVICE_BUSY:
            # CUDA does not promise that a process recovers from a failed initialization.
            worker.stage = WorkerStage.FAILED
        elif entries:
            entries[0].suspected_faults.append((device, monotonic()))
        else:
            device.record_fault(monotonic())
        self._report_problem(device)

    def has_usable_device(self) -> bool:
        """Whether Ray has a device that is not known to be busy or retired."""
        return self._resources.get_available_worker_count() > len(self._get_blocked_workers())

    def check_devices_remain(self) -> None:
        """Raises once every device that the cluster has or can launch is retired, or has stayed busy."""
        devices = [
            worker.device for worker in self._get_blocked_workers() if worker.device and worker.device.is_exhausted
        ]
        if len(devices) >= self._resources.get_max_worker_count():
            problems = [device.describe_problem() for device in dict.fromkeys(devices)]
            advice = "Choose other GPUs with CUDA_VISIBLE_DEVICES, or pass --device cpu. " * self._resources.uses_gpu
            raise RunError("\n".join(["no usable device is left:", *problems, f"{advice}The same command resumes."]))

    def _get_blocked_workers(self) -> list[WorkerState]:
        """Those without a job, on a busy or retired device."""
        idle_workers = (worker for worker in self if self._is_foreground(worker) and not worker.jobs)
        return [
            worker for worker in idle_workers if worker.device and (worker.device.is_retired or worker.device.is_busy)
        ]

    def _is_foreground(self, worker: WorkerState) -> bool:
        """Among GPU workers, the CPU workers run only background jobs."""
        return worker.uses_gpu == self._resources.uses_gpu

    def _has_alternative(self, worker: WorkerState) -> bool:
        """Whether a device other than the worker's may be healthy. A new CPU worker usually starts on the same node."""
        peers = [peer for peer in self.get_started() if peer.uses_gpu == worker.uses_gpu]
        peers = [peer for peer in peers if peer.device is not worker.device]
        has_unused_gpu = worker.uses_gpu and len(peers) + 1 < self._resources.get_max_worker_count()
        return has_unused_gpu or not all(peer.is_failing for peer in peers)

    def _record_startup_failure(self, failure: Failure) -> None:
        self._startup_failure_count += 1
        if self._startup_failure_count == MAX_ATTEMPTS:
            self._reporter.log_info(f"Workers are failing to start: {failure.last_line}")
        has_worker = any(self._is_foreground(worker) and not worker.is_suspended for worker in self.get_started())
        if self._startup_failure_count >= MAX_ATTEMPTS * self._resources.get_max_worker_count() and not has_worker:
            raise RunError(f"no worker could be started. The last error was:\n{failure.detail}")

    def _report_problem(self, device: DeviceHealth) -> None:
        if (device.is_retired or device.is_busy) and not device.is_reported:
            device.is_reported = True
            outcome = "It gets no more jobs." if device.is_retired else "It is tried again at intervals."
            self._reporter.log_info(f"Warning: {device.describe_problem()} {outcome}")

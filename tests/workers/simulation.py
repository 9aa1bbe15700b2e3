"""The real queue and executors in one process, with a simulated clock and simulated GPUs in place of Ray."""

from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace

import torch

from tabmixer.model.backend import CPU
from tabmixer.workers import health, queue, registry, retries
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.device import Device, WorkerSettings
from tabmixer.workers.executor import Executor
from tabmixer.workers.jobs import DeviceId, Job, JobDecision, WorkerStarted
from tabmixer.workers.progress import Status
from tabmixer.workers.queue import JobQueue
from tabmixer.workers.resources import Resources
from tabmixer.workers.sources import BackgroundSource, Phase
from tabmixer.workers.state import StopWorker
from tests.search.driving import RecordingReporter

SETTINGS = WorkerSettings(8, torch.get_num_threads(), None, heartbeat_seconds=10)
TICK_SECONDS = 0.25
MAX_TICKS = 20_000
TIMEOUT_SECONDS = 20


class ProcessDeath(BaseException):
    pass


class Hang(BaseException):
    pass


@dataclass
class SimulatedGpu:
    """The errors are raised when a process opens it, and when a job runs on it."""

    open_error: BaseException | None = None
    job_error: BaseException | None = None
    foreign_memory_fraction: float = 0.0
    join_time: float = 0.0
    recovery_time: float = float("inf")


class SimulatedDevice(Device):
    def __init__(self, gpu_id, gpu, get_time=lambda: 0):
        super().__init__(DeviceId("node", "host", gpu_id), SETTINGS)
        self._gpu = gpu
        self._get_time = get_time

    @property
    def gpu(self):
        return self._gpu if self._get_time() < self._gpu.recovery_time else SimulatedGpu()

    def open(self):
        if self.gpu.open_error:
            raise self.gpu.open_error
        return CPU

    def get_foreign_memory_fraction(self):
        return self.gpu.foreign_memory_fraction

    def to_device(self, backend):
        """It is also the jobs' data."""
        return self


@dataclass(frozen=True)
class CountingJob(Job):
    name: object
    step_count: int = 2
    error: BaseException | None = None
    memory_bytes: int = 0

    def estimate_memory_bytes(self, device):
        return self.memory_bytes

    def run(self, device, is_heartbeat_due):
        for _ in range(self.step_count):
            if error := self.error or device.gpu.job_error:
                raise error
            if (yield None):
                break
        yield device.id.gpu_id or "cpu"


@dataclass(eq=False)
class ListSource(Phase):
    pending: list
    started: list = field(default_factory=list)
    results: dict = field(default_factory=dict)
    """Where each job finished, by name."""
    retried: list = field(default_factory=list)
    failures: dict = field(default_factory=dict)

    @property
    def pending_job_count(self):
        return len(self.pending)

    def get_next_job(self):
        if not self.pending:
            return None
        self.started.append(self.pending[0].name)
        return self.pending.pop(0)

    def on_report(self, job, report, worker_description):
        if report is None:
            return JobDecision.CONTINUE
        assert job.name not in self.results
        self.results[job.name] = report
        return JobDecision.FINISHED

    def on_retry_scheduled(self, job, failure, worker_description):
        self.retried.append(job.name)

    def on_failure(self, job, failure, worker_description):
        self.failures[job.name] = failure

    def get_status(self):
        return Status("jobs", len(self.results), 0)


class BackgroundListSource(ListSource, BackgroundSource):
    def describe_activity(self):
        return ""


def create_source(job_count, source_type=ListSource, **options):
    return source_type([CountingJob(index, **options) for index in range(job_count)])


class Simulation:
    """With no `gpus`, there are `cpu_count` CPU workers."""

    def __init__(self, monkeypatch, phases, gpus=(), background=None, cpu_count=2, budget=None, **options):
        self.time = 1.0
        for module in health, queue, registry, retries:
            monkeypatch.setattr(module, "monotonic", lambda: self.time)
        self.gpus = {str(index): gpu for index, gpu in enumerate(gpus)}
        self.cpu_count = cpu_count
        self.reporter = RecordingReporter()
        self.workers = {}
        self.max_running_count = 0
        self._requests = {}
        self._worker_ids = map(str, count())
        resources = Resources(bool(gpus), lambda: len(gpus) or cpu_count, **{"capacity": 2 if gpus else 1} | options)
        budget = budget or TimeBudget(None)
        self.queue = JobQueue(iter(phases), background, resources, TIMEOUT_SECONDS, budget, self.reporter)

    def run(self):
        for _ in range(MAX_TICKS):
            self.tick()
            if self.queue.is_finished:
                self._poll()
                assert not self.workers
                assert not self._requests
                return self
        raise AssertionError("the queue never finished")

    def tick(self):
        self.time += TICK_SECONDS
        while worker := self.queue.request_worker(next(self._worker_ids)):
            self._requests[worker.worker_id] = worker.uses_gpu
        self._start_workers()
        self._poll()
        self.max_running_count = max(self.max_running_count, self.reporter.status.running_count)
        for worker_id, worker in list(self.workers.items()):
            if worker.is_stepping and worker_id in self.workers:
                self._step(worker_id, worker)
                self._poll()

    def _start_workers(self):
        for worker_id, uses_gpu in list(self._requests.items()):
            occupied = [worker.gpu_id for worker in self.workers.values()]
            free_gpus = [name for name, gpu in self.gpus.items() if name not in occupied and gpu.join_time <= self.time]
            if free_gpus if uses_gpu else occupied.count(None) < self.cpu_count:
                gpu_id = free_gpus[0] if uses_gpu else None
                device = SimulatedDevice(gpu_id, self.gpus.get(gpu_id, SimulatedGpu()), lambda: self.time)
                executor = Executor(device, device)
                self.workers[worker_id] = SimpleNamespace(gpu_id=gpu_id, executor=executor, is_stepping=False)
                del self._requests[worker_id]
                self.queue.on_events(worker_id, [WorkerStarted(device.id)])

    def _step(self, worker_id, worker):
        worker.is_stepping = False
        try:
            events = worker.executor.advance()
        except Hang:
            return
        except ProcessDeath:
            del self.workers[worker_id]
            self.queue.on_worker_lost(worker_id, "the actor died")
        else:
            assert events, "a real worker's step would block for ever"
            self.queue.on_events(worker_id, events)

    def _poll(self):
        for action in self.queue.poll():
            if isinstance(action, StopWorker):
                self._requests.pop(action.worker_id, None)
                self.workers.pop(action.worker_id, None)
            else:
                worker = self.workers[action.worker_id]
                worker.executor.apply(action.commands)
                worker.is_stepping = action.awaits_events

"""The one job queue: binds jobs to workers that have room, retries them, and enforces timeouts. It knows no Ray."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from time import monotonic
from typing import Any

from tabmixer.workers.budget import EtaSmoother, TimeBudget
from tabmixer.workers.jobs import (
    DecideJob,
    DeviceFailed,
    Failure,
    FailureType,
    JobDecision,
    JobEvent,
    JobFailed,
    JobReported,
    SubmitJob,
)
from tabmixer.workers.progress import ProgressReporter
from tabmixer.workers.registry import WorkerRegistry
from tabmixer.workers.resources import Resources
from tabmixer.workers.retries import JobEntry
from tabmixer.workers.sources import BackgroundSource, JobSource, Phase
from tabmixer.workers.state import WorkerAction, WorkerStage, WorkerState

POLL_INTERVAL_SECONDS = 0.2
MIN_BACKGROUND_TIMEOUT_SECONDS = 1800.0
RETRY_WAIT_SECONDS = 30.0
"""How long a retry waits for a worker that is still starting, before it runs on a device that has been failing."""


class JobQueue:
    """Runs the phases one after another, and the background jobs beside them."""

    def __init__(
        self,
        phases: Iterator[Phase[Any]],
        background: BackgroundSource[Any] | None,
        resources: Resources,
        trial_timeout: float,
        budget: TimeBudget,
        reporter: ProgressReporter,
    ) -> None:
        self._phases = phases
        self._phase: Phase[Any] | None = next(phases)
        self._background = background
        self._resources = resources
        self._trial_timeout = trial_timeout
        self._budget = budget
        self._reporter = reporter
        self._workers = WorkerRegistry(resources, reporter)
        self._retries: list[JobEntry] = []
        self._job_ids = count()
        self._has_started_phase_job = False
        self._eta = EtaSmoother()
        self._poll_time = 0.0
        self._advance_phase()

    @property
    def is_finished(self) -> bool:
        return self._phase is None and not self._count_jobs(self._background)

    def request_worker(self, worker_id: str) -> WorkerState | None:
        """Registers a worker under `worker_id` if the outstanding jobs can use another one."""
        for uses_gpu, job_count in self._get_demand().items():
            if self._workers.get_deficit(uses_gpu, job_count) > 0:
                return self._workers.add(worker_id, uses_gpu)
        return None

    def on_events(self, worker_id: str, events: list[JobEvent]) -> None:
        """The result of a worker's step."""
        if (worker := self._workers.end_step(worker_id)) is None:
            return
        for event in events:
            match event:
                case JobReported(job_id, report):
                    self._on_report(worker, worker.jobs[job_id], report)
                case JobFailed(job_id, failure):
                    self._fail_jobs(worker, [worker.jobs[job_id]], failure)
                case DeviceFailed(failure):
                    worker.stage = WorkerStage.FAILED
                    self._fail_jobs(worker, list(worker.jobs.values()), failure)
                    # Any further event is from a job that was submitted before the failure was known.
                    return
                case _:
                    self._workers.update(worker, event)

    def on_worker_lost(self, worker_id: str, detail: str) -> None:
        if worker := self._workers.pop(worker_id):
            self._fail_jobs(worker, list(worker.jobs.values()), Failure(FailureType.WORKER_LOST, detail))

    def poll(self) -> list[WorkerAction]:
        """Called after every batch of events, and at least a few times a second."""
        if is_poll_due := monotonic() - self._poll_time >= POLL_INTERVAL_SECONDS:
            self._poll_time = monotonic()
            self._check_timeouts()
            self._cancel_late_jobs()
        self._advance_phase()
        self._assign_jobs()
        for source in filter(None, (self._phase, self._background)):
            source.flush()
        if self.is_finished:
            self._workers.stop_all()
        elif is_poll_due:
            self._workers.maintain(self._get_demand())
            self._check_workers()
            self._update_status()
        return self._workers.take_actions()

    def _on_report(self, worker: WorkerState, entry: JobEntry, report: Any) -> None:
        decision = entry.source.on_report(entry.job, report, worker.description)
        worker.commands.append(DecideJob(entry.job_id, decision))
        if decision is JobDecision.FINISHED:
            del worker.jobs[entry.job_id]
            self._workers.record_success(worker, entry)

    def _fail_jobs(self, worker: WorkerState, entries: list[JobEntry], failure: Failure) -> None:
        was_alone = len(worker.jobs) == 1
        self._workers.record_failure(worker, entries, failure)
        for entry in entries:
            assert worker.device
            del worker.jobs[entry.job_id]
            if entry.record_failure(failure, worker.device, was_alone):
                self._schedule_retry(entry, failure, worker)
            else:
                entry.source.on_failure(entry.job, failure, worker.description)

    def _schedule_retry(self, entry: JobEntry, failure: Failure, worker: WorkerState) -> None:
        entry.source.on_retry_scheduled(entry.job, failure, worker.description)
        self._retries = sorted([*self._retries, entry], key=lambda retry: retry.job_id)

    def _check_timeouts(self) -> None:
        for worker in self._workers.get_started():
            has_background_job = any(entry.is_background for entry in worker.jobs.values())
            timeout = max(self._trial_timeout, MIN_BACKGROUND_TIMEOUT_SECONDS * has_background_job)
            if worker.is_stepping and monotonic() - worker.contact_time > timeout:
                self._workers.stop(worker)
                failure = Failure(FailureType.WORKER_LOST, f"no heartbeat for {timeout:g} s (see --trial-timeout)")
                self._fail_jobs(worker, list(worker.jobs.values()), failure)

    def _cancel_late_jobs(self) -> None:
        for worker in self._workers.get_started():
            late_entries = [entry for entry in worker.jobs.values() if entry.source.should_cancel(entry.job, True)]
            if late_entries:
                # A job cannot be interrupted between its reports.
                self._workers.stop(worker)
                for entry in worker.jobs.values():
                    if entry in late_entries:
                        entry.source.on_cancel(entry.job, True)
                    else:
                        failure = Failure(FailureType.WORKER_LOST, "another job on its worker was cancelled")
                        self._schedule_retry(entry, failure, worker)
        for entry in [entry for entry in self._retries if entry.source.should_cancel(entry.job, False)]:
            self._retries.remove(entry)
            entry.source.on_cancel(entry.job, False)

    def _advance_phase(self) -> None:
        while self._phase and not self._count_jobs(self._phase):
            self._phase.flush()
            self._phase = next(self._phases, None)

    def _assign_jobs(self) -> None:
        """Gives one job at a time to the least loaded worker, so that every device has one before any has two."""
        candidates = [worker for worker in self._workers if not worker.is_stepping and worker.is_available]
        while candidates:
            worker = min(candidates, key=lambda candidate: len(candidate.jobs))
            if self._workers.has_room(worker) and (entry := self._take_job(worker)):
                worker.jobs[entry.job_id] = entry
                worker.commands.append(SubmitJob(entry.job_id, entry.job, entry.is_background))
            else:
                candidates.remove(worker)

    def _take_job(self, worker: WorkerState) -> JobEntry | None:
        sources = self._get_sources(worker.uses_gpu)
        for entry in self._retries:
            if entry.source in sources and self._suits_retry(worker, entry):
                if entry.is_exclusive and worker.jobs:
                    return None
                if not entry.source.should_cancel(entry.job, False):
                    self._retries.remove(entry)
                    entry.job = entry.source.prepare_retry(entry.job)
                    return entry
        for source in sources:
            if (job := source.get_next_job()) is not None:
                self._has_started_phase_job |= source is self._phase
                return JobEntry(next(self._job_ids), job, source)
        return None

    def _suits_retry(self, worker: WorkerState, entry: JobEntry) -> bool:
        """Whether no other worker, busy or not, has a better device for it."""
        assert worker.device
        if not (rank := entry.rank_device(worker.device)):
            return True
        peers = [peer for peer in self._workers if peer.uses_gpu == worker.uses_gpu]
        is_peer_starting = any(peer.device is None or peer.stage is WorkerStage.CHECKING for peer in peers)
        is_peer_starting |= self._workers.get_deficit(worker.uses_gpu, job_count=1) > 0
        if is_peer_starting and monotonic() - entry.failure_time < RETRY_WAIT_SECONDS:
            return False
        return not any(peer.device and peer.is_available and entry.rank_device(peer.device) < rank for peer in peers)

    def _get_sources(self, uses_gpu: bool) -> list[JobSource[Any]]:
        """In order of priority. The first job of all is a phase's, so that no background job delays a model."""
        sources: list[JobSource[Any] | None] = [self._background, self._phase]
        if self._resources.uses_gpu:
            sources = [self._phase if uses_gpu else self._background]
        elif not self._has_started_phase_job:
            sources.reverse()
        return [source for source in sources if source]

    def _get_demand(self) -> dict[bool, int]:
        """The number of outstanding jobs, by whether they run on a GPU."""
        return {
            uses_gpu: sum(map(self._count_jobs, self._get_sources(uses_gpu)))
            for uses_gpu in dict.fromkeys([self._resources.uses_gpu, False])
        }

    def _count_jobs(self, source: JobSource[Any] | None) -> int:
        """Pending, running or waiting for a retry."""
        if source is None:
            return 0
        entries = (*self._retries, *(entry for worker in self._workers for entry in worker.jobs.values()))
        return source.pending_job_count + sum(entry.source is source for entry in entries)

    def _check_workers(self) -> None:
        if self._phase:
            self._workers.check_devices_remain()
            if self._phase.is_required and not self._workers.has_usable_device():
                self._budget.check_time_to_wait()

    def _update_status(self) -> None:
        if self._phase is None:
            return
        status = self._phase.get_status()
        running_count = sum(not entry.is_background for worker in self._workers for entry in worker.jobs.values())
        status = replace(
            status,
            remaining_seconds=self._eta.update(status.remaining_seconds),
            running_count=running_count,
            waiting_count=min(self._count_jobs(self._phase) - running_count, self._workers.count_requested_slots()),
            background_activity=self._background.describe_activity() if self._background else "",
        )
        self._reporter.update_status(status)

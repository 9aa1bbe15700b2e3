"""Runs the jobs of one device. It knows nothing of Ray or Optuna."""

from collections import deque
from collections.abc import Iterable
from functools import cached_property
from time import monotonic
from typing import Any

import torch

from tabmixer.model.backend_choice import use_backend
from tabmixer.model.memory import get_budget_bytes
from tabmixer.workers.device import Device
from tabmixer.workers.jobs import (
    CheckDevice,
    Command,
    DecideJob,
    DeviceFailed,
    DeviceReady,
    FailureType,
    JobData,
    JobDecision,
    JobEvent,
    JobFailed,
    JobReported,
    Reports,
    SubmitJob,
)

MAX_ADMITTED_JOBS = 16
"""Each live CUDA graph needs its own stream, and torch has a pool of 32."""
_FATAL_FAILURES = FailureType.WORKER_LOST, FailureType.DEVICE_UNUSABLE


class Executor:
    """Admitted jobs take turns, each up to its next report. A job that waits for a decision blocks no other."""

    def __init__(self, device: Device, data: JobData) -> None:
        self._device = device
        self._host_data = data
        self._waiting: deque[SubmitJob] = deque()
        self._admitted: dict[int, SubmitJob] = {}
        self._generators: dict[int, Reports[Any]] = {}
        self._runnable: deque[DecideJob] = deque()
        self._is_check_requested = False
        self._description: DeviceReady | None = None
        self._heartbeat_time = 0.0

    def apply(self, commands: Iterable[Command]) -> None:
        for command in commands:
            match command:
                case CheckDevice():
                    self._is_check_requested = True
                case SubmitJob():
                    self._waiting.append(command)
                case DecideJob(job_id, JobDecision.FINISHED):
                    self._close_job(job_id)
                case DecideJob(job_id) if job_id in self._admitted:
                    self._runnable.append(command)

    def advance(self) -> list[JobEvent]:
        """Runs the next runnable job to its next report. Returns no event if every job waits for a command."""
        if self._is_check_requested:
            self._is_check_requested = False
            failure = self._device.check()
            return [DeviceFailed(failure)] if failure else self._get_description_events()
        # One at a time: the first job transfers the data to the device, where an error can be attributed to it.
        if self._waiting and self._can_admit(self._waiting[0]):
            submission = self._waiting.popleft()
            self._admitted[submission.job_id] = submission
            self._runnable.append(DecideJob(submission.job_id, JobDecision.CONTINUE))
        if not self._runnable:
            return []
        turn = self._runnable.popleft()
        try:
            event: JobEvent = JobReported(turn.job_id, self._resume_job(turn))
        except Exception as error:
            failure = self._device.classify_error(error)
            event = DeviceFailed(failure) if failure.type in _FATAL_FAILURES else JobFailed(turn.job_id, failure)
        if isinstance(event, DeviceFailed):
            self._waiting.clear()
            self._runnable.clear()
            self._admitted.clear()
            return [event]
        if isinstance(event, JobFailed):
            # Outside the handler, whose traceback still references the job's tensors.
            self._close_job(turn.job_id)
        return [*self._get_description_events(), event]

    @cached_property
    def _device_data(self) -> Any:
        return self._host_data.to_device(self._device.backend)

    def _can_admit(self, submission: SubmitJob) -> bool:
        """A job that does not fit beside the admitted ones waits until they have finished."""
        if not self._admitted:
            return True
        jobs = [admitted.job for admitted in (*self._admitted.values(), submission)]
        required_bytes = sum(job.estimate_memory_bytes(self._device_data) for job in jobs)
        return len(jobs) <= MAX_ADMITTED_JOBS and required_bytes <= get_budget_bytes(self._device.backend)

    def _resume_job(self, turn: DecideJob) -> Any:
        self._heartbeat_time = monotonic() + self._device.settings.heartbeat_seconds
        if turn.job_id not in self._generators:
            submission = self._admitted[turn.job_id]
            data = self._host_data if submission.is_background else self._device_data
            self._generators[turn.job_id] = submission.job.run(data, lambda: monotonic() > self._heartbeat_time)
        with use_backend(self._device.settings.backend_name):
            return self._generators[turn.job_id].send(turn.decision is JobDecision.STOP or None)

    def _close_job(self, job_id: int) -> None:
        """Dropping the generator frees the job's weights and its CUDA graph."""
        self._admitted.pop(job_id, None)
        self._generators.pop(job_id, None)
        torch.cuda.empty_cache()

    def _get_description_events(self) -> list[JobEvent]:
        previous = self._description
        self._description = self._device.describe()
        return [] if self._description == previous else [self._description]

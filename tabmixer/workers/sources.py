"""The driver's side of a job: where jobs come from, and what receives their reports."""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from tabmixer.workers.jobs import Failure, Job, JobDecision
from tabmixer.workers.progress import Status

JobType = TypeVar("JobType", bound=Job)


class JobSource(ABC, Generic[JobType]):
    """It is exhausted when `pending_job_count` is 0 and none of its jobs is running or waiting for a retry."""

    @property
    @abstractmethod
    def pending_job_count(self) -> int:
        """An upper bound on the jobs that `get_next_job` has yet to return. It sets the number of workers."""

    @abstractmethod
    def get_next_job(self) -> JobType | None:
        """Called only when a worker has room, so the job starts at once."""

    @abstractmethod
    def on_report(self, job: JobType, report: Any, worker_description: str) -> JobDecision: ...

    @abstractmethod
    def on_failure(self, job: JobType, failure: Failure, worker_description: str) -> None:
        """The job's last attempt failed."""

    def on_retry_scheduled(self, job: JobType, failure: Failure, worker_description: str) -> None:
        """An attempt failed, and `prepare_retry` or `on_cancel` will follow."""

    def prepare_retry(self, job: JobType) -> JobType:
        """Returns the job to run as the next attempt, which starts at once."""
        return job

    def should_cancel(self, job: JobType, is_running: bool) -> bool:
        """Polled a few times a second for each job that is running or waiting for a retry."""
        return False

    def on_cancel(self, job: JobType, is_running: bool) -> None:
        """`should_cancel` was true. No further report arrives."""

    def flush(self) -> None:
        """Called after each batch of events, before any resulting command is sent."""


class Phase(JobSource[JobType]):
    """A source of foreground jobs. The next phase starts when this one is exhausted."""

    @property
    def is_required(self) -> bool:
        """Whether the command has no result unless one of these jobs runs, so that having no worker is an error."""
        return False

    @abstractmethod
    def get_status(self) -> Status: ...


class BackgroundSource(JobSource[JobType]):
    """A source whose jobs run beside the phases. They use a core, never a GPU, and need not send heartbeats."""

    @abstractmethod
    def describe_activity(self) -> str:
        """Empty if no job is running."""

"""An evaluation's folds and timings, as jobs for the workers that also run searches."""

import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from tabmixer.errors import InputError, RunError
from tabmixer.evaluation.inference import inference_times
from tabmixer.evaluation.methods import Method
from tabmixer.evaluation.protocol import Cell, Protocol
from tabmixer.model.backend import Backend
from tabmixer.model.cuda_errors import UnusableGpu
from tabmixer.training.final import Recipe
from tabmixer.training.fit import Training
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.heartbeats import create_counter_probe, create_cpu_probe, run_with_heartbeats
from tabmixer.workers.jobs import Failure, Job, JobDecision, Reports
from tabmixer.workers.progress import Status
from tabmixer.workers.sources import Phase


@dataclass(frozen=True)
class AllRows:
    """What each worker is sent."""

    protocol: Protocol

    def to_device(self, backend: Backend) -> tuple[Protocol, Backend]:
        return self.protocol, backend


@dataclass(frozen=True)
class FoldJob(Job):
    """Scores `method` on a fold, or without one times its predictions."""

    method: Method
    cell: Cell | None = None

    def run(self, data: tuple[Protocol, Backend], is_heartbeat_due: Callable[[], bool]) -> Reports[Any]:
        """Yields None as a heartbeat, then the result or a string that says why the method cannot work on this data."""
        # Not CPU time for training, since a thread that waits for a hung GPU spins. A baseline has no steps to count.
        is_training = self.cell is not None and isinstance(self.method.how, Recipe)
        probe = create_counter_probe(lambda: Training.total_step_count) if is_training else create_cpu_probe()
        yield from run_with_heartbeats(partial(self._compute_result, *data), probe, is_heartbeat_due)

    def estimate_memory_bytes(self, data: Any) -> int:
        """It needs the device to itself, because it keeps running while it is suspended."""
        return sys.maxsize

    def _compute_result(self, protocol: Protocol, backend: Backend) -> Any:
        try:
            if self.cell:
                return protocol.score(self.cell, backend)
            return inference_times(self.method.recipe, protocol, backend)
        except UnusableGpu:
            raise  # The device is at fault, not the method.
        except (RunError, InputError, MemoryError) as error:
            return str(error)


class FoldJobs(Phase[FoldJob]):
    """A method that fails is recorded in `problems`, by its title, and its remaining jobs are skipped."""

    def __init__(
        self,
        activity: str,
        jobs: Sequence[FoldJob],
        save_result: Callable[[FoldJob, Any], None],
        problems: dict[str, str],
        budget: TimeBudget,
    ) -> None:
        self._activity = activity
        self._pending = deque(job for job in jobs if job.method.title not in problems)
        self._save_result = save_result
        self._problems = problems
        self._budget = budget
        self._start_seconds = budget.elapsed_seconds
        self._started_count = 0
        self._done_count = 0

    @property
    def pending_job_count(self) -> int:
        return len(self._pending)

    def get_next_job(self) -> FoldJob | None:
        if not self._pending:
            return None
        self._started_count += 1
        return self._pending.popleft()

    def on_report(self, job: FoldJob, report: Any, worker_description: str) -> JobDecision:
        if report is None:
            return JobDecision.CONTINUE
        self._done_count += 1
        if isinstance(report, str):
            self._problems[job.method.title] = report
            self._pending = deque(pending for pending in self._pending if pending.method.title != job.method.title)
        else:
            self._save_result(job, report)
        return JobDecision.FINISHED

    def on_failure(self, job: FoldJob, failure: Failure, worker_description: str) -> None:
        self.on_report(job, failure.detail, worker_description)

    def get_status(self) -> Status:
        total_count = self._started_count + len(self._pending)
        seconds = self._budget.elapsed_seconds - self._start_seconds
        remaining_seconds = seconds / self._done_count * (total_count - self._done_count) if self._done_count else None
        return Status(self._activity, self._done_count, total_count, remaining_seconds=remaining_seconds)

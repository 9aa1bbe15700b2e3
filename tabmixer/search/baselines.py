"""The quick baselines, as background jobs of a search. Each is fitted once in a run, and scored on the driver."""

import json
import math
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any, NoReturn

import numpy as np

from tabmixer import metrics
from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines import baseline
from tabmixer.runs.arrays import load_arrays, save_arrays
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.verdict import CUT_SHORT, METHOD_TITLES
from tabmixer.search.rows import SearchRows, SplitData
from tabmixer.search.time_allocation import TimeAllocation
from tabmixer.workers.jobs import Failure, Job, JobDecision, Reports
from tabmixer.workers.progress import ProgressReporter
from tabmixer.workers.sources import BackgroundSource

_MIN_RETRY_TIMEOUT_RATIO = 1.2
"""Of a retry's timeout to the one that expired. A retry with less would only take the trials' time."""


@dataclass(frozen=True)
class BaselineReport:
    seconds: float
    predicted: Array | None = None
    settings: dict[str, Any] | None = None
    problem: str = ""


@dataclass(frozen=True)
class BaselineJob(Job):
    name: str
    seed: int
    max_seconds: float

    def run(self, rows: SearchRows, is_heartbeat_due: Callable[[], bool]) -> Reports[BaselineReport]:
        # Made first: an import must not be interrupted.
        started, model = monotonic(), baseline(self.name, self.seed)
        try:
            with _time_limit(self.max_seconds):
                predicted = model.fit(rows.X, rows.D, rows.groups, rows.weights, rows.times).predict(rows.test_X)
        except _OutOfTime:
            yield BaselineReport(monotonic() - started, problem=CUT_SHORT)
        except Exception as error:
            yield BaselineReport(monotonic() - started, problem=f"failed with {type(error).__name__}: {error}")
        else:
            yield BaselineReport(monotonic() - started, predicted, model.settings_)


class _OutOfTime(BaseException):
    """Not an Exception, which a library might swallow."""


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    """A baseline cannot report as it goes, and killing its worker would cost the slot seconds."""

    def interrupt(*_: object) -> NoReturn:
        raise _OutOfTime

    handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds if math.isfinite(seconds) else 0)
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def error_by_label(truth: Array, predicted: Array, weights: Array | None = None) -> list[float]:
    """The mean absolute error of each label's degree."""
    return np.average(np.abs(truth - predicted), axis=0, weights=weights).tolist()


class BaselineScores:
    """What the run's baselines scored on its test rows, kept in a file."""

    def __init__(self, path: Path, names: Sequence[str], data: SplitData) -> None:
        self._path, self._data = path, data
        self.about: dict[str, dict[str, Any]] = {}
        """By name: the six metrics as `test`, the `label_errors`, and the `settings`."""
        self.row_kl: dict[str, Array] = {}
        self.expired_timeouts: dict[str, float] = {}
        """By name, the most seconds in which a baseline did not finish."""
        self.is_retry = RunFolder(path.parent).summary.exists()
        """Whether an earlier command has delivered a result without the missing baselines."""
        self.names = names if len(data.test_D) else ()
        if self.names and path.exists():
            load_arrays(path, "Delete it, and the baselines are fitted again.", self._read)
        self.missing = {name: CUT_SHORT for name in self.names if name not in self.about}
        """By name, why there is no score."""

    def add(self, name: str, predicted: Array, settings: dict[str, Any] | None) -> None:
        truth, weights = self._data.test_D, self._data.test_weights
        scores = {
            "test": metrics.means(truth, predicted, weights),
            "label_errors": error_by_label(truth, predicted, weights),
        }
        self.about[name], self.row_kl[name] = scores | {"settings": settings}, metrics.kl(truth, predicted)
        del self.missing[name]
        self._save()

    def record_timeout(self, name: str, seconds: float) -> None:
        self.expired_timeouts[name] = max(seconds, self.expired_timeouts.get(name, 0.0))
        self._save()

    def _save(self) -> None:
        metadata = {"about": json.dumps(self.about), "expired_timeouts": json.dumps(self.expired_timeouts)}
        save_arrays(self._path, {"test": self._data.test_key, **metadata, **self.row_kl})

    def _read(self, test: Array, about: Array, expired_timeouts: Array | str = "{}", **row_kl: Array) -> None:
        self.expired_timeouts = json.loads(str(expired_timeouts))
        if test == self._data.test_key:
            self.about, self.row_kl = json.loads(str(about)), row_kl


class BaselineJobs(BackgroundSource[BaselineJob]):
    """One at a time, the quickest first. Each may take an equal part of the time that the earlier ones have left.

    In a retry, each may take all of the command's remaining time.
    """

    def __init__(
        self, scores: BaselineScores, seed: int, time: TimeAllocation, slot_count: int, reporter: ProgressReporter
    ) -> None:
        self._scores = scores
        self._seed = seed
        self._time = time
        self._reporter = reporter
        self._pending_names = list(scores.missing)
        self._remaining_seconds = math.inf if scores.is_retry else time.get_baseline_seconds(slot_count)
        self._running_name: str | None = None

    @property
    def pending_job_count(self) -> int:
        return len(self._get_runnable_names())

    def get_next_job(self) -> BaselineJob | None:
        if self._running_name or not (names := self._get_runnable_names()):
            return None
        max_seconds = self._get_available_seconds() / (1 if self._scores.is_retry else len(names))
        self._running_name = names[0]
        self._pending_names.remove(self._running_name)
        return BaselineJob(self._running_name, self._seed, max_seconds)

    def on_report(self, job: BaselineJob, report: BaselineReport, worker_description: str) -> JobDecision:
        self._running_name = None
        self._remaining_seconds -= report.seconds
        if report.problem == CUT_SHORT:
            self._scores.record_timeout(job.name, report.seconds)
        if report.predicted is None:
            self._scores.missing[job.name] = report.problem
        elif not np.isfinite(report.predicted).all():
            self._scores.missing[job.name] = "failed, with predictions that are not finite"
        else:
            self._scores.add(job.name, report.predicted, report.settings)
        outcome = self._scores.missing.get(job.name, f"fitted in {report.seconds:.1f} s")
        self._reporter.log_info(f"baseline {METHOD_TITLES[job.name]}: {outcome}")
        return JobDecision.FINISHED

    def on_failure(self, job: BaselineJob, failure: Failure, worker_description: str) -> None:
        self.on_report(job, BaselineReport(0, problem=f"failed: {failure.last_line}"), worker_description)

    def should_cancel(self, job: BaselineJob, is_running: bool) -> bool:
        return self._time.get_training_seconds() < 0

    def on_cancel(self, job: BaselineJob, is_running: bool) -> None:
        self.on_report(job, BaselineReport(job.max_seconds if is_running else 0, problem=CUT_SHORT), "")

    def describe_activity(self) -> str:
        return f"fitting {METHOD_TITLES[self._running_name]}" if self._running_name else ""

    def _get_runnable_names(self) -> list[str]:
        max_expired_timeout = self._get_available_seconds() / _MIN_RETRY_TIMEOUT_RATIO
        return [
            name for name in self._pending_names if self._scores.expired_timeouts.get(name, 0) < max_expired_timeout
        ]

    def _get_available_seconds(self) -> float:
        return min(self._remaining_seconds, self._time.get_training_seconds())

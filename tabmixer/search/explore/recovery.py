"""Retrains the best trials whose models the run directory lacks. Format 2 kept none until its search had ended."""

from collections import deque
from dataclasses import replace

from tabmixer.errors import RunError
from tabmixer.runs.candidates import Candidate
from tabmixer.runs.stop_reasons import StopReason
from tabmixer.search.context import SearchContext
from tabmixer.search.trial import TrialJob, TrialReport
from tabmixer.workers.jobs import Failure, JobDecision
from tabmixer.workers.progress import Status
from tabmixer.workers.sources import Phase


class Recovery(Phase[TrialJob]):
    """Each job repeats its trial, with its seed, up to its best epoch. The trial's record stays as it is."""

    def __init__(self, context: SearchContext) -> None:
        self._context = context
        study, candidates = context.study, context.pool.candidates
        # A finalist without a model was evicted after an earlier command had retrained it.
        evicted = {finalist["trial"] for finalist in study.attributes.get("finalists", []) if candidates}
        excluded = {*evicted, *candidates, *study.get_diverged_trials("recovery")}
        self._jobs = deque[TrialJob]()
        for trial in study.get_ranked_trials()[: context.settings.confirm.finalists]:
            if trial.number not in excluded and (epochs := trial.best_epoch):
                asha = replace(context.settings.asha, min_epochs=epochs, max_epochs=epochs, patience=epochs)
                job = TrialJob.from_params(trial.number, trial.params, context.settings)
                self._jobs.append(replace(job, asha=asha))
        self._total_count = len(self._jobs)
        self._done_count = 0

    @property
    def is_required(self) -> bool:
        return not self._context.pool.candidates

    @property
    def pending_job_count(self) -> int:
        return len(self._jobs) if self._has_time() or self.is_required else 0

    def get_next_job(self) -> TrialJob | None:
        return self._jobs.popleft() if self.pending_job_count else None

    def on_report(self, job: TrialJob, report: TrialReport | Candidate, worker_description: str) -> JobDecision:
        if isinstance(report, Candidate):
            self._context.pool.add(job.number, report)
        elif report.stop_reason is StopReason.DIVERGED:
            self._context.study.add_diverged_trial("recovery", job.number)
        elif report.stop_reason is not StopReason.OUT_OF_MEMORY:
            return JobDecision.CONTINUE if self._has_time() or report.stop_reason else JobDecision.STOP
        self._done_count += 1
        return JobDecision.FINISHED

    def on_failure(self, job: TrialJob, failure: Failure, worker_description: str) -> None:
        raise RunError(f"retraining trial {job.number} failed. Run the command again to retry:\n{failure.detail}")

    def should_cancel(self, job: TrialJob, is_running: bool) -> bool:
        return not (is_running or self._has_time() or self.is_required)

    def get_status(self) -> Status:
        return Status("trials whose models are missing", self._done_count, self._total_count)

    def _has_time(self) -> bool:
        return self._context.time.get_training_seconds() > 0

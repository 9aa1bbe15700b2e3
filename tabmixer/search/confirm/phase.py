"""The second phase. Finalists are retrained with new seeds, and the ensemble's trials on all search rows."""

import math
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import islice

from tabmixer.runs.stop_reasons import StopReason
from tabmixer.runs.summary import Finalist
from tabmixer.search.confirm.finalists import finalist, judged
from tabmixer.search.confirm.plan import Plan
from tabmixer.search.confirm.rerun import NO_TIME, ConfirmJob, RefitJob, Rerun, RerunReport
from tabmixer.search.context import SearchContext
from tabmixer.workers.jobs import Failure, JobDecision
from tabmixer.workers.progress import Status
from tabmixer.workers.sources import Phase

MIN_CONFIRMATION_TIMEOUT_SECONDS = 10.0
"""For the best trial's confirmation, however short the budget."""
_LEADER_FAILED = "it took the lead only when a better trial failed with a new seed"


class Retraining(Phase[Rerun]):
    """Runs the jobs of the plan that no earlier command has run. No failure of one costs the model."""

    def __init__(self, plan: Plan, context: SearchContext) -> None:
        self._context = context
        self._study = context.study
        self._finalists = {
            values["trial"]: Finalist(**values) for values in self._study.attributes.get("finalists", [])
        }
        ranked_trials = [trial for trial in plan.ranked_trials if not self._has_failed(trial.number)]
        self._plan = plan = replace(plan, ranked_trials=ranked_trials)
        max_seconds = context.time.get_retraining_seconds()
        jobs = plan.jobs(max_seconds * max(1, context.get_slot_count()), max_seconds) if ranked_trials else []
        self._seed_counts = Counter(job.number for job in jobs if isinstance(job, ConfirmJob))
        self._pending = list(filter(self._is_due, jobs))
        self._first_job = jobs[0] if jobs else None
        self._running: list[Rerun] = []
        self._reports: defaultdict[int, dict[int, RerunReport]] = defaultdict(dict)
        self._total_count = len(self._pending)
        self._start_seconds = context.time.budget.elapsed_seconds

    @property
    def pending_job_count(self) -> int:
        return sum(map(self._has_time, self._pending))

    def get_finalists(self) -> list[Finalist]:
        """Among them is the best trial that has not failed with a new seed, confirmed or not."""
        eligible = (trial for trial in self._plan.ranked_trials if not self._has_failed(trial.number))
        has_leader_failed = self._first_job and self._has_failed(self._first_job.number)
        problem = _LEADER_FAILED if has_leader_failed else NO_TIME
        unconfirmed = {trial.number: finalist(trial, problem=problem) for trial in islice(eligible, 1)}
        return sorted((unconfirmed | self._finalists).values(), key=lambda entry: entry.search_kl)

    def get_next_job(self) -> Rerun | None:
        self._pending = list(filter(self._has_time, self._pending))
        if not self._pending:
            return None
        self._running.append(self._pending.pop(0))
        return self._running[-1]

    def on_report(self, job: Rerun, report: RerunReport | None, worker_description: str) -> JobDecision:
        if report is None:
            return JobDecision.CONTINUE if self._get_remaining_seconds(job) > 0 else JobDecision.STOP
        self._running.remove(job)
        total_seconds = self._study.attributes.get("retraining_seconds", 0) + report.seconds
        self._study.set_attribute("retraining_seconds", total_seconds)
        if report.pack:
            self._context.pool.replace_members(job.number, report.pack, job.seed)
        elif isinstance(job, ConfirmJob) and report.stop_reason is not StopReason.TIME_BUDGET:
            self._update_finalist(job, report)
        elif report.stop_reason is StopReason.DIVERGED:
            self._study.add_diverged_trial("refit", job.number)
        return JobDecision.FINISHED

    def on_failure(self, job: Rerun, failure: Failure, worker_description: str) -> None:
        self._running.remove(job)
        if job == self._first_job and job.number not in self._finalists:
            problem = f"every attempt to confirm it failed: {failure.last_line}"
            self._finalists[job.number] = finalist(self._study.get_trial(job.number), problem=problem)

    def should_cancel(self, job: Rerun, is_running: bool) -> bool:
        if not is_running:
            return not self._has_time(job)
        return self._get_remaining_seconds(job) + self._context.time.stop_grace_seconds < 0

    def on_cancel(self, job: Rerun, is_running: bool) -> None:
        self._running.remove(job)

    def get_status(self) -> Status:
        job_count = len(self._pending) + len(self._running)
        confirmed_kl = [entry.confirmed_kl for entry in self._finalists.values() if entry.confirmed_kl is not None]
        work_seconds = sum(map(self._plan.seconds, self._pending)) + sum(map(self._plan.seconds, self._running)) / 2
        slot_count = max(1, min(self._context.get_slot_count(), job_count))
        remaining_seconds = self._context.time.estimate_remaining_seconds(work_seconds / slot_count)
        best_kl = min(confirmed_kl, default=None)
        return Status("retraining runs", self._total_count - job_count, self._total_count, best_kl, remaining_seconds)

    def _has_failed(self, trial: int) -> bool:
        return trial in self._finalists and self._finalists[trial].has_failed

    def _is_due(self, job: Rerun) -> bool:
        if isinstance(job, RefitJob):
            has_diverged = job.number in self._study.get_diverged_trials("refit")
            return not (has_diverged or self._context.pool.candidates[job.number].is_refitted)
        assert isinstance(job, ConfirmJob)
        previous = self._finalists.get(job.number)
        return not previous or (previous.folds, previous.seeds) < (job.folds, self._seed_counts[job.number])

    def _has_time(self, job: Rerun) -> bool:
        return self._get_remaining_seconds(job) >= (0 if job == self._first_job else self._plan.seconds(job))

    def _get_remaining_seconds(self, job: Rerun) -> float:
        timeout = MIN_CONFIRMATION_TIMEOUT_SECONDS if job == self._first_job else -math.inf
        phase_seconds = self._context.time.budget.elapsed_seconds - self._start_seconds
        return max(self._context.time.get_training_seconds(), timeout - phase_seconds)

    def _update_finalist(self, job: ConfirmJob, report: RerunReport) -> None:
        reports = self._reports[job.number]
        reports[job.seed] = report
        previous = self._finalists.get(job.number)
        if not previous or (previous.folds, previous.seeds) <= (job.folds, len(reports)):
            reports_by_seed = [reports[seed] for seed in sorted(reports)]
            self._finalists[job.number] = judged(self._study.get_trial(job.number), reports_by_seed, job.folds)
            self._study.set_attribute("finalists", [entry.model_dump() for entry in self._finalists.values()])

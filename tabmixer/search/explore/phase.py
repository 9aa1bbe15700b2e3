"""The first phase: trials, until the study has enough of them."""

import math
from collections import deque
from dataclasses import dataclass, field, replace

from optuna.trial import TrialState

from tabmixer.errors import RunError, counted
from tabmixer.runs.candidates import Candidate
from tabmixer.runs.stop_reasons import CONFIGURATION_FAILURES, STOP_REASON_DESCRIPTIONS, StopReason
from tabmixer.runs.trial_record import FINISHED, Origin, TrialRecord
from tabmixer.search.context import SearchContext
from tabmixer.search.explore.sampling import Sampler, distributions, get_initial_configurations
from tabmixer.search.trial import TrialJob, TrialReport
from tabmixer.spec.space import Params
from tabmixer.training.curve import Curve
from tabmixer.training.streams import derived_seed
from tabmixer.workers.jobs import Failure, FailureType, JobDecision
from tabmixer.workers.progress import Status
from tabmixer.workers.sources import Phase

MAX_CONSECUTIVE_FAILURES = 3
"""So many configurations that fail every attempt, or one for each running trial if those are more, end the search."""
MIN_FIRST_TRIAL_SECONDS = 2.0
"""However short the time budget."""
MIN_TRIALS_FOR_ETA = 3
PORTFOLIO_PRUNING_TOLERANCE = 1.25
"""Some portfolio entries start slowly and end well, so they pass a rung within this factor of the incumbent's KL."""
MIN_CONCURRENCY = 8
INITIAL_CONCURRENCY_FRACTION = 0.25
"""Of `trials`. Each finished trial allows one more at once, so that TPE has results for most of its proposals."""
MIN_RERUN_TIME_FACTOR = 2.0
"""A rerun starts from the first epoch, so it needs this multiple of the time that the trial had."""
_DEVICE_FAILURES = FailureType.DEVICE_BUSY, FailureType.DEVICE_UNUSABLE


@dataclass
class _ActiveTrial:
    """Running, or waiting for a retry."""

    is_rerun: bool
    """Whether it extends a COMPLETE trial that a time budget cut short. It keeps that trial's number and seed."""
    is_portfolio_entry: bool
    """Unaltered by the space."""
    report: TrialReport = field(default_factory=lambda: TrialReport(parameter_count=None))
    stop_reason: StopReason | None = None


class Exploration(Phase[TrialJob]):
    """Starts trials, records their reports in the study, and lets ASHA and the time budget stop them."""

    def __init__(self, context: SearchContext) -> None:
        self._context = context
        self._study = study = context.study
        self._space = space = context.settings.space
        self._distributions = distributions(space)
        self._portfolio = study.attributes["defaults"].get("portfolio", [])
        self._initial_configurations = get_initial_configurations(
            space, study.attributes["starting_points"], self._portfolio
        )
        self._sampler = Sampler(space, (study.get_optuna_trial(trial.number) for trial in study.get_trials()))
        latest_trials = {space.key(trial.params): trial for trial in study.get_trials()}.values()
        self._interrupted = deque(trial for trial in latest_trials if trial.state == TrialState.FAIL)
        self._cut_short = [trial for trial in latest_trials if trial.needs_rerun]
        self._active: dict[int, _ActiveTrial] = {}
        self._incumbent = next(iter(study.get_ranked_trials()), None)
        self._finished_count = len(study.get_trials(*FINISHED))
        self._finished_seconds = sum(trial.seconds for trial in study.get_trials(*FINISHED))
        self._consecutive_failure_count = 0
        self._is_out_of_time = False
        self._is_space_exhausted = False

    @property
    def is_required(self) -> bool:
        return not (self._incumbent and self._context.pool.candidates)

    @property
    def pending_job_count(self) -> int:
        job_count = self._count_missing_trials() + len(self._get_due_reruns())
        if job_count and self._check_time_limit():
            return int(self.is_required and not self._active)
        return job_count

    def get_next_job(self) -> TrialJob | None:
        initial_limit = max(MIN_CONCURRENCY, INITIAL_CONCURRENCY_FRACTION * self._context.settings.trials)
        if not self.pending_job_count or len(self._active) >= initial_limit + self._finished_count:
            return None
        if due_reruns := self._get_due_reruns():
            self._cut_short.remove(due_reruns[0])
            return self._activate(due_reruns[0])
        if self._interrupted:
            return self._start_retry(self._interrupted.popleft())
        return self._start_new_trial()

    def prepare_retry(self, job: TrialJob) -> TrialJob:
        trial = self._study.get_trial(job.number)
        return self._activate(trial) if self._active.pop(job.number).is_rerun else self._start_retry(trial)

    def on_report(self, job: TrialJob, report: TrialReport | Candidate, worker_description: str) -> JobDecision:
        active = self._active[job.number]
        if isinstance(report, Candidate):
            if active.is_rerun:
                self._study.clear_retraining_results(job.number)
            self._context.pool.add(job.number, report)
            return self._finish_trial(job.number, worker_description)
        active.report = report
        if report.stop_reason:
            if report.stop_reason is StopReason.TIME_BUDGET:
                report.stop_reason = active.stop_reason
            if active.is_rerun and self._discard_rerun(job.number, report):
                return JobDecision.FINISHED
            if active.is_rerun or self._context.pool.would_admit(job.number, report):
                return JobDecision.CONTINUE
            return self._finish_trial(job.number, worker_description)
        if self._study.should_prune(job.number, report.curve) and not self._is_protected(job.number, report.curve):
            active.stop_reason = StopReason.ASHA
        elif self._check_time_limit() and (not self.is_required or report.seconds >= MIN_FIRST_TRIAL_SECONDS):
            active.stop_reason = StopReason.TIME_BUDGET
        return JobDecision.STOP if active.stop_reason else JobDecision.CONTINUE

    def on_retry_scheduled(self, job: TrialJob, failure: Failure, worker_description: str) -> None:
        if not self._active[job.number].is_rerun:
            trial = self._study.fail_trial(job.number, StopReason.ERROR, failure.detail, worker_description)
            # The queue names a failing device once.
            self._on_trial_end(trial, "" if failure.type in _DEVICE_FAILURES else failure.last_line)

    def on_failure(self, job: TrialJob, failure: Failure, worker_description: str) -> None:
        active = self._active[job.number]
        if active.is_rerun:
            self._context.reporter.log_info(f"trial {job.number} could not be trained further: {failure.last_line}")
            del self._active[job.number]
        elif failure.type is FailureType.OUT_OF_MEMORY:
            active.report = replace(active.report, stop_reason=StopReason.OUT_OF_MEMORY, detail=failure.detail)
            self._finish_trial(job.number, worker_description)
        else:
            self.on_retry_scheduled(job, failure, worker_description)
            del self._active[job.number]
            self._consecutive_failure_count += 1
            if (count := self._consecutive_failure_count) > max(MAX_CONSECUTIVE_FAILURES - 1, len(self._active)):
                raise RunError(f"{count} configurations in a row failed. The last error was:\n{failure.detail}")

    def should_cancel(self, job: TrialJob, is_running: bool) -> bool:
        """Never before there is a model, so that even a short budget delivers one."""
        if self.is_required or not self._check_time_limit():
            return False
        return not is_running or self._get_remaining_seconds() + self._context.time.stop_grace_seconds < 0

    def on_cancel(self, job: TrialJob, is_running: bool) -> None:
        if not self._active.pop(job.number).is_rerun and is_running:
            self._on_trial_end(self._study.fail_trial(job.number, StopReason.INTERRUPTED))

    def flush(self) -> None:
        self._study.commit()

    def get_status(self) -> Status:
        context = self._context
        running_count = sum(not active.is_rerun for active in self._active.values())
        total_count = self._finished_count + running_count if self._is_space_exhausted else context.settings.trials
        remaining_seconds = context.time.budget.remaining_seconds if context.time.budget.is_set else None
        if self._finished_count >= MIN_TRIALS_FOR_ETA and (slot_count := context.get_slot_count()):
            running_seconds = sum(active.report.seconds for active in self._active.values())
            mean_seconds = (self._finished_seconds + running_seconds) / (self._finished_count + len(self._active) / 2)
            trial_seconds = max(0, mean_seconds * (total_count - self._finished_count) - running_seconds)
            retraining_seconds = mean_seconds * total_count * min(context.settings.confirm.share, 0.2)
            work_seconds = (trial_seconds + retraining_seconds) / slot_count
            remaining_seconds = context.time.estimate_remaining_seconds(work_seconds)
        best_kl = self._incumbent.value if self._incumbent else None
        return Status("trials", self._finished_count, total_count, best_kl, remaining_seconds)

    def _count_missing_trials(self) -> int:
        started_count = self._finished_count + sum(not active.is_rerun for active in self._active.values())
        return 0 if self._is_space_exhausted else max(0, self._context.settings.trials - started_count)

    def _get_due_reruns(self) -> list[TrialRecord]:
        max_seconds = self._get_remaining_seconds() / MIN_RERUN_TIME_FACTOR if self._cut_short else 0
        return [trial for trial in self._cut_short if trial.seconds < max_seconds]

    def _get_remaining_seconds(self) -> float:
        seconds = [active.report.seconds for active in self._active.values()]
        longest_seconds = max([self._incumbent.seconds if self._incumbent else 0.0, *seconds])
        return self._context.time.get_exploration_seconds(longest_seconds, self._context.get_slot_count())

    def _check_time_limit(self) -> bool:
        """Whether the time for trials is over. Once true, it stays true."""
        if not self._is_out_of_time and self._context.time.budget.is_set and self._get_remaining_seconds() <= 0:
            self._is_out_of_time = True
            self._context.reporter.log_info("The time budget leaves no room for more trials.")
        return self._is_out_of_time

    def _is_protected(self, number: int, curve: Curve) -> bool:
        """From pruning: the incumbent's own rerun, and a portfolio entry near the incumbent's curve at this epoch."""
        if self._incumbent and self._incumbent.number == number:
            return True
        incumbent_kl = min(self._incumbent.curve[: len(curve.kl)]) if self._incumbent else math.inf
        is_within_tolerance = min(curve.kl.values()) <= PORTFOLIO_PRUNING_TOLERANCE * incumbent_kl
        return self._active[number].is_portfolio_entry and is_within_tolerance

    def _start_new_trial(self) -> TrialJob | None:
        # Seeded by the count, so that a resumed search does not propose its first configurations again.
        count = len(self._sampler.taken)
        origin, fixed_params = next(iter(self._initial_configurations[count:]), (Origin.SAMPLED, {}))
        params = self._sampler.propose(derived_seed(self._context.settings.seed, count), fixed_params)
        if params is None:
            self._is_space_exhausted = True
            self._context.reporter.log_info(f"The space is used up: it has {counted(count, 'configuration')}.")
            return None
        return self._start_trial(params, origin if fixed_params.items() <= params.items() else Origin.SAMPLED)

    def _start_retry(self, failed_trial: TrialRecord) -> TrialJob:
        return self._start_trial(failed_trial.params, failed_trial.origin, failed_trial.number)

    def _start_trial(self, params: Params, origin: Origin, retry_of: int | None = None) -> TrialJob:
        trial = self._study.start_trial(params, self._distributions, origin, retry_of)
        self._sampler.tell(self._study.get_optuna_trial(trial.number))
        return self._activate(trial)

    def _activate(self, trial: TrialRecord) -> TrialJob:
        values = self._space.values(trial.params)
        is_portfolio_entry = any(entry.items() <= values.items() for entry in self._portfolio)
        self._active[trial.number] = _ActiveTrial(trial.is_finished, is_portfolio_entry)
        return TrialJob.from_params(trial.number, trial.params, self._context.settings)

    def _discard_rerun(self, number: int, report: TrialReport) -> bool:
        """Keeps the earlier result if the rerun has none, or was cut short no later. Returns whether it did."""
        if report.stop_reason in CONFIGURATION_FAILURES:
            outcome = STOP_REASON_DESCRIPTIONS[report.stop_reason]
            self._study.set_trial_detail(number, f"it {outcome} when it was trained further: {report.detail}")
        elif report.stop_reason is not StopReason.TIME_BUDGET or report.length > self._study.get_trial(number).length:
            return False
        del self._active[number]
        return True

    def _finish_trial(self, number: int, worker_description: str) -> JobDecision:
        active = self._active.pop(number)
        trial = self._study.finish_trial(number, active.report, worker_description)
        self._finished_count += not active.is_rerun
        self._finished_seconds += trial.seconds
        self._consecutive_failure_count = 0
        if active.is_rerun:
            self._incumbent = next(iter(self._study.get_ranked_trials()), None)
        elif trial.state == TrialState.COMPLETE and not (self._incumbent and self._incumbent.score <= trial.score):
            self._incumbent = trial
        self._on_trial_end(trial, trial.detail)
        return JobDecision.FINISHED

    def _on_trial_end(self, trial: TrialRecord, problem: str = "") -> None:
        self._sampler.tell(self._study.get_optuna_trial(trial.number))
        score = "" if trial.value is None else f" at epoch {trial.epoch_count}, KL {trial.value:.5g}"
        line = f"trial {trial.number}: {STOP_REASON_DESCRIPTIONS[trial.stop_reason]}{score}"
        if problem:
            self._context.reporter.log_info(f"{line}: {problem}")
        else:
            self._context.reporter.log_debug(line)

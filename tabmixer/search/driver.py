"""A search from start to end: prepare the folder, explore, train the best again, publish."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tabmixer.data.dataset import Dataset
from tabmixer.data.splits import Indices
from tabmixer.errors import RunError
from tabmixer.evaluation.baselines import QUICK
from tabmixer.model.backend import usable_threads
from tabmixer.model.backend_choice import use_backend
from tabmixer.model.threads import torch_threads
from tabmixer.runs.candidates import Candidates
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.journal import begin_logging_ahead
from tabmixer.runs.summary import Summary
from tabmixer.runs.trial_record import FINISHED
from tabmixer.runs.verdict import overlap_warnings
from tabmixer.search.baselines import BaselineJobs, BaselineScores
from tabmixer.search.candidate_pool import CandidatePool
from tabmixer.search.confirm.phase import Retraining
from tabmixer.search.confirm.plan import Plan
from tabmixer.search.context import SearchContext
from tabmixer.search.explore.phase import Exploration
from tabmixer.search.explore.recovery import Recovery
from tabmixer.search.preparation import prepare_run
from tabmixer.search.results import publish, write_trials
from tabmixer.search.rows import SplitData
from tabmixer.search.study import Study, open_study
from tabmixer.search.time_allocation import TimeAllocation
from tabmixer.spec.settings import Options, Settings
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.interrupts import defer_interrupts
from tabmixer.workers.pool import open_worker_pool
from tabmixer.workers.progress import ProgressReporter, Status
from tabmixer.workers.sources import Phase

if TYPE_CHECKING:
    from tabmixer.data.given_test import Given


def run_search(
    dataset: Dataset,
    settings: Settings,
    options: Options,
    budget: TimeBudget,
    reporter: ProgressReporter,
    test: "Given | Indices | None" = None,
    baselines: Sequence[str] = QUICK,
) -> Summary:
    """Start, resume or extend the search in `options.out`.

    `test` is the user's own test rows, or row numbers in `dataset`. Without it, the search draws its own.
    """
    folder = RunFolder(options.out)
    with folder.claimed(), use_backend(options.backend):
        settings, data = prepare_run(folder, dataset, settings, options.start_from, test)
        for note in [*data.notes, *overlap_warnings(data.test_file)]:
            reporter.log_info(note)
        if not begin_logging_ahead(folder.study):
            reporter.log_info(f"Waiting for another program to finish reading {folder.study}.")
        with _reconciled_study(folder, settings) as study, torch_threads(usable_threads()):
            targets, weights = data.rows.judged_truth(), data.rows.judged_weights()
            pool = CandidatePool(Candidates(folder.candidates), study, targets, settings.confirm, weights)
            scores = BaselineScores(folder.baselines, baselines, data)
            time = TimeAllocation(budget, settings.confirm, len(data.test_D))
            context = SearchContext(study, pool, settings, time, reporter)
            retraining = _create_retraining(context, data) if _is_explored(context) else None
            if retraining is None or retraining.pending_job_count or scores.missing:
                retraining = _run_phases(context, data, scores, folder, options)
            else:
                finished_count = len(study.get_trials(*FINISHED))
                reporter.log_info(f"{folder.path} already has {finished_count} trials; a larger --trials extends it.")
            reporter.update_status(Status("saving the ensemble and scoring it", 0, 1))
            return publish(folder, study, pool, retraining.get_finalists(), data, scores, settings, options)


@contextmanager
def _reconciled_study(folder: RunFolder, settings: Settings) -> Iterator[Study]:
    """No trial stays RUNNING, and trials.csv is current, however this command or the last one ended."""
    try:
        with open_study(folder.study, settings.asha) as study:
            with defer_interrupts():
                study.fail_running_trials()
            yield study
            write_trials(folder, study, settings)
    except BaseException:
        # On a new connection: the old one may have been cut off midway. A full disk leaves this to the next command.
        with suppress(OSError, RunError), open_study(folder.study, settings.asha) as study:
            study.fail_running_trials()
            write_trials(folder, study, settings)
        raise


def _is_explored(context: SearchContext) -> bool:
    finished_trials = context.study.get_trials(*FINISHED)
    has_unfinished_work = any(trial.needs_rerun for trial in finished_trials) or Recovery(context).pending_job_count
    return len(finished_trials) >= context.settings.trials and not has_unfinished_work


def _create_retraining(context: SearchContext, data: SplitData) -> Retraining:
    if not (ranked_trials := context.study.get_ranked_trials()):
        raise RunError(context.study.explain_missing_model())
    if not context.pool.candidates:
        raise RunError("the best trials diverged when they were trained again, so there is no model. Raise --trials.")
    votes = context.pool.get_ensemble().votes
    plan = Plan(context.settings, context.study.get_trials(*FINISHED), ranked_trials, votes, data.rows.X.shape[1])
    return Retraining(plan, context)


def _run_phases(
    context: SearchContext, data: SplitData, scores: BaselineScores, folder: RunFolder, options: Options
) -> Retraining:
    """Returns the last phase, which has the finalists."""
    reporter = context.reporter
    retraining_phases = []
    with open_worker_pool(options, folder.log, context.time.budget, reporter) as workers:
        resources = workers.plan_resources(data.rows.get_max_channel_count(context.settings.space))
        context = replace(context, get_slot_count=resources.get_available_slot_count)
        reporter.log_info(f"{data} | {resources.describe()}")
        if finished_count := len(context.study.get_trials(*FINISHED)):
            reporter.log_info(f"Resuming {folder.path}, which has {finished_count} finished trials.")

        def create_phases() -> Iterator[Phase[Any]]:
            yield Recovery(context)
            yield Exploration(context)
            retraining_phases.append(_create_retraining(context, data))
            yield retraining_phases[0]

        slot_count = resources.get_max_slot_count()
        background = BaselineJobs(scores, context.settings.seed, context.time, slot_count, reporter)
        workers.run_phases(create_phases(), data.rows, resources, background)
    return retraining_phases[0]

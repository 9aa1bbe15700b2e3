"""The driver's components on a real study, with jobs run in this process and a clock that the test sets."""

from contextlib import contextmanager
from dataclasses import asdict, replace

import numpy as np

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import Backend
from tabmixer.runs.candidates import Candidates
from tabmixer.runs.trial_record import FINISHED
from tabmixer.search.candidate_pool import CandidatePool
from tabmixer.search.confirm.phase import Retraining
from tabmixer.search.confirm.plan import Plan
from tabmixer.search.context import SearchContext
from tabmixer.search.explore.phase import Exploration
from tabmixer.search.rows import SearchRows
from tabmixer.search.study import create_study, open_study
from tabmixer.search.time_allocation import TimeAllocation
from tabmixer.spec.general import Defaults
from tabmixer.spec.settings import AshaSettings, Settings, ValidationSettings
from tabmixer.spec.space import Range, Space
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.jobs import JobDecision
from tests.support import make_data

X, D = make_data(80)
ROWS = SearchRows(X[:60], D[:60], np.arange(60) % 3, X[60:])
CV = ROWS.to_device(Backend())
HYPER = Hyperparameters(depth=1, width=8, channels=8, aug_width=2, aug_scale=0.3, batch_size=16)
SETTINGS = Settings(
    "digits",
    Space({"alpha": Range(0.0, 2.0)}, HYPER),
    ValidationSettings(folds=3),
    AshaSettings(min_epochs=4, max_epochs=4),
    trials=4,
)


class Clock(TimeBudget):
    elapsed_seconds = 0.0


class RecordingReporter(list):
    log_info = log_debug = list.append

    def update_status(self, status):
        self.status = status


class Driver:
    def __init__(self, directory, study, settings, seconds):
        self.study = study
        self.clock = Clock(seconds)
        self.pool = CandidatePool(Candidates(directory / "candidates"), study, ROWS.judged_truth(), settings.confirm)
        self.time = TimeAllocation(self.clock, settings.confirm, test_row_count=0)
        self.context = SearchContext(study, self.pool, settings, self.time, RecordingReporter())

    def create_exploration(self, slot_count=1):
        return Exploration(replace(self.context, get_slot_count=lambda: slot_count))

    def create_retraining(self):
        trials = self.study.get_trials(*FINISHED), self.study.get_ranked_trials()
        return Retraining(Plan(self.context.settings, *trials, self.pool.get_ensemble().votes, 6), self.context)


@contextmanager
def open_driver(directory, seconds=None, portfolio=(), **changes):
    settings = replace(SETTINGS, **changes)
    if not (directory / "study.db").exists():
        defaults = asdict(Defaults({}, {}, portfolio=list(portfolio)))
        create_study(directory / "study.db", {"starting_points": [vars(settings.space.base)], "defaults": defaults})
    with open_study(directory / "study.db", settings.asha) as study:
        yield Driver(directory, study, settings, seconds)


def finish(source, job, data=CV, heartbeat=False):
    """Returns the number of reports."""
    reports = job.run(data, lambda: heartbeat)
    decisions = [None]
    while decisions[-1] is not JobDecision.FINISHED:
        decisions.append(source.on_report(job, reports.send(decisions[-1] is JobDecision.STOP or None), "host: CPU"))
    return len(decisions) - 1


def run_jobs(source, data=CV):
    jobs = []
    while job := source.get_next_job():
        finish(source, job, data)
        jobs.append(job)
    return jobs

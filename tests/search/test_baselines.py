import signal
import time
from dataclasses import replace

import numpy as np
import pytest

from tabmixer.errors import InputError
from tabmixer.evaluation.baselines import QUICK, baseline
from tabmixer.evaluation.baselines.knn import KNN
from tabmixer.metrics import score
from tabmixer.search.baselines import CUT_SHORT, BaselineJobs, BaselineReport, BaselineScores
from tabmixer.search.rows import SplitData
from tabmixer.search.time_allocation import TimeAllocation
from tabmixer.spec.settings import ConfirmSettings
from tabmixer.workers.jobs import Failure, FailureType
from tests.search.driving import ROWS, Clock, D, RecordingReporter, run_jobs

DATA = SplitData(None, None, ROWS, D[60:], np.arange(60, 80))


def jobs_of(tmp_path, seconds=None, data=DATA, names=QUICK):
    scores, clock = BaselineScores(tmp_path / "baselines.npz", names, data), Clock(seconds)
    return scores, BaselineJobs(scores, 0, TimeAllocation(clock, ConfirmSettings(), 0), 1, RecordingReporter()), clock


def test_each_is_fitted_once_for_a_runs_test_rows(tmp_path):
    assert [job.name for job in run_jobs(jobs_of(tmp_path)[1], ROWS)] == list(QUICK)
    scores, jobs, _ = jobs_of(tmp_path)
    assert (jobs.get_next_job(), scores.missing) == (None, {})
    predicted = baseline("knn", 0).fit(ROWS.X, ROWS.D).predict(ROWS.test_X)
    assert scores.about["knn"]["test"] == pytest.approx(score(D[60:], predicted))
    assert scores.about["knn"]["label_errors"] == pytest.approx(abs(D[60:] - predicted).mean(0))
    assert list(jobs_of(tmp_path, data=replace(DATA, test_file={"fingerprint": "other"}))[0].missing) == list(QUICK)
    (tmp_path / "baselines.npz").write_bytes(b"PK\x03\x04 cut")
    with pytest.raises(InputError, match=r"baselines\.npz is damaged"):
        jobs_of(tmp_path)


@pytest.mark.parametrize(
    ("fit", "seconds", "why"),
    [
        (lambda *_: 1 / 0, None, "failed with ZeroDivisionError: division by zero"),
        (lambda *_: time.sleep(999), 4, CUT_SHORT),
    ],
)
def test_one_that_fails_or_overruns_is_named_and_the_next_goes_on(tmp_path, monkeypatch, fit, seconds, why):
    monkeypatch.setattr(KNN, "_fit", fit)
    scores, jobs, _ = jobs_of(tmp_path, seconds, names=("knn", "mean"))
    run_jobs(jobs, ROWS)
    assert (scores.missing, list(scores.about)) == ({"knn": why}, ["mean"])
    assert signal.getitimer(signal.ITIMER_REAL) == (0, 0)
    assert jobs_of(tmp_path, names=("knn", "mean"))[1].get_next_job().name == "knn"


def test_a_lost_worker_is_named_and_the_budgets_end_drops_the_rest(tmp_path):
    scores, jobs, clock = jobs_of(tmp_path, 100)
    jobs.on_failure(jobs.get_next_job(), Failure(FailureType.WORKER_LOST, "the actor died"), "")
    job = jobs.get_next_job()
    assert (job.name, job.max_seconds) == ("knn", 12.5)
    assert (jobs.get_next_job(), jobs.describe_activity()) == (None, "fitting kNN")
    clock.elapsed_seconds = 100
    assert jobs.should_cancel(job, is_running=False)
    jobs.on_cancel(job, is_running=False)
    assert (jobs.get_next_job(), jobs.pending_job_count) == (None, 0)
    assert scores.missing == {"bfgs_lld": "failed: the actor died", "knn": CUT_SHORT, "extra_trees": CUT_SHORT}


def test_the_next_command_gives_a_missing_baseline_all_its_time_unless_that_has_expired_before(tmp_path):
    def time_out_first_job(budget_seconds):
        jobs = jobs_of(tmp_path, budget_seconds, names=("knn", "extra_trees"))[1]
        job = jobs.get_next_job()
        jobs.on_report(job, BaselineReport(job.max_seconds, problem=CUT_SHORT), "")
        (tmp_path / "summary.json").touch()
        return job.name, job.max_seconds

    assert time_out_first_job(100) == ("knn", 12.5)
    assert time_out_first_job(100) == ("knn", 96.5)
    assert time_out_first_job(100) == ("extra_trees", 96.5)
    assert jobs_of(tmp_path, 100, names=("knn", "extra_trees"))[1].pending_job_count == 0
    assert time_out_first_job(200) == ("knn", 196.5)

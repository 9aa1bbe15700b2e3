from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.runs.trial_record import TrialRecord
from tabmixer.search.confirm.finalists import judged, winner_of
from tabmixer.search.confirm.limit import find_confirmation_limit
from tabmixer.search.confirm.plan import Plan
from tabmixer.search.confirm.rerun import NO_TIME, ConfirmJob, RefitJob, RerunReport
from tabmixer.spec.settings import ConfirmSettings
from tabmixer.workers.jobs import Failure, FailureType
from tests.search.driving import CV, HYPER, ROWS, SETTINGS, finish, open_driver, run_jobs

EVERYTHING = ConfirmSettings(finalists=2, seeds=2, banks=2, share=1)


def made_up_trials(epochs):
    return [
        TrialRecord(
            number,
            {},
            value=2.0 + number,
            best_epoch=best_epoch,
            epoch_count=best_epoch + extra_epochs,
            seconds=best_epoch + extra_epochs,
            parameter_count=9,
            fold_kl=[1, 2, 3],
        )
        for number, (best_epoch, extra_epochs) in enumerate(epochs)
    ]


@given(st.lists(st.tuples(st.integers(1, 50), st.integers(0, 20)), min_size=1, max_size=60), st.integers(1, 999))
def test_the_plan_confirms_the_leader_and_keeps_to_a_fifth_and_to_its_time(epochs, seconds):
    trials = made_up_trials(epochs)
    plan = Plan(SETTINGS, trials, trials, {trial.number: 1 for trial in trials[:4]}, features=6)
    for limit in np.inf, seconds:
        first, *others = jobs = plan.jobs(limit)
        spent = sum(map(plan.seconds, jobs))
        assert (type(first), first.number) == (ConfirmJob, 0)
        is_least = (first.folds, others) == (1, [])
        assert is_least or spent <= min(limit, (spent + sum(map(sum, epochs))) / 5)
        assert len({(job.number, job.seed) for job in jobs}) == len(jobs)


def test_with_room_the_plan_holds_every_finalist_and_seed():
    trials = made_up_trials([(10, 0)] * 200)
    jobs = Plan(SETTINGS, trials, trials, {5: 9, 0: 1}, features=6).jobs()
    assert [(job.number, job.members) for job in jobs if isinstance(job, RefitJob)] == [(5, 6), (0, 2)]
    assert [(job.number, job.folds) for job in jobs if isinstance(job, ConfirmJob)] == [(0, 3), (1, 3), (2, 3)] * 3


@pytest.mark.parametrize(
    ("trial_count", "seconds", "has_time_budget", "expected"),
    [
        (200, np.inf, False, None),
        (200, np.inf, True, None),
        (2, np.inf, False, "share"),
        (2, np.inf, True, "share"),
        (200, 5, True, "time_budget"),
        (200, 5, False, "error"),
    ],
)
def test_the_limit_of_a_confirmation_is_found(trial_count, seconds, has_time_budget, expected):
    trials = made_up_trials([(10, 0)] * trial_count)
    plan = Plan(SETTINGS, trials, trials, {0: 1}, features=6)
    seed_counts = Counter((job.number, job.folds) for job in plan.jobs(seconds) if isinstance(job, ConfirmJob))
    finalists = [
        judged(trials[number], [RerunReport([1.0], 1.0)] * seed_count, folds)
        for (number, folds), seed_count in seed_counts.items()
    ]
    assert find_confirmation_limit(plan, finalists, has_time_budget) == expected


def test_confirmation_overrules_the_search_and_fewer_folds_are_scaled():
    leader, second = made_up_trials([(7, 0)] * 2)
    lucky = judged(leader, [RerunReport([2.5], 2.5)], folds=1)
    steady = judged(second, [RerunReport([1, 3], 9), RerunReport([3, 5], 9)], folds=3)
    assert lucky.confirmed_kl == 5
    assert list(steady.model_dump().values()) == pytest.approx([1, 7, 3, 3, 2**0.5, 2**0.5, 9, "", 2, 3])
    assert winner_of([lucky, steady]) == steady
    assert winner_of([judged(leader, [RerunReport(problem="diverged")], folds=3)]) is None


def test_finalists_get_new_seeds_the_ensemble_all_rows_and_nothing_is_done_twice(tmp_path):
    with open_driver(tmp_path, confirm=EVERYTHING) as driver:
        trials = run_jobs(driver.create_exploration())
        reruns = run_jobs(phase := driver.create_retraining())
        assert len({job.seed for job in trials + reruns}) == len(trials + reruns)
        assert [(one.seeds, one.folds, one.bank_spread > 0) for one in phase.get_finalists()] == [(2, 3, True)] * 2
    with open_driver(tmp_path, confirm=EVERYTHING) as driver:
        assert not driver.create_retraining().pending_job_count
        assert driver.create_retraining().get_finalists() == phase.get_finalists()
        refitted = {trial for trial, one in driver.pool.candidates.items() if one.on_all_rows}
        assert refitted == driver.pool.get_ensemble().votes.keys()


def test_no_failure_or_delay_of_retraining_costs_the_winner(tmp_path):
    with open_driver(tmp_path, seconds=100) as driver:
        run_jobs(driver.create_exploration())
        phase = driver.create_retraining()
        phase.on_failure(phase.get_next_job(), Failure(FailureType.ERROR, "Traceback\nlost"), "")
        assert winner_of(phase.get_finalists()).problem == "every attempt to confirm it failed: lost"

        driver.clock.elapsed_seconds = 100
        job = (phase := driver.create_retraining()).get_next_job()
        assert (job.folds, phase.get_next_job(), phase.should_cancel(job, is_running=False)) == (1, None, False)
        driver.clock.elapsed_seconds = 111
        finish(phase, job, heartbeat=True)
        winner = winner_of(phase.get_finalists())
        assert (winner.trial, winner.confirmed_kl, winner.problem) == (job.number, None, NO_TIME)
        job = (phase := driver.create_retraining()).get_next_job()
        driver.clock.elapsed_seconds = 122
        assert phase.should_cancel(job, is_running=False)


def test_when_the_only_finalist_diverges_the_next_trial_wins_and_is_confirmed_next(tmp_path):
    with open_driver(tmp_path) as driver:
        run_jobs(driver.create_exploration())
        phase, second = driver.create_retraining(), driver.study.get_ranked_trials()[1].number
        phase.on_report(phase.get_next_job(), RerunReport(problem="diverged with a new seed"), "")
        assert winner_of(phase.get_finalists()).trial == driver.create_retraining().get_next_job().number == second
        assert "a better trial failed" in winner_of(phase.get_finalists()).problem


def test_a_refit_that_diverged_is_not_repeated_by_a_later_command(tmp_path):
    with open_driver(tmp_path, confirm=EVERYTHING) as driver:
        run_jobs(driver.create_exploration())
        phase = driver.create_retraining()
        while job := phase.get_next_job():
            diverging = replace(job, hyper=replace(HYPER, learning_rate=1e4)) if isinstance(job, RefitJob) else job
            phase.on_report(job, next(diverging.run(CV, lambda: False)), "")
    with open_driver(tmp_path, confirm=EVERYTHING) as driver:
        assert not any(candidate.on_all_rows for candidate in driver.pool.candidates.values())
        assert driver.create_retraining().pending_job_count == 0


def test_a_confirmation_is_scored_under_its_own_bank_other_banks_and_none():
    *heartbeats, report = ConfirmJob(0, HYPER, epochs=4 + 1 / 3, seed=1, folds=3, banks=3).run(CV, lambda: True)
    assert heartbeats == [None] * 13, "one for each step"
    assert len({*report.bank_kl, report.noiseless_kl}) == 4
    (alone,) = ConfirmJob(0, HYPER, epochs=4, seed=1, folds=1, banks=1).run(CV, lambda: False)
    training = CV.training(HYPER, 1)
    fold_kl = CV.validation.fold_kl(CV.validation.predict(training.run(4), training.scaled))
    assert alone.bank_kl == [pytest.approx(fold_kl[0], rel=1e-4)]


def test_a_refit_trains_unlike_members_on_all_rows():
    (report,) = RefitJob(0, replace(HYPER, scaling="common"), epochs=2, seed=1, members=2).run(CV, lambda: False)
    np.testing.assert_allclose(report.pack.scaler.shift[:, 0], [ROWS.X.mean(0)] * 2)
    assert not report.pack.weights[0].equal(report.pack.weights[1])


@pytest.mark.parametrize(("kind", "size"), [(RefitJob, [2]), (ConfirmJob, [3, 1])])
def test_a_run_that_diverges_brings_no_result(kind, size):
    (report,) = kind(0, replace(HYPER, learning_rate=1e4), 2, 1, *size).run(CV, lambda: False)
    assert (report.pack, report.bank_kl) == (None, [])
    assert "diverged" in report.problem

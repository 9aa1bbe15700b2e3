"""A later command completes the work that an earlier one had no time for."""

from dataclasses import replace

import pytest
import torch

from tabmixer.search.explore.recovery import Recovery
from tabmixer.spec.settings import ConfirmSettings
from tabmixer.workers.jobs import Failure, FailureType
from tests.search.driving import CV, HYPER, finish, open_driver, run_jobs

CONFIRM = ConfirmSettings(finalists=2, seeds=1, share=1)
DIVERGING = replace(HYPER, learning_rate=1e4)


def cut_trial_short(driver):
    """Runs the next trial for one step."""
    phase = driver.create_exploration()
    job = phase.get_next_job()
    driver.clock.elapsed_seconds = driver.clock.seconds
    finish(phase, job, heartbeat=True)
    return job


@pytest.fixture
def directory(tmp_path):
    """Of a search whose first trial is complete, and whose second was cut short and then retrained as a finalist."""
    with open_driver(tmp_path, trials=1) as driver:
        run_jobs(driver.create_exploration())
    with open_driver(tmp_path, seconds=100, trials=2, confirm=CONFIRM) as driver:
        cut_trial_short(driver)
        driver.clock.elapsed_seconds = 0
        run_jobs(driver.create_retraining())
        assert driver.study.get_trial(1).needs_rerun
        assert {finalist["trial"]: finalist["epochs"] for finalist in driver.study.attributes["finalists"]}[1] == 1
    return tmp_path


def test_a_trial_that_was_cut_short_ends_as_if_it_never_had_been(directory, tmp_path_factory):
    outcomes = []
    for path in directory, tmp_path_factory.mktemp("uninterrupted"):
        with open_driver(path, trials=2, confirm=CONFIRM) as driver:
            run_jobs(driver.create_exploration())
            run_jobs(retraining := driver.create_retraining())
            trials = [driver.study.get_optuna_trial(trial.number) for trial in driver.study.get_trials()]
            ignored = dict.fromkeys(["seconds", "reruns"])
            records = [(trial.value, trial.intermediate_values, trial.user_attrs | ignored) for trial in trials]
            outcomes.append((records, retraining.get_finalists(), driver.pool.get_ensemble()))
    assert outcomes[0] == outcomes[1]
    with open_driver(directory, trials=2, confirm=CONFIRM) as driver:
        assert driver.create_exploration().pending_job_count == driver.create_retraining().pending_job_count == 0


def test_a_rerun_comes_before_new_trials_but_only_with_time_to_get_further(directory):
    with open_driver(directory, seconds=100, trials=3) as driver:
        assert driver.create_exploration().get_next_job().number == 1
        driver.study._records[1] = replace(driver.study.get_trial(1), seconds=60)
        assert driver.create_exploration().get_next_job().number == 2


def test_a_rerun_that_gets_no_further_or_fails_leaves_the_trial_for_the_next_command(directory):
    with open_driver(directory, seconds=100, trials=2) as driver:
        before = driver.study.get_trials()
        phase, failure = driver.create_exploration(), Failure(FailureType.WORKER_LOST, "the actor died")
        phase.on_retry_scheduled(job := phase.get_next_job(), failure, "")
        phase.on_failure(phase.prepare_retry(job), failure, "")
        assert cut_trial_short(driver) == job
        assert driver.study.get_trials() == before


def test_a_rerun_that_diverges_keeps_the_shorter_result_and_is_not_repeated(directory):
    with open_driver(directory, trials=2) as driver:
        before = driver.study.get_trial(1)
        phase = driver.create_exploration()
        finish(phase, replace(phase.get_next_job(), hyperparameters=DIVERGING))
    with open_driver(directory, trials=2) as driver:
        after = driver.study.get_trial(1)
        assert (after.state, after.value, 1 in driver.pool.candidates) == (before.state, before.value, True)
        assert after.detail.startswith("it diverged when it was trained further")
        assert driver.create_exploration().pending_job_count == 0


def test_recovery_restores_the_trials_own_model(tmp_path):
    with open_driver(tmp_path, trials=2) as driver:
        run_jobs(driver.create_exploration())
        original = dict(driver.pool.candidates)
        driver.pool.candidates.keep_only([])
        assert len(run_jobs(Recovery(driver.context), CV)) == 2
        for number, candidate in driver.pool.candidates.items():
            assert candidate.seed == original[number].seed
            assert torch.equal(candidate.pack.weights, original[number].pack.weights)


def test_a_recovery_that_diverged_is_not_repeated(tmp_path):
    with open_driver(tmp_path, trials=2) as driver:
        run_jobs(driver.create_exploration())
        driver.pool.candidates.keep_only([0])
        recovery = Recovery(driver.context)
        finish(recovery, replace(recovery.get_next_job(), hyperparameters=DIVERGING))
    with open_driver(tmp_path, trials=2) as driver:
        assert (list(driver.pool.candidates), Recovery(driver.context).pending_job_count) == ([0], 0)

from dataclasses import replace

import pytest
import torch

from tabmixer.errors import InputError
from tabmixer.metrics import kl
from tabmixer.runs import candidates
from tabmixer.runs.candidates import Candidates
from tabmixer.runs.trial_record import Origin
from tabmixer.search import candidate_pool
from tabmixer.search.explore import phase as explore
from tabmixer.search.trial import TrialJob, TrialReport
from tabmixer.spec.settings import AshaSettings, ConfirmSettings
from tabmixer.spec.space import Choices, Range, Space
from tabmixer.training.curve import Curve
from tabmixer.workers.jobs import Failure, FailureType, JobDecision
from tests.search.driving import CV, HYPER, ROWS, finish, open_driver, run_jobs

HOPELESS = Space({"learning_rate": Choices((1e-9, 2e-9, 0.006))}, HYPER)
RUNG_AT_2 = AshaSettings(min_epochs=2, max_epochs=4)


def about(driver, name):
    return [trial.to_attributes()[name] for trial in driver.study.get_trials()]


def test_the_preset_and_the_portfolio_come_first_and_then_the_sampler(tmp_path):
    with open_driver(
        tmp_path, portfolio=[{"alpha": 0.1, "depth": 9}, {"alpha": 9.0}, {"alpha": 0.7}, {"alpha": 2.0}]
    ) as driver:
        assert [job.hyperparameters.alpha for job in run_jobs(driver.create_exploration())][:3] == [HYPER.alpha, 2, 0.7]
        assert about(driver, "origin") == ["portfolio"] * 3 + ["sampled"]


@pytest.mark.parametrize(("leeway", "second"), [(100, "max_epochs"), (1.01, "asha")])
def test_a_pruned_trial_leaves_its_model_and_the_portfolio_gets_leeway(tmp_path, monkeypatch, leeway, second):
    monkeypatch.setattr(explore, "PORTFOLIO_PRUNING_TOLERANCE", leeway)
    portfolio = [{"learning_rate": 0.006}, {"learning_rate": 1e-9}]
    with open_driver(tmp_path, portfolio=portfolio, space=HOPELESS, asha=RUNG_AT_2) as driver:
        run_jobs(driver.create_exploration())
        assert about(driver, "ended") == ["max_epochs", second, "asha"]
        assert about(driver, "epochs")[::2] == [4, 2]
    assert list(Candidates(tmp_path / "candidates")) == [0, 1, 2]


def test_a_trials_predictions_are_its_best_epochs_under_each_bank_and_are_bounded(monkeypatch):
    job = TrialJob(
        0, replace(HYPER, learning_rate=0.05, ema_decay=0), 0, AshaSettings(99, 99, patience=3), bank_count=3
    )
    report, candidate = job.run(CV, lambda: False)
    by_bank = [kl(ROWS.judged_truth(), held_out.numpy()).mean() for held_out in candidate.held_out]
    assert report.curve.best_epoch < report.curve.last_epoch
    assert by_bank[0] == pytest.approx(report.curve.best_kl, rel=1e-5) == report.metrics["kl"]
    assert len(set(by_bank)) == 3
    monkeypatch.setattr(candidates, "_MOST_HELD_OUT_VALUES", 100)
    assert ROWS.judged_truth().shape == (20, 4)


def test_out_of_time_a_trial_is_scored_within_its_epoch_and_a_retry_is_dropped(tmp_path):
    with open_driver(tmp_path, seconds=100) as driver:
        phase = driver.create_exploration(slot_count=2)
        first, running, waiting, hung = (phase.get_next_job() for _ in range(4))
        finish(phase, first)
        phase.on_retry_scheduled(waiting, Failure(FailureType.WORKER_LOST, "the actor died"), "")
        assert not phase.should_cancel(waiting, is_running=False)
        driver.clock.elapsed_seconds = 99
        assert phase.should_cancel(waiting, is_running=False)
        phase.on_cancel(waiting, is_running=False)
        assert not phase.should_cancel(running, is_running=True)
        finish(phase, running, heartbeat=True)
        driver.clock.elapsed_seconds = 110
        assert phase.should_cancel(hung, is_running=True)
        phase.on_cancel(hung, is_running=True)
        assert (phase.get_next_job(), phase.pending_job_count) == (None, 0)
        assert about(driver, "ended") == ["max_epochs", "time_budget", "error", "interrupted"]
        cut_short = driver.study.get_trial(1)
        assert (cut_short.epoch_count, cut_short.best_length) == (1, pytest.approx(1 / 3))
        assert list(driver.pool.candidates) == [0, 1]


def test_without_a_model_nothing_is_cancelled(tmp_path):
    with open_driver(tmp_path, seconds=1) as driver:
        driver.clock.elapsed_seconds = 50
        phase = driver.create_exploration()
        job = phase.get_next_job()
        assert (phase.get_next_job(), phase.is_required) == (None, True)
        assert not phase.should_cancel(job, is_running=False)
        assert phase.on_report(job, TrialReport(1, seconds=0.1), "") is JobDecision.CONTINUE


def test_a_trial_that_runs_out_of_memory_alone_on_a_free_gpu_is_pruned(tmp_path):
    with open_driver(tmp_path) as driver:
        phase = driver.create_exploration()
        phase.on_failure(phase.get_next_job(), Failure(FailureType.OUT_OF_MEMORY, "CUDA out of memory"), "host: L4")
        trial = driver.study.get_trial(0)
        assert (trial.state.name, trial.stop_reason, trial.detail) == ("PRUNED", "out_of_memory", "CUDA out of memory")


def test_concurrency_ramps_up_as_trials_finish(tmp_path):
    with open_driver(tmp_path, trials=100) as driver:
        phase = driver.create_exploration(slot_count=64)
        jobs = list(iter(phase.get_next_job, None))
        assert (len(jobs), phase.pending_job_count) == (25, 75)
        finish(phase, jobs[0])
        assert len(list(iter(phase.get_next_job, None))) == 2


def test_a_portfolio_entry_takes_the_presets_value_for_what_it_does_not_name(tmp_path):
    varied = {"alpha": Range(0.0, 2.0), "beta": Range(0.1, 2.0), "aug_floor": Choices((0.0, 0.5))}
    space = Space(varied | {"init": Choices(("random", "mean")), "pretrain_epochs": Choices((2, 0))}, HYPER)
    with open_driver(tmp_path, portfolio=[{"alpha": index / 4} for index in range(1, 5)], space=space) as driver:
        jobs = iter(driver.create_exploration().get_next_job, None)
        expected = [replace(HYPER, alpha=index / 4, aug_floor=0.5) for index in range(1, 5)]
        assert [job.hyperparameters for job in jobs] == expected


def test_a_long_trial_stops_in_time_for_a_fifth_of_retraining(tmp_path):
    with open_driver(tmp_path, seconds=1000) as driver:
        phase = driver.create_exploration()
        job = phase.get_next_job()
        for driver.clock.elapsed_seconds, answer in (790, JobDecision.CONTINUE), (800, JobDecision.STOP):
            assert phase.on_report(job, TrialReport(1, seconds=driver.clock.elapsed_seconds), "") is answer


@pytest.mark.parametrize(("limit", "value"), [("MAX_SPARE_CANDIDATES", 4), ("MAX_SPARE_BYTES", 100_000)])
def test_the_pool_is_bounded_and_keeps_the_leader(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(candidate_pool, limit, value)
    with open_driver(tmp_path, trials=20, confirm=ConfirmSettings(finalists=1, ensemble=2)) as driver:
        run_jobs(driver.create_exploration())
        files = list((tmp_path / "candidates").iterdir())
        assert len(files) == len(driver.pool.candidates) <= 8
        assert driver.study.get_ranked_trials()[0].number in driver.pool.candidates


def test_a_thinned_pool_takes_only_a_trial_that_is_good_or_helps_or_is_of_the_portfolio(tmp_path, monkeypatch):
    monkeypatch.setattr(candidate_pool, "MAX_SPARE_CANDIDATES", 4)
    with open_driver(tmp_path, trials=6, confirm=ConfirmSettings(finalists=1, ensemble=2)) as driver:
        run_jobs(driver.create_exploration())
        targets = torch.tensor(ROWS.judged_truth()).float()[None]
        useless = (1 / (targets + 1e-3)).softmax(2)

        def is_admitted(predictions, kl, origin=Origin.SAMPLED):
            report = TrialReport(1, Curve({1: kl}, 1), screening_predictions=predictions)
            return driver.pool.would_admit(driver.study.start_trial({}, {}, origin).number, report)

        assert not is_admitted(useless, 9.0)
        assert is_admitted(targets, 9.0)
        assert is_admitted(useless, 9.0, Origin.PORTFOLIO)
        assert is_admitted(useless, driver.study.get_ranked_trials()[0].value)


@pytest.mark.parametrize("is_admitted", [False, True])
def test_the_weights_are_requested_only_if_the_pool_admits_the_trial(tmp_path, is_admitted):
    with open_driver(tmp_path) as driver:
        driver.pool.would_admit = lambda *_: is_admitted
        phase = driver.create_exploration()
        assert finish(phase, phase.get_next_job()) == 1 + is_admitted
        assert (driver.study.get_trial(0).state.name, 0 in driver.pool.candidates) == ("COMPLETE", is_admitted)
        assert (tmp_path / "candidates" / "trial-0.safetensors").exists() == is_admitted


def test_candidates_reopen_as_they_were_and_only_our_own_files_are_touched(tmp_path):
    with open_driver(tmp_path, trials=2) as driver:
        run_jobs(driver.create_exploration())
        held, chosen = driver.pool.candidates, driver.pool.get_ensemble()
        held.put(7, held[0])
    (tmp_path / "candidates" / "trial-7 notes.txt").touch()
    with open_driver(tmp_path) as driver:
        assert driver.pool.get_ensemble() == chosen
        assert torch.equal(driver.pool.candidates[1].pack.weights, held[1].pack.weights)
    names = sorted(path.name for path in (tmp_path / "candidates").iterdir())
    assert names == ["trial-0.safetensors", "trial-1.safetensors", "trial-7 notes.txt"]
    (tmp_path / "candidates" / names[1]).write_bytes(b"cut")
    with pytest.raises(InputError, match=r"trial-1\.safetensors is damaged"):
        Candidates(tmp_path / "candidates")


def test_the_estimate_waits_for_a_few_trials_and_counts_the_slots(tmp_path):
    with open_driver(tmp_path, trials=3) as driver:
        assert driver.create_exploration().get_status().remaining_seconds is None
        run_jobs(driver.create_exploration())
    with open_driver(tmp_path, trials=3003) as driver:
        one, four = (
            driver.create_exploration(slots).get_status().remaining_seconds - driver.time.estimate_remaining_seconds(0)
            for slots in (1, 4)
        )
        assert one == pytest.approx(4 * four) == pytest.approx(1200 * sum(about(driver, "seconds")), rel=0.01)

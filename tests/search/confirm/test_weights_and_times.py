from dataclasses import replace

import numpy as np
import pytest

from tabmixer.metrics import kl
from tabmixer.model.backend import Backend
from tabmixer.runs import candidates
from tabmixer.search.confirm.rerun import ConfirmJob
from tabmixer.search.trial import TrialJob
from tabmixer.spec.settings import ConfirmSettings
from tests.search.driving import HYPER, ROWS, SETTINGS, open_driver, run_jobs

WEIGHTED = replace(ROWS, weights=np.random.default_rng(0).lognormal(0, 2, 60))
TIMED = replace(ROWS, fold_of=np.repeat([-1, 0, 1, 2], [30, 10, 10, 10]), times=np.arange(60.0))


def test_a_trial_its_held_out_predictions_and_its_confirmation_agree_on_the_weighted_score():
    cv = WEIGHTED.to_device(Backend())
    *_, report, candidate = TrialJob(0, HYPER, 1, SETTINGS.asha, bank_count=1).run(cv, lambda: False)
    by_row = kl(WEIGHTED.judged_truth(), candidate.held_out[0].numpy())
    (again,) = ConfirmJob(0, HYPER, report.best_length, 1, folds=3, banks=1).run(cv, lambda: False)
    expected = pytest.approx(np.average(by_row, weights=WEIGHTED.judged_weights()), rel=1e-4)
    assert [report.curve.best_kl, report.metrics["kl"], again.bank_kl[0]] == [expected] * 3
    assert by_row.mean() != expected


def test_a_sample_of_the_judged_rows_keeps_its_own_weights(monkeypatch):
    monkeypatch.setattr(candidates, "_MOST_HELD_OUT_VALUES", 100)
    rows = replace(ROWS, weights=ROWS.D[:, 0])
    first_degrees = rows.judged_truth()[:, 0]
    np.testing.assert_allclose(rows.judged_weights(), first_degrees / first_degrees.mean())


def test_in_time_order_a_trial_that_is_cut_short_has_trained_on_all_rows():
    reports = TrialJob(0, replace(HYPER, scaling="common"), 1, SETTINGS.asha, 1).run(
        TIMED.to_device(Backend()), lambda: True
    )
    next(reports)
    reports.send(True)
    candidate = next(reports)
    np.testing.assert_allclose(candidate.pack.scaler.shift[:, 0], [TIMED.X.mean(0)])
    assert (candidate.on_all_rows, candidate.held_out.shape) == (True, (1, 30, 4))


def test_in_time_order_the_chosen_trials_still_get_more_members_when_there_is_time(tmp_path, monkeypatch):
    monkeypatch.setattr("tests.search.driving.ROWS", TIMED)
    cv = TIMED.to_device(Backend())
    with open_driver(tmp_path, trials=2, confirm=ConfirmSettings(finalists=1, seeds=1, banks=1, share=1)) as driver:
        run_jobs(driver.create_exploration(), cv)
        assert [len(one.pack) for one in driver.pool.candidates.values()] == [1, 1]
        run_jobs(phase := driver.create_retraining(), cv)
        assert all(len(driver.pool.candidates[trial].pack) > 1 for trial in driver.pool.get_ensemble().votes)
        assert [one.folds for one in phase.get_finalists()] == [3]
        assert not driver.create_retraining().pending_job_count

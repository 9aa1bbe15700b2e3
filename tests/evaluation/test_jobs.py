from time import sleep
from unittest.mock import Mock

import pytest

from tabmixer.cli.main import main
from tabmixer.config import Hyperparameters
from tabmixer.data.in_memory import checked_dataset
from tabmixer.errors import RunError
from tabmixer.evaluation import driver
from tabmixer.evaluation.jobs import FoldJob, FoldJobs
from tabmixer.evaluation.methods import MEAN, Method
from tabmixer.evaluation.protocol import Cell, Protocol, Score
from tabmixer.model.backend import Backend
from tabmixer.training.final import Recipe
from tabmixer.workers import heartbeats
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.jobs import JobDecision
from tests.support import make_data

SMALL = Method("small", Recipe(Hyperparameters(depth=1, width=8, channels=8), 30))


def run_fold(method, protocol):
    return list(FoldJob(method, Cell(method, 0, 0)).run((protocol, Backend()), lambda: True))


def test_a_fold_sends_heartbeats_while_it_trains_and_they_count_as_no_result(monkeypatch):
    monkeypatch.setattr(heartbeats, "_POLL_INTERVAL_SECONDS", 0.005)
    reports = run_fold(SMALL, Protocol(checked_dataset("made", *make_data()), 2, 0))
    save_result = Mock()
    phase = FoldJobs("folds", [], save_result, {}, TimeBudget(None))
    *decisions, last_decision = (phase.on_report(FoldJob(SMALL), report, "") for report in reports)
    assert (set(decisions), last_decision) == ({JobDecision.CONTINUE}, JobDecision.FINISHED)
    assert isinstance(save_result.call_args.args[1], Score)
    assert save_result.call_count == phase.get_status().done_count == 1


@pytest.mark.parametrize("method", [SMALL, MEAN])
def test_a_fold_that_hangs_sends_no_heartbeat(method):
    assert run_fold(method, Mock(score=lambda *arguments: sleep(0.3) or "result")) == ["result"]


def test_the_workers_get_the_timeout_and_the_backend(data_file, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(driver, "open_worker_pool", open_pool := Mock(side_effect=RunError))
    arguments = [
        "--data",
        str(data_file),
        "--out",
        str(tmp_path / "out"),
        "--trial-timeout",
        "7s",
        "--backend",
        "torch",
    ]
    assert main(["evaluate", *arguments]) == 1
    options = open_pool.call_args.args[0]
    assert (options.trial_timeout, options.backend) == (7, "torch")

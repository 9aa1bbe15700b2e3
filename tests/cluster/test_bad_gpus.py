"""Searches on two nodes with two logical GPUs each, of which some are bad."""

import socket
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest
from optuna.trial import TrialState

from tests.cluster.support import inject_faults, start_cluster
from tests.search.support import Search, finish, wait_until

pytestmark = pytest.mark.slow

BAD_GPU_ID = 101
SPACE = """\
data: data.mat
validation: {folds: 2, test_fraction: 0}
asha: {min_epochs: 2, max_epochs: 6}
confirm: {finalists: 1, seeds: 1}
space: {width: 8, channels: 8, aug_scale: {low: 0, high: 1}, alpha: {low: 0, high: 2}, scaling: [auto, common]}
"""


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    search = Search(tmp_path_factory.mktemp("bad_gpus"), SPACE)
    with start_cluster(search) as send_command:
        send_command("add 2")
        send_command("add 2")
        yield search


def count_trials_by_gpu(trials):
    return Counter(int(trial.user_attrs["worker"].rpartition("#")[2]) for trial in trials)


def check_search_with_faults(search, faults):
    """No trial of 100 is lost, each ran on a healthy GPU, and each bad GPU is named once."""
    inject_faults(search, faults)
    search.out = search.folder / " and ".join(faults.values())
    console = search.run("--trials", 100, "--out", search.out)
    search.assert_whole(100)
    trials = search.study().trials
    failed = [trial for trial in trials if trial.state == TrialState.FAIL]
    finished = [trial for trial in trials if trial.state != TrialState.FAIL]
    assert {trial.user_attrs["ended"] for trial in finished} <= {"asha", "max_epochs", "no_improvement"}
    assert {trial.user_attrs.get("retry_of") for trial in trials} - {None} == {trial.number for trial in failed}
    assert not count_trials_by_gpu(finished).keys() & faults.keys()
    assert count_trials_by_gpu(failed).keys() <= faults.keys()
    assert len(failed) <= 12 * len(faults)
    assert [console.count(f"GPU {gpu_id} of {socket.gethostname()}") for gpu_id in faults] == [1] * len(faults)
    assert console.count("Warning") == len(faults)
    assert search.has_the_model_of(search.summary())


def test_three_bad_gpus_of_four_cost_no_trial(search):
    check_search_with_faults(search, {100: "crowded", 101: "too old", 103: "broken"})


def test_an_evaluation_loses_no_method_to_a_gpu_that_fails_its_self_test(search):
    inject_faults(search, {BAD_GPU_ID: "failing its self-test"})
    (search.folder / "small.yaml").write_text("{depth: 1, width: 8, epochs: 2}")
    arguments = "evaluate --data data.mat --methods small.yaml --out tables"
    command = [sys.executable, "-m", "tabmixer", *arguments.split()]
    console = subprocess.check_output(command, cwd=search.folder, env=search.environment, text=True)
    assert console.count(f"GPU {BAD_GPU_ID} of {socket.gethostname()} is unusable") == 1
    assert pd.read_csv(search.folder / "tables" / "comparison.csv").folds.tolist() == [50, 50]


def test_four_slots_use_four_gpus_and_the_portfolio_runs_first_though_promised_gpus_never_come(search):
    inject_faults(search, {})
    search.out = search.folder / "promised"
    search.environment["TABMIXER_MAX_GPUS"] = "8"
    with search.started("--trials", 10**5, "--slots", 4, "--out", search.out) as driver:
        del search.environment["TABMIXER_MAX_GPUS"]
        wait_until(lambda: search.count("COMPLETE", "PRUNED") >= 20)
        wait_until(lambda: len(count_trials_by_gpu(search.study().get_trials(states=[TrialState.PRUNED]))) == 4)
        driver.terminate()
        finish(driver, code=130)
    first_trials = search.study().trials[:10]
    assert [trial.user_attrs["origin"] for trial in first_trials] == ["portfolio"] * 8 + ["sampled"] * 2
    assert all(trial.value for trial in first_trials)

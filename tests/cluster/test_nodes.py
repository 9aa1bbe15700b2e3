"""Searches on a real Ray cluster of several nodes on loopback. Its GPUs are logical: the work runs on the CPU."""

import json
import socket
import subprocess
import sys

import pandas as pd
import pytest

from tabmixer import load
from tests.cluster.support import inject_faults, start_cluster
from tests.search.support import SLOW, Search, failures, finish, midway, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def search(tmp_path):
    return Search(tmp_path, SLOW)


@pytest.fixture
def cluster(search):
    with start_cluster(search) as send_command:
        yield send_command


def launched_with(search, kind):
    config = {"available_node_types": {"worker": kind}}
    (search.folder / "home" / "ray_bootstrap_config.yaml").write_text(json.dumps(config))


def read_until(driver, text):
    seen = ""
    while text not in seen:
        seen += (line := driver.stdout.readline())
        assert line, seen + driver.stderr.read()
    return seen


def test_it_joins_asks_for_workers_uses_them_as_they_come_and_survives_losing_one(search, cluster):
    launched_with(search, {"max_workers": 3, "resources": {"GPU": 1}})
    with search.started("--trials", 24) as driver:
        start = read_until(driver, "6 waiting for a worker")
        wait_until(lambda: cluster("demand") == 3)
        read_until(driver, "baseline extra trees: fitted")
        assert search.count("COMPLETE", "PRUNED") == 0, "the head's cores must not take the trials"
        cluster("add")
        kept = midway(search, 3)
        cluster("remove")
        wait_until(lambda: search.count("FAIL"))
        cluster("add")
        rest = finish(driver)
    assert f"Joined the Ray cluster at {cluster.address}." in start
    assert "GPU workers | up to 6 slots, 0 now" in start
    assert f"Training on {socket.gethostname()}: CPU" in rest
    search.assert_whole(24, kept)
    assert {failure["ended"] for failure in failures(search)} == {"error"}
    assert sum(map(len, load(search.out).model_.packs)) == search.summary()["ensemble"]["members"]
    wait_until(lambda: cluster("demand") == 0)


def test_an_evaluation_trains_in_gpu_slots_and_then_fits_baselines_on_cores(search, cluster):
    (search.folder / "small.yaml").write_text("{depth: 1, width: 8, epochs: 2}")
    cluster("add")
    arguments = "evaluate --data data.mat --methods small.yaml --repeats 1 --folds 2 --out tables"
    command = [sys.executable, "-m", "tabmixer", *arguments.split()]
    console = subprocess.check_output(command, cwd=search.folder, env=search.environment, text=True)
    assert "4 folds to score | GPU workers" in console
    assert console.count("0/2 folds") >= 1
    assert pd.read_csv(search.folder / "tables" / "comparison.csv").folds.tolist() == [2, 2]


def test_machines_of_unknown_hardware_are_waited_for(search, cluster):
    launched_with(search, {"max_workers": 2, "resources": {}})
    with search.started("--trials", 2, "--address", cluster.address) as driver:
        read_until(driver, "0/2 workers joined")
        assert search.study().trials == []
        cluster("add")
        assert "GPU workers | up to 2 slots, 2 now" in finish(driver)
    search.assert_whole(2)


def test_a_time_budget_delivers_a_model_though_promised_workers_never_come(search, cluster):
    search.environment["TABMIXER_MAX_GPUS"] = "4"
    assert "no worker became available within the time budget" in search.run("--time-budget", "1s", code=1)
    cluster("add")
    assert "time budget" in search.run("--trials", 1000, "--time-budget", "25s")
    assert search.count("RUNNING") == search.count("FAIL") == 0
    assert [trial.user_attrs["origin"] for trial in search.study().trials[:2]] == ["portfolio"] * 2
    assert search.has_the_model_of(search.summary())


def test_a_gpu_that_torch_cannot_use_ends_the_search_at_once_with_the_remedy(search, cluster):
    inject_faults(search, {100: "absent"})
    cluster("add")
    console = search.run(code=1)
    assert f"cannot use the GPU of {socket.gethostname()}" in console
    assert "--device cpu" in console
    assert "Traceback" not in console
    assert search.study().trials == []


def test_a_request_that_can_never_be_met_fails_at_once(search, cluster):
    assert "asks for a GPU, but the cluster has 0 GPUs and 2 cores" in search.run("--device", "gpu", code=2)
    launched_with(search, {"max_workers": 3, "resources": {"GPU": 1}})
    assert "7 slots are asked for, but the cluster has 3 GPUs" in search.run("--slots", 7, code=2)
    search.environment["RAY_AUTH_TOKEN"] = "wrong"
    assert "cannot join the Ray cluster" in search.run(code=1)
    assert search.study().trials == []


def test_an_address_without_a_cluster_is_refused(search):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "no Ray cluster answers" in search.run("--address", f"127.0.0.1:{unused.getsockname()[1]}", code=2)
    assert "must be HOST:PORT" in search.run("--address", "ray://127.0.0.1:1", code=2)

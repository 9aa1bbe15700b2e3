import json
import os
import subprocess
import sys
from unittest.mock import Mock

import psutil
import pytest

from tabmixer.errors import RunError
from tabmixer.workers.ray import runtime
from tabmixer.workers.ray.runtime import get_cluster_address
from tests.search.support import Search, wait_until

PROGRAM = """
import json, os, sys, time, psutil
from unittest.mock import patch
from tabmixer.workers.ray.runtime import start_ray
from tabmixer.workers.ray import runtime

def fail_once(*arguments, initialize=runtime._initialize_private_ray):
    runtime._initialize_private_ray = initialize
    with patch("ray._private.node.Node.start_raylet", side_effect=Exception("It timed out. Read the logs.")):
        initialize(*arguments)

runtime._initialize_private_ray, retries = fail_once, []
naps, sleep = [], time.sleep
time.sleep = lambda seconds: naps.append(seconds) or sleep(seconds)

def get_children():
    return [child for child in psutil.Process().children() if child.status() != "zombie"]

def named(word):
    return next(child for child in get_children() if word in " ".join(child.cmdline()))

class Probe:
    def look(self):
        return {"parent": os.getppid(), "has torch": "torch" in sys.modules, "given": os.environ["GIVEN"]}

with start_ray(None, 0, retries.append):
    import ray

    seen = {"naps": naps[:], "server": named("fork_server").pid, "raylet": " ".join(named("raylet/raylet").cmdline())}
    seen["retries"] = retries
    seen["head count"] = sum(child.name() == "gcs_server" for child in get_children())
    for name in "forked", "without the server":
        probe = ray.remote(runtime_env={"env_vars": {"GIVEN": name}})(Probe).remote()
        seen[name] = ray.get(probe.look.remote())
        if name == "forked":
            (server := named("fork_server")).kill()
            server.wait()
print(json.dumps(seen))
"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    search = Search(tmp_path_factory.mktemp("runtime") / "here")
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=search.environment, cwd=search.folder)
    wait_until(lambda: not search.processes())
    return json.loads(output.splitlines()[-1])


@pytest.mark.slow
def test_a_worker_is_a_fork_that_has_its_imports_and_the_environment_that_ray_gave_it(seen):
    assert seen["forked"] == {"parent": seen["server"], "has torch": True, "given": "forked"}


@pytest.mark.slow
def test_workers_still_start_once_the_fork_server_has_died(seen):
    worker = seen["without the server"]
    assert (worker["has torch"], worker["given"]) == (False, "without the server")


@pytest.mark.slow
def test_ray_starts_without_a_seconds_sleep_or_a_dashboards_agent(seen):
    assert max(seen["naps"]) < 1
    assert " --minimal" in seen["raylet"]


@pytest.mark.slow
def test_a_failed_start_is_retried_and_leaves_no_process(seen):
    assert seen["retries"] == ["Ray did not start: It timed out. Trying again (2 of 3)."]
    assert seen["head count"] == 1


def test_a_start_that_always_fails_is_one_line(monkeypatch):
    attempt_start = Mock(side_effect=runtime._StartError("It timed out"))
    monkeypatch.setattr(runtime, "_attempt_start", attempt_start)
    with (
        pytest.raises(RunError, match=r"^Ray did not start in 3 attempts: It timed out\. .*$"),
        runtime.start_ray(None, 0),
    ):
        pass
    assert attempt_start.call_count == 3


def test_a_full_temporary_directory_is_named_before_ray_starts(monkeypatch):
    monkeypatch.setattr(runtime.shutil, "disk_usage", lambda path: Mock(free=4096))
    with pytest.raises(RunError, match=r"is full\. Free space, or set TMPDIR"), runtime.start_ray(None, 0):
        pass


def test_only_the_users_own_ray_is_joined_unasked(tmp_path, monkeypatch):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setenv("RAY_TMPDIR", str(tmp_path))
    (tmp_path / "ray").mkdir()
    (tmp_path / "ray" / "ray_current_cluster").write_text("127.0.0.1:1")
    assert get_cluster_address(None) is None
    with subprocess.Popen(
        [sys.executable, "-c", "input()", "--gcs-address=127.0.0.1:1"], stdin=subprocess.PIPE
    ) as raylet:
        wait_until(psutil.Process(raylet.pid).cmdline)
        assert get_cluster_address(None) == "127.0.0.1:1"
        monkeypatch.setattr(os, "getuid", lambda: psutil.Process().uids().real + 1)
        assert get_cluster_address(None) is None
        assert get_cluster_address("127.0.0.1:1") == "127.0.0.1:1"
        raylet.kill()

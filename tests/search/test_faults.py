"""Real processes killed, stopped and starved. No fault may cost a finished trial."""

import os
import re
import signal
import subprocess
import sys

import pytest

from tests.search.support import SLOW, Search, failures, finish, midway, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def search(tmp_path):
    return Search(tmp_path, SLOW)


def test_sigkill_of_the_driver_at_start_in_the_search_and_in_confirmation(search):
    moments = [
        lambda: any("raylet" in process.name() for process in search.processes()),
        lambda: search.count("COMPLETE", "PRUNED") >= 3 and search.count("RUNNING"),
        lambda: search.count("COMPLETE", "PRUNED") == 10,
    ]
    kept = {}
    for moment in moments:
        with search.started() as driver:
            wait_until(moment)
            driver.kill()
        wait_until(lambda: not search.processes())
        assert kept.items() <= search.finished().items()
        kept = search.finished()
    search.run()
    search.assert_whole(10, kept)
    assert {failure["ended"] for failure in failures(search)} == {"interrupted"}


@pytest.mark.parametrize("written", ["model.json", "best.yaml"])
def test_sigkill_while_the_results_are_written(tmp_path, written):
    search = Search(tmp_path)
    die = f"""
import os, pathlib
replace = pathlib.Path.replace
pathlib.Path.replace = lambda draft, path: os.kill(os.getpid(), 9) if path.name == "{written}" else replace(draft, path)
"""
    search.run("--trials", 3, prelude=die, code=-signal.SIGKILL)
    kept = search.finished()
    search.run("--trials", 3)
    search.assert_whole(3, kept)
    assert search.has_the_model_of(search.summary())
    assert search.summary()["test_scorings"] == 1
    assert not list(search.out.rglob("*.draft"))


def test_ctrl_c_and_sigterm_stop_cleanly_and_say_how_to_resume(search):
    kept = {}
    # A terminal and a batch system signal the whole group; `kill` only the driver.
    for send, number in (os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.killpg, signal.SIGTERM):
        # Counted anew: more trials than were kept may have finished, and the signal must wait for this command's own.
        before = search.count("COMPLETE", "PRUNED")
        with search.started("--trials", 1000) as driver:
            kept = midway(search, before + 1)
            send(driver.pid, number)
            assert "run the same command again to resume" in finish(driver, code=130)
        assert search.count("RUNNING") == 0
        assert search.processes() == []
    trials = len(search.finished()) + 3
    search.run("--trials", trials)
    search.assert_whole(trials, kept)


def test_a_killed_worker_costs_only_a_retry(search):
    # From inside the job: a kill from outside can come after the last trial, or find an idle worker.
    die = f"""
import os, pathlib, time
from tabmixer.search.confirm import plan
from tabmixer.search.explore import phase
class Trial(phase.TrialJob):
    def run(self, *arguments):
        for report in super().run(*arguments):
            if self.number == 2 and getattr(report, "stop_reason", None):
                while not os.path.exists("{search.folder}/go"):
                    time.sleep(0.02)
                os.kill(os.getpid(), 9)
            yield report
class Confirmation(plan.ConfirmJob):
    def run(self, *arguments):
        if not (mark := pathlib.Path("{search.folder}", "killed")).exists():
            mark.touch()
            os.kill(os.getpid(), 9)
        yield from super().run(*arguments)
phase.TrialJob, plan.ConfirmJob = Trial, Confirmation
"""
    with search.started("--trials", 5, prelude=die) as driver:
        kept = midway(search)
        (search.folder / "go").touch()
        finish(driver)
    search.assert_whole(5, kept)
    (failure,) = failures(search)
    assert re.search("actor .*(died|is unavailable)", failure["detail"])
    assert (search.folder / "killed").exists()
    assert all(finalist["confirmed_kl"] for finalist in search.summary()["finalists"])


def test_a_trial_that_hangs_costs_only_a_retry(search):
    freeze = """
import os, signal
from tabmixer.search.explore import phase
class Freezing(phase.TrialJob):
    def run(self, cv, is_heartbeat_due):
        if self.number == 2:
            os.kill(os.getpid(), signal.SIGSTOP)
        yield from super().run(cv, is_heartbeat_due)
phase.TrialJob = Freezing
"""
    search.run("--trials", 5, "--trial-timeout", "10s", prelude=freeze)
    search.assert_whole(5)
    assert [failure["detail"] for failure in failures(search)] == ["no heartbeat for 10 s (see --trial-timeout)"]
    assert search.processes() == []


def test_an_error_in_every_trial_stops_early_and_is_shown_and_the_next_command_retries(search):
    broken = """
from tabmixer.search.explore import phase
class Broken(phase.TrialJob):
    def run(self, cv, is_heartbeat_due):
        yield {}["the missing key"]
phase.TrialJob = Broken
"""
    message = search.run("--trials", 1000, "--slots", 2, prelude=broken, code=1)
    assert "error: 3 configurations in a row failed" in message
    assert message.rstrip().endswith("KeyError: 'the missing key'")
    assert len(failures(search)) <= 12
    first = search.study().trials[0].params
    search.run("--trials", 4)
    search.assert_whole(4)
    assert first in [params for params, _ in search.finished().values()]


def test_a_second_driver_is_refused_and_a_reader_does_no_harm(search):
    with search.started("--trials", 30) as driver:
        kept = midway(search, 1)
        driver.send_signal(signal.SIGSTOP)
        assert "another command is running" in search.run(code=2)
        driver.send_signal(signal.SIGCONT)
        study = search.study()
        wait_until(lambda: len(study.trials) and driver.poll() is not None)
        finish(driver)
    search.assert_whole(30, kept)
    assert failures(search) == []


def test_a_full_disk_is_a_clear_error_and_leaves_the_earlier_results(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    if sys.platform != "linux" or subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace")
    search = Search(tmp_path)
    search.run("--trials", 2)
    kept, summary = search.finished(), search.summary()
    # Room for the run as it is, and for a few more trials but not for a thousand.
    script = """
        mkdir small && mount -t tmpfs -o size=$(( $(du -sk results/space | cut -f1) + 80 ))k tmpfs small
        cp -r results/space/. small && "$@" --out small --trials 1000; code=$?
        rm -r results/space && cp -r small results/space; exit $code
    """
    command = [*private, "sh", "-c", script, "sh", *search.command()]
    result = subprocess.run(command, cwd=tmp_path, env=search.environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert re.fullmatch(
        "error: (cannot use small/study.db: database or disk is full|.*No space left on device)\n", result.stderr
    )
    assert search.summary() == summary
    assert search.has_the_model_of(summary)
    trials = len(search.finished()) + 2
    search.run("--trials", trials)
    search.assert_whole(trials, kept)

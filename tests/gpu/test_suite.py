import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from benchmarks.speed import steps
from benchmarks.speed.shapes import SMALL, Shape
from tests.gpu import paper_step, suite
from tests.gpu.suite import Stage, run, stages
from tests.search.support import PATIENCE_SECONDS, wait_until
from tests.support import ROOT


def test_a_step_that_fails_or_crashes_hides_no_other_and_each_result_is_written_as_it_comes(tmp_path):
    first = {"fails": ["-c", "exit('a | b')"], "crashes": ["-c", "import os; os.kill(os.getpid(), 9)"]}
    then = {"reads": ["-c", f"print(open({str(tmp_path / 'summary.md')!r}).read().count('FAILED'), 'so far')"]}
    assert not run([Stage(PATIENCE_SECONDS, first), Stage(0, {}), Stage(PATIENCE_SECONDS, then)], tmp_path, "A GPU")
    summary = (tmp_path / "summary.md").read_text()
    for part in "fails | FAILED with status 1", r"| a \| b |", "crashes | FAILED", "| 2 so far |", "1 of 3 steps":
        assert part in summary
    assert run([Stage(PATIENCE_SECONDS, then)], tmp_path, "A GPU")


@pytest.mark.slow
def test_a_step_that_hangs_is_ended_with_its_children_and_the_next_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "GRACE_SECONDS", 0.1)
    deaf = "import os, signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
    hangs = ["-c", f"{deaf}; os.fork() or print(os.getpid()); signal.pause()"]
    assert not run([Stage(3, {"hangs": hangs}), Stage(PATIENCE_SECONDS, {"next": ["-c", ""]})], tmp_path, "")
    for part in "hangs | OUT OF TIME", "next | passed":
        assert part in (tmp_path / "summary.md").read_text()
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "hangs.log").read_text()))
        wait_until(lambda: child.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.slow
def test_the_real_steps_fit_eight_minutes_and_each_finds_tests(tmp_path):
    correctness, *_, last = stages(tmp_path)
    assert last.deadline + suite.GRACE_SECONDS < 8 * 60
    collections = [[*command[2:], "--collect-only"] for command in correctness.commands.values()]
    program = f"import pytest; exit(any(map(pytest.main, {collections})))"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


@pytest.mark.slow
def test_without_a_gpu_it_refuses_rather_than_passes(tmp_path):
    command, environment = (
        [sys.executable, "-m", "tests.gpu", "--out", tmp_path],
        os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    ended = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert (ended.returncode, ended.stderr[:24]) == (1, "These checks need a GPU.")


@pytest.mark.slow
def test_our_own_time_is_given_even_if_the_comparison_fails(monkeypatch, capsys):
    monkeypatch.setattr(steps, "measure", lambda shape: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        paper_step.main(Shape("paper", 4, 3, replace(SMALL, depth=1, batch_size=8)))
    assert "ms per step and fold" in capsys.readouterr().out

"""The steps of `make test-gpu`, and their runner.

Each step is a process with a deadline, so that a crash, a hang or a CUDA error that lasts ends no other step.
"""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from tests.support import ROOT

GRACE_SECONDS = 5


class Stage(NamedTuple):
    deadline: float
    """In seconds from the start of the run, so that it has the time that earlier stages left."""
    commands: dict[str, list[str]]
    """Python's arguments, by name. They run side by side."""


def _pytest(*selection):
    # A path that gave way to another would pass its tests in that one's name.
    return ["-m", "pytest", "--verbose", "-p", "no:cacheprovider", "-W", "error:Training with", *selection]


def stages(out):
    correctness = {
        "kernels": _pytest("tests/model/test_gpu_kernels.py", "-k", "not real_gpus"),
        "network": _pytest("tests/model/test_network.py", "-k", "Triton"),
        "replay": _pytest("tests/training/test_fit.py", "-k", "cuda_graph or gpu_kernels"),
        "proof": _pytest("tests/training/test_proof.py"),
        "search": _pytest("tests/gpu/test_use.py", "-k", "search"),
        "fit": _pytest("tests/gpu/test_use.py", "-k", "not search"),
    }
    return [
        Stage(150, correctness),
        Stage(280, {"paper_step": ["-m", "tests.gpu.paper_step"]}),
        Stage(460, {"fixed_trials": ["-m", "benchmarks", "fixed_trials", "--out", str(out)]}),
    ]


def run(stages, out, heading):
    """Whether every step passed. `out` gets a log of each, and a line in summary.md as each one ends."""
    out.mkdir(parents=True, exist_ok=True)
    start, verdicts = time.monotonic(), []
    with (out / "summary.md").open("w", buffering=1) as summary:

        def say(line):
            print(line, file=summary)
            print(line, flush=True)

        say(f"{heading}\n\n| step | result | seconds | its log's last line |\n| --- | --- | --- | --- |")
        for deadline, commands in stages:
            began = time.monotonic()
            with ThreadPoolExecutor(len(commands) or 1) as pool, ExitStack() as running:
                waits = {}
                for name, command in commands.items():
                    process = running.enter_context(_started(command, out / f"{name}.log"))
                    waits[pool.submit(_verdict, process, start + deadline)] = name
                for wait in as_completed(waits):
                    verdicts.append(wait.result())
                    last = (out / f"{waits[wait]}.log").read_text(errors="replace").strip().rpartition("\n")[2]
                    last = last.strip("= ").replace("|", r"\|")
                    say(f"| {waits[wait]} | {verdicts[-1]} | {time.monotonic() - began:.0f} | {last} |")
        say(f"\n{verdicts.count('passed')} of {len(verdicts)} steps passed in {time.monotonic() - start:.0f} s.")
    return set(verdicts) == {"passed"}


@contextmanager
def _started(command, log):
    options = {"cwd": ROOT, "stderr": subprocess.STDOUT, "start_new_session": True}
    with log.open("w") as file, subprocess.Popen([sys.executable, "-u", *command], stdout=file, **options) as process:
        try:
            yield process
        finally:
            # An interrupt lets it end what it started in other sessions, and show where it was.
            _signal_group(process, signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
            _signal_group(process, signal.SIGKILL)


def _signal_group(process, number):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, number)


def _verdict(process, deadline):
    try:
        code = process.wait(max(0, deadline - time.monotonic()))
    except subprocess.TimeoutExpired:
        return "OUT OF TIME"
    return f"FAILED with status {code}" if code else "passed"

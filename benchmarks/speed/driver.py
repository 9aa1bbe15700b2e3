"""What a trial costs the driver, and how long a worker waits for it, beside the last release.

The search is the real one, on data of Human Gene's size; only the training is replaced (see stand_ins.py).
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from statistics import fmean
from zipfile import ZipFile

import psutil

from benchmarks.support import ROOT, Row, write_random_data

RELEASE = "dbfa803"
SHAPE = 17_892, 36, 68
TRIALS, TIMED, EARLY = 2000, 500, 80
GPUS, GPU_TRIAL_SECONDS = 32, 1.0
WORKER_BYTES = 500 * 2**20
"""A worker that has loaded torch and the data, with some headroom."""

_SEARCH = """
import json, pathlib, sys
from benchmarks.speed.stand_ins import search
print(json.dumps(search(pathlib.Path(sys.argv[1]), pathlib.Path(sys.argv[2]), *json.loads(sys.argv[3]))))
"""


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        folder = Path(temp)
        data = write_random_data(folder / "random.mat", *SHAPE)
        ours, theirs = _Search(ROOT, data, folder / "ours"), _Search(folder / RELEASE, data, folder / "theirs")
        problem = _extract_release(theirs.tree)
        figures, released = _figures(ours), {} if problem else _figures(theirs)
        for what, value in figures.items():
            ratio = {RELEASE: released[what], "ours over it": value / released[what]} if released else {}
            yield {"what": what, "ours": value, **ratio}
        if problem:
            yield {"what": f"{RELEASE} was skipped: {problem}"}

        slots = min(GPUS, psutil.virtual_memory().available // WORKER_BYTES)
        wide = ours.timed(slots, GPU_TRIAL_SECONDS, trials=10 * slots)
        busy = 100 * GPU_TRIAL_SECONDS / (slots * wide.wall_seconds)
        yield {"what": f"time busy, {slots} slots of {GPU_TRIAL_SECONDS:g}-second trials, %", "ours": busy}
        size = sum(path.stat().st_size for path in ours.out.rglob("*"))
        yield {"what": "run folder at the end, MB", "ours": size / 1e6}


def _figures(search: "_Search") -> dict[str, float]:
    early = search.timed(slots=1, seconds=0, trials=EARLY)
    search.timed(slots=4, seconds=0, trials=TRIALS - TIMED // 2 - EARLY)
    late = search.timed(slots=4, seconds=0, trials=TIMED)
    return {
        f"trials a second, at {TRIALS:,} trials": 1 / late.wall_seconds,
        f"driver's wall time per trial, at {TRIALS:,} trials, ms": 1000 * late.wall_seconds,
        f"driver's CPU time per trial, at {TRIALS:,} trials, ms": 1000 * late.cpu_seconds,
        "driver's CPU time per trial, in the first 100, ms": 1000 * early.cpu_seconds,
        "a lone worker's wait between trials, in the first 100, ms": 1000 * early.wait_seconds("start"),
        "its wait at a rung, ms": 1000 * early.wait_seconds("answered"),
    }


def _extract_release(tree: Path) -> str:
    """Returns why that cannot be done, if it cannot."""
    command = ["git", "archive", "--format=zip", RELEASE, "tabmixer"]
    try:
        ZipFile(BytesIO(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)).extractall(tree)
    except FileNotFoundError:
        return "git is not installed"
    except subprocess.CalledProcessError as error:
        return f"this copy lacks the git history ({error.stderr.decode().strip()})"
    return ""


@dataclass(frozen=True)
class _Timings:
    ends: list[tuple[float, float]]
    events: list[tuple[int, float, str]]

    @property
    def wall_seconds(self) -> float:
        return (self.ends[-1][0] - self.ends[0][0]) / (len(self.ends) - 1)

    @property
    def cpu_seconds(self) -> float:
        return (self.ends[-1][1] - self.ends[0][1]) / (len(self.ends) - 1)

    def wait_seconds(self, until: str) -> float:
        """The mean, from a worker's report to its next event, where that is `until`."""
        timed = sorted(event for event in self.events if event[1] > self.ends[0][0])
        return fmean(then[1] - sent[1] for sent, then in pairwise(timed) if then[0] == sent[0] and then[2] == until)


@dataclass(frozen=True)
class _Search:
    tree: Path
    data: Path
    out: Path

    def timed(self, slots: int, seconds: float, trials: int) -> _Timings:
        command = [sys.executable, "-P", "-c", _SEARCH, self.data, self.out, json.dumps([slots, seconds, trials])]
        environment = os.environ | {"PYTHONPATH": f"{self.tree}{os.pathsep}{ROOT}"}
        return _Timings(**json.loads(subprocess.check_output(command, env=environment, cwd=self.data.parent)))

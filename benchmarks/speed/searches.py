"""Running our command and the stock search on one space file, and watching their scores arrive."""

import math
import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.support import ROOT


@dataclass
class Timeline:
    gains: list[tuple[float, float]] = field(default_factory=list)
    """Seconds since the command began, and the new best held-out KL."""
    seconds: float = 0.0
    began: float = field(default_factory=time.time)


def ours(space: str, until_kl: float = -math.inf, limit: float = math.inf, keep: Path | None = None) -> Timeline:
    """With `keep`, it goes on until the trial that reached `until_kl` has ended, and leaves its folder there."""

    def best_kl(folder: Path) -> float | None:
        if not (folder / "run" / "study.db").exists():
            return None
        return _lowest(folder, "trial_intermediate_values", "intermediate_value")

    def may_stop(folder: Path) -> bool:
        return keep is None or (_lowest(folder, "trial_values", "value") or math.inf) <= until_kl

    arguments = "tabmixer.search --address local --space {0}/space.yaml --out {0}/run"
    return _watch(arguments, space, best_kl, until_kl, limit, may_stop, keep)


def _lowest(folder: Path, table: str, column: str) -> float | None:
    with closing(sqlite3.connect(folder / "run" / "study.db", timeout=60)) as study:
        return study.execute(f"select min({column}) from {table}").fetchone()[0]


def stock(space: str, until_kl: float = -math.inf, limit: float = math.inf) -> Timeline:
    def best_kl(folder: Path) -> float | None:
        lines = (folder / "scores").read_text().split() if (folder / "scores").exists() else []
        return min(map(float, lines), default=None)

    return _watch("benchmarks.peers.stock {0}/space.yaml {0}/scores", space, best_kl, until_kl, limit)


def _watch(
    arguments: str,
    space: str,
    best_kl: Callable[[Path], float | None],
    until_kl: float,
    limit: float,
    may_stop: Callable[[Path], bool] = lambda folder: True,
    keep: Path | None = None,
) -> Timeline:
    # An installed package has its bytecode.
    timeline, environment = Timeline(), os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as temp, Path(temp, "output").open("w") as output:
        Path(temp, "space.yaml").write_text(space)
        command, started = [sys.executable, "-m", *(word.format(temp) for word in arguments.split())], time.monotonic()
        with subprocess.Popen(command, cwd=ROOT, env=environment, stdout=output, stderr=output) as process:
            while process.poll() is None:
                time.sleep(0.05)
                timeline.seconds, kl = time.monotonic() - started, best_kl(Path(temp))
                if kl is not None and (not timeline.gains or kl < timeline.gains[-1][1]):
                    timeline.gains.append((timeline.seconds, kl))
                if timeline.seconds > limit or (kl is not None and kl <= until_kl and may_stop(Path(temp))):
                    process.send_signal(signal.SIGINT)
                    return timeline
        assert process.returncode == 0, Path(temp, "output").read_text()
    return timeline

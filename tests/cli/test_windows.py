"""The commands in a child process that lacks the POSIX names which Windows lacks."""

import subprocess
import sys

import pandas as pd

from tests.support import ROOT, make_data, write_mat

PROGRAM = """
import os, signal, socket, sys

# These libraries choose by sys.platform, and would use the names on this machine.
import numba, optuna, pandas, sklearn.base, torch

POSIX_NAMES = {
    os: "fork register_at_fork getuid setsid killpg sched_getaffinity nice fchmod",
    signal: "SIGHUP SIGALRM SIGCHLD SIGKILL SIGPIPE setitimer",
    socket: "AF_UNIX send_fds recv_fds",
}
for module, names in POSIX_NAMES.items():
    for name in names.split():
        vars(module).pop(name, None)

import tabmixer.cli.refitting, tabmixer.report.dashboard.server
from tabmixer import TabMixerRegressor, tune
from tabmixer.cli.main import main
from tabmixer.errors import RunError
from tabmixer.workers.interrupts import handle_interrupts
from tests.support import make_data

with handle_interrupts():
    TabMixerRegressor(depth=1, width=8, epochs=1).fit(*make_data()).save("model")
assert main(["data", "data.mat"]) == 0
assert main(["predict", "model", "data.mat", "-o", "out.csv"]) == 0
assert main(["search", "--data", "data.mat"]) == main(["evaluate", "--data", "data.mat"]) == 1
try:
    tune(*make_data())
except RunError as error:
    print("error:", error, file=sys.stderr)
"""


def test_only_the_commands_that_start_ray_point_to_wsl(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    write_mat(tmp_path / "data.mat", *make_data())
    result = subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert [line.split()[1] for line in result.stderr.splitlines() if "WSL" in line] == ["search", "evaluate", "tune"]
    assert len(pd.read_csv(tmp_path / "out.csv")) == 150
    assert not (tmp_path / "results").exists()

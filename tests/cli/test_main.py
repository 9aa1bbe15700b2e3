import argparse
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from tabmixer.cli.arguments import duration
from tests.search.support import Search
from tests.support import make_data, write_mat

HEAVY = {"torch", "ray", "optuna", "numpy", "pandas", "sklearn"}


@pytest.mark.parametrize(("arguments", "code"), [(["--help"], 0), (["--space", "bad.yaml"], 2), (["--space", "no"], 2)])
def test_help_and_a_bad_space_load_nothing_heavy(tmp_path, arguments, code):
    (tmp_path / "bad.yaml").write_text("data: digits\nspace: {depht: 3}")
    command = [sys.executable, "-X", "importtime", "-m", "tabmixer.search", *arguments]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == code
    assert "argparse" in imported
    assert not imported & HEAVY
    assert "Traceback" not in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["bad.yaml"]


def test_the_version_is_printed_without_loading_anything_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tabmixer", "--version"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stdout == f"tabmixer {version('tabmixer')}\n"
    assert not {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()} & HEAVY


def test_the_installed_command_is_the_same_program():
    commands = [Path(sys.executable).with_name("tabmixer"), "search"], [sys.executable, "-m", "tabmixer.search"]
    installed, module = (subprocess.check_output([*command, "--help"]) for command in commands)
    assert installed == module


def test_bad_data_is_one_message_and_leaves_no_run(tmp_path):
    search, (X, D) = Search(tmp_path), make_data()
    write_mat(tmp_path / "few.mat", X[:7], D[:7])
    X[41, 3] = np.inf
    write_mat(tmp_path / "data.mat", X, D)
    assert "row 42, column 4 of features" in search.run(code=2)
    assert "the data has 7 rows" in search.run("--data", "few.mat", code=2)
    assert not (search.out / "study.db").exists()


def test_files_of_the_users_own_are_never_overwritten(tmp_path):
    search = Search(tmp_path)
    (tmp_path / "summary.json").write_text("mine")
    assert "would be overwritten" in search.run("--out", ".", code=2)
    assert "cannot be used as a run folder" in search.run("--out", "summary.json", code=2)
    assert (tmp_path / "summary.json").read_text() == "mine"


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5 Hours", 5400)])
def test_durations(text, seconds):
    assert duration(text) == seconds


@pytest.mark.parametrize("text", ["", "10", "0s", "-5m", "2h30", "1,5h", "10ms", "soon"])
def test_unclear_durations_are_refused(text):
    with pytest.raises(argparse.ArgumentTypeError, match="with its unit"):
        duration(text)

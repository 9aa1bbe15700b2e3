"""A search among the user's own files and modules, on a shared machine, with a display that fails."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from tabmixer import load
from tabmixer.cli.main import main
from tabmixer.data.splits import Split
from tests.search.support import SPACE, Search, finish, midway, wait_until, workers
from tests.support import make_data

pytestmark = pytest.mark.slow

SHORT = SPACE.replace("trials: 10", "trials: 4")
OWN_FILES = [".thesis.draft.tex", ".thesis.20240101.draft", "model.py"]
SHADOWS = ["statistics", "random", "shutil", "psutil"]


def add_shadows(folder):
    for module in SHADOWS:
        (folder / f"{module}.py").write_text(f"open({str(folder / 'imported')!r}, 'w')\nraise SystemExit(9)")


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """A search with all of that at once, and what was seen of it as it ran."""
    search = Search(tmp_path_factory.mktemp("surroundings") / "here", SHORT)
    search.out.mkdir(parents=True)
    add_shadows(search.folder)
    for name in [*OWN_FILES, ".summary.json.0123abcd.draft"]:
        (search.out / name).write_text("mine")
    search.environment |= {"PYTHONIOENCODING": "ascii", "PYTHONPATH": search.environment["PYTHONPATH"] + os.pathsep}

    def restrict():
        os.nice(3)
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])

    with search.started(preexec_fn=restrict) as process:
        search.start_line = process.stdout.readline()
        process.stdout.close()
        with closing(sqlite3.connect(search.out / "study.db", isolation_level=None)) as reader:
            reader.execute("begin")
            reader.execute("select * from studies").fetchall()
            midway(search, 1)
            search.niceness = {worker.nice() for worker in wait_until(lambda: workers(search))}
            assert (process.wait(180), process.stderr.read()) == (0, "")
    return search


@pytest.fixture
def copy(done, tmp_path):
    search = Search(tmp_path, SHORT)
    shutil.copytree(done.out, search.out)
    return search


def test_neither_the_display_nor_a_reader_ends_it(done):
    done.assert_whole(4)
    assert done.has_the_model_of(done.summary())


def test_it_keeps_to_the_users_cores_and_niceness(done):
    assert "1 CPU cores | 1 slot" in done.start_line
    assert done.niceness == {os.nice(0) + 3}


def test_it_runs_and_removes_nothing_of_the_users(done):
    assert not (done.folder / "imported").exists()
    assert [(done.out / name).read_text() for name in OWN_FILES] == ["mine"] * 3
    assert not (done.out / ".summary.json.0123abcd.draft").exists()


def test_nor_does_the_process_that_tune_starts(tmp_path):
    search = Search(tmp_path)
    add_shadows(tmp_path)
    code = "import tabmixer, numpy; tabmixer.tune(numpy.eye(3), numpy.eye(3))"
    command = [sys.executable, "-P", "-c", code]
    result = subprocess.run(command, cwd=tmp_path, env=search.environment, capture_output=True, text=True)
    assert "the data has 3 rows" in result.stderr
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("redirection", [">&- 2>&- <&-", ">/dev/full", "| true"])
def test_a_closed_or_full_output_ends_no_command(copy, redirection):
    (copy.out / "report.html").unlink()
    command = ["bash", "-o", "pipefail", "-c", f'"$@" {redirection}', "-", *copy.command()]
    subprocess.run(command, cwd=copy.folder, env=copy.environment, check=True)
    assert (copy.out / "report.html").exists()


def test_a_terminal_that_is_not_utf8_gets_the_whole_summary(copy):
    copy.environment["PYTHONIOENCODING"] = "ascii"
    with copy.started() as process:
        assert "search further" in finish(process)


def refusal(search, capfd):
    assert main(["search", "--space", str(search.folder / "space.yaml"), "--out", str(search.out)]) == 2
    return capfd.readouterr().err


@pytest.mark.parametrize("name", ["report.html", "split.npz", "held_out.npz", "diagnostics.npz", "study.db", ".lock"])
def test_a_new_run_refuses_a_file_in_its_way(tmp_path, capfd, name):
    search = Search(tmp_path)
    search.out.mkdir(parents=True)
    (search.out / name).write_text("mine")
    assert name in refusal(search, capfd)
    assert (search.out / name).read_text() == "mine"


@pytest.mark.parametrize("name", ["report.html", "diagnostics.npz", "trials.csv", "best.yaml", "model/model.json"])
def test_so_does_a_run_that_goes_on(copy, capfd, name):
    (copy.out / name).write_text("mine")
    assert f"{name} is damaged or was not written by tabmixer" in refusal(copy, capfd)
    assert (copy.out / name).read_text() == "mine"


def test_so_do_report_and_save(copy, capfd, tmp_path):
    (directory := tmp_path / "mine").mkdir()
    for path in copy.out / "report.html", directory / "model.json":
        path.write_text("{}")
    assert main(["report", str(copy.out)]) == 2
    assert "report.html is damaged or was not written" in capfd.readouterr().err
    with pytest.raises(ValueError, match=r"model\.json is damaged or was not written"):
        load(copy.out / "model").save(directory)


def test_a_split_of_the_users_own_is_not_taken_for_an_abandoned_one(tmp_path, capfd):
    search = Search(tmp_path)
    search.out.mkdir(parents=True)
    np.savez(search.out / "split.npz", **vars(Split(*np.eye(4, dtype=int))))
    assert "split.npz exists without a study" in refusal(search, capfd)


@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda content: content[:1]])
@pytest.mark.parametrize(
    ("name", "command"),
    [
        *((name, "search") for name in ("split.npz", "study.db", "baselines.npz", "candidates/*")),
        *((name, "report") for name in ("study.db", "summary.json", "diagnostics.npz")),
        *((name, "predict") for name in ("model/model.json", "model/weights-*")),
    ],
)
def test_a_damaged_file_is_named(copy, capfd, monkeypatch, damage, name, command):
    path = next(copy.out.glob(name))
    path.write_bytes(damage(path.read_bytes()))
    monkeypatch.chdir(copy.folder)
    arguments = {"search": ["--space", "space.yaml"], "report": [], "predict": ["data.mat", "-o", "out.csv"]}
    assert main([command, *[str(copy.out)] * (command != "search"), *arguments[command]]) == 2
    assert path.name in capfd.readouterr().err


def test_a_forked_pool_predicts(done):
    code = f"""
import multiprocessing, numpy, torch, tabmixer
torch.set_num_threads(2)
model, X = tabmixer.load({str(done.out)!r}), numpy.ones((20_000, {make_data()[0].shape[1]}))
def predict(rows): return len(model.predict(X[:rows]))
predict(100), torch.ones(10**6).exp()
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map_async(predict, [100, 20_000]).get(120) == [100, 20_000]
"""
    subprocess.run([sys.executable, "-c", code], check=True)

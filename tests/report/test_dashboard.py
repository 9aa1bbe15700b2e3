"""The dashboard command."""

import json
import os
import signal
import socket
import sqlite3
from contextlib import closing
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
import pytest
from optuna.trial import TrialState

from tabmixer.cli.main import main
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.study_file import StudyFile
from tests.report.browser import chromium, needs_chromium, visiting
from tests.report.support import made_up_run, running_dashboard, set_attribute

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(tmp_path):
    """Of a search that is still running."""
    folder = made_up_run(tmp_path / "a run? 100% #1", ["max_epochs", "asha", "diverged", "error", "max_epochs", ""])
    (folder / "summary.json").unlink()
    return folder


def fetch(address):
    with urlopen(address) as response:
        return json.load(response)


def test_it_follows_a_running_search_on_loopback_changes_nothing_and_ends_on_ctrl_c(folder):
    with running_dashboard(folder) as (process, address):
        assert [(c.laddr.ip, c.status) for c in psutil.Process(process.pid).net_connections()] == [
            ("127.0.0.1", "LISTEN")
        ]
        with urlopen(address) as response:
            assert response.url == f"{address}dashboard/studies/1"
        with urlopen(Request(f"{address}static/bundle.js", headers={"Accept-Encoding": "gzip"})) as response:
            assert b'.filter(trial=>"Complete"===trial.state)' in response.read()
        trials = fetch(f"{address}api/studies/1")["trials"]
        assert not any({"key": "winner", "value": "no"} in trial["user_attrs"] for trial in trials)
        states = [trial["state"] for trial in trials]
        assert states == ["Complete", "Pruned", "Pruned", "Fail", "Complete", "Running"]
        # With no patience: a lock left by the dashboard would hold the search up.
        with closing(sqlite3.connect(folder / "study.db", timeout=0)) as database, database:
            database.execute("insert into study_user_attributes values (null, 1, 'news', '1')")
        assert {"key": "news", "value": "1"} in fetch(f"{address}api/studies/1")["user_attrs"]

        before = (folder / "study.db").read_bytes()
        with pytest.raises(HTTPError) as refusal:
            urlopen(Request(f"{address}api/studies/1", method="DELETE"))
        assert "read-only" in json.load(refusal.value)["reason"]
        process.send_signal(signal.SIGINT)
        assert (process.communicate(timeout=60), process.returncode) == (("", ""), 0)
    assert (folder / "study.db").read_bytes() == before


@needs_chromium
def test_it_has_the_runs_name_true_contours_and_a_marked_winner(tmp_path):
    folder = made_up_run(tmp_path / "<b>wine & co", ["asha", "max_epochs", "diverged", "max_epochs"] * 3, epochs=200)
    set_attribute(folder, "winner", {})
    (folder / "summary.json").rename(tmp_path / "summary.json")
    complete = [trial for trial in StudyFile(RunFolder(folder)).get_trials() if trial.state == TrialState.COMPLETE]
    with running_dashboard(folder) as (_, address), chromium() as browser, visiting(browser, address) as page:
        page.wait_for_selector("header :text('<b>wine & co')")
        assert page.title().startswith(f"{tmp_path.name}/<b>wine & co")
        page.set_viewport_size({"width": 1280, "height": 800})
        page.wait_for_selector("#tabmixer-result:has-text('no winner yet')")
        table = page.locator("h6:text('Study User Attributes') + div table")
        assert table.evaluate("table => table.offsetWidth <= table.parentElement.clientWidth")

        page.click("a[href$='/analytics']")
        page.wait_for_selector("#graph-contour .contourlayer g", state="attached")
        surface, points, _ = page.eval_on_selector("#graph-contour", "chart => chart.data")
        assert len(points["x"]) == len(complete)
        drawn = {
            (x, y): surface["z"][surface["y"].index(y)][surface["x"].index(x)]
            for x, y in zip(points["x"], points["y"], strict=True)
        }
        assert drawn == {(trial.params["depth"], trial.params["learning_rate"]): trial.value for trial in complete}

        page.click("a[href$='/trials']")
        page.locator("li").get_by_text("Trial 3", exact=True).click()
        page.wait_for_selector("main :text('undecided')")
        # The search ends while the page is open.
        set_attribute(folder, "winner", {"trial": 3, "confirmed_kl": 0.25})
        set_attribute(folder, "verdict", "TabMixer beats <b>kNN</b>.")
        (tmp_path / "summary.json").rename(folder / "summary.json")
        page.wait_for_selector("#tabmixer-result a[href$='/trials?numbers=3']")
        assert page.inner_text("#tabmixer-result").endswith("KL 0.25000.\nTabMixer beats <b>kNN</b>.")
        page.wait_for_selector("main :text('★ confirmed winner')")
        for number, mark in (1, "no"), (3, "★ confirmed winner"):
            page.locator("li").get_by_text(f"Trial {number}", exact=True).click()
            page.wait_for_selector(f"text=Trial {number} (trial_id")
            shown = " ".join(page.inner_text("main").split())
            assert f"winner {mark}" in shown
            assert "ended max_epochs" in shown
            assert "curve" not in shown


def test_a_taken_port_is_named(folder, capsys):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        assert main(["dashboard", str(folder), "--port", str(port)]) == 2
    assert f"port {port} of 127.0.0.1: it is taken" in capsys.readouterr().err


def test_it_waits_for_a_search_that_has_only_just_started(folder, tmp_path):
    coming = tmp_path / "results" / "coming"

    def search_begins(line):
        assert line.startswith(f"Waiting for a search to write {coming / 'study.db'}")
        assert not coming.parent.exists()
        os.renames(folder, coming)

    with running_dashboard(coming, search_begins) as (_, address):
        assert len(fetch(f"{address}api/studies/1")["trials"]) == 6


def test_a_near_miss_is_not_waited_for(folder, capsys):
    for path in folder.parent, folder / "study.db":
        assert main(["dashboard", str(path), "--port", "0"]) == 2
        assert f"Did you mean {folder}?" in capsys.readouterr().err


def test_an_impossible_port_is_refused(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["dashboard", "anywhere", "--port", "70000"])
    assert "from 0 to 65,535, not '70000'" in capsys.readouterr().err

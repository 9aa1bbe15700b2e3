"""The report and the dashboard of a real search, as a reader sees them."""

import json
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from optuna.trial import TrialState

from tabmixer.report import write_report
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Summary
from tabmixer.runs.verdict import verdict
from tabmixer.spec.space_file import read_settings
from tests.report.browser import chromium, needs_chromium, viewing_report, visiting
from tests.report.support import (
    editing_summary,
    made_up_run,
    running_dashboard,
    with_made_up_lessons,
    with_made_up_scores,
    write_diagnostics,
)
from tests.search.support import SPACE, Search, wait_until

pytestmark = [needs_chromium, pytest.mark.slow]


@pytest.fixture(scope="module")
def search(tmp_path_factory):
    search = Search(tmp_path_factory.mktemp("search"), SPACE + "  aug_floor: 0.5\n")
    search.run("--slots", 1)
    assert search.count("PRUNED") > 0
    assert search.count("COMPLETE") > 1
    return search


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def count(page, selector):
    return page.locator(selector).count()


def test_the_report(search, browser, tmp_path):
    folder = shutil.copytree(search.out, tmp_path / "run")
    summary, trials = json.loads((folder / "summary.json").read_text()), search.study().trials
    pruned = {trial.number: trial for trial in trials if trial.state == TrialState.PRUNED}
    with viewing_report(browser, write_report(folder)) as page:
        assert page.inner_text("h1") == verdict(Summary.load(RunFolder(folder)))
        assert count(page, "#test tbody tr") == 2 + len(summary["baselines"])
        for section in page.locator("section:not(#reproduce, #next, #intervals)").all():
            assert count(section, ".chart .trace") > 0, section.get_attribute("id")
        assert count(page, ".chart:not(:has(.trace))") == 0

        drawn = page.eval_on_selector("#progress .chart", "chart => chart.data.find(t => t.name == 'pruned')")
        assert drawn["customdata"] == list(pruned)
        assert drawn["y"] == pytest.approx([trial.value for trial in pruned.values()], rel=1e-5)
        curves = page.eval_on_selector("#curves .chart", "chart => chart.data.filter(t => t.name == 'pruned')")
        assert [curve["y"] for curve in curves] == [trial.user_attrs["curve"] for trial in pruned.values()]
        assert count(page, "#curves .scatterlayer .js-line") == len(trials)
        assert [text.strip() for text in page.locator("#curves .shape-label-text").all_text_contents()] == [
            "rung 2",
            "rung 6",
        ]
        assert count(page, "#importance .point") == len(trials[0].params)
        assert count(page, "#hyperparameters .point") == len(trials[0].params) * len(trials)
        assert count(page, "#noise .point") == summary["data"]["features"]

        with page.expect_download() as download:
            page.click("#reproduce a")
        download.value.save_as(search.folder / "again.yaml")
    assert read_settings(search.folder / "again.yaml") == read_settings(search.folder / "space.yaml")


@contextmanager
def tabmixer_dashboard(search):
    with running_dashboard(search.out) as (_, address):
        yield address


@contextmanager
def plain_dashboard(search):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    program = Path(sys.executable).with_name("optuna-dashboard")
    command = [program, f"sqlite:///{search.out}/study.db", "--host", "127.0.0.1", "--port", str(port)]
    with psutil.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(
                lambda: process.poll() is not None or any(c.status == "LISTEN" for c in process.net_connections())
            )
            yield f"http://127.0.0.1:{port}/dashboard/studies/1"
        finally:
            process.kill()


@pytest.mark.parametrize("dashboard", [tabmixer_dashboard, plain_dashboard])
def test_the_dashboard(search, browser, dashboard):
    study = search.study()
    pruned = study.get_trials(states=[TrialState.PRUNED])
    with dashboard(search) as address, visiting(browser, address) as page:
        page.wait_for_selector("#plot-history .ytitle:has-text('held-out KL')")
        page.wait_for_selector("#graph-hyperparameter-importances .point", state="attached")
        assert count(page, "#graph-hyperparameter-importances .point") == len(study.best_params)
        page.wait_for_selector("#graph-intermediate-values .scatterlayer .js-line", state="attached")
        assert count(page, "#graph-intermediate-values .scatterlayer .js-line") == len(study.trials)

        keys = page.locator("tbody td:first-child").all_inner_texts()
        while (turn := page.get_by_label("next page")).is_enabled():
            turn.click()
            keys += page.locator("tbody td:first-child").all_inner_texts()
        assert {"data", "winner"} <= set(keys) == set(study.user_attrs)

        page.click("a[href$='/trials']")
        marked = page.locator("li", has_text="Pruned")
        marked.first.click()
        assert marked.count() == len(pruned)
        page.wait_for_selector(f"text=Trial {pruned[0].number} (trial_id")
        assert "ended asha" in page.inner_text("main")


def test_names_stay_text(browser, tmp_path):
    names = ["</script><b>x</b>", '<a href="x">y</a>', "&amp; %{y} <br>", "2020-01-01", "2020-01-01", "{{ 7 * 7 }} 名"]
    folder = with_made_up_scores(made_up_run(tmp_path / "run", ["max_epochs", "diverged"], varied=["width"]))
    write_diagnostics(folder, names, names, rows=1, sigma=[0.39, 0.38, 0.37, 0.36, 0.35, 0.34])
    with editing_summary(with_made_up_lessons(folder, names, names[:2])) as summary:
        summary["weighted_by"] = summary["ordered_by"] = names[0]
        summary["data"]["name"] = summary["command"] = "</title></pre>" + "".join(names)
    with viewing_report(browser, write_report(folder)) as page:
        assert page.inner_text("#data-name") == summary["data"]["name"]
        assert page.title().startswith(summary["data"]["name"])
        assert page.inner_text("#command").partition(" --out ")[0].endswith(summary["command"])
        for section in "#noise", "#predictions":
            assert page.locator(f"{section} .chart").first.locator(".xtick").all_text_contents() == names
        page.locator("#noise .point").nth(2).hover(force=True)
        assert page.text_content("#noise .hovertext").startswith(names[2])
        assert page.locator("#learned .chart").first.locator(".ytick").all_text_contents() == names
        assert page.locator("#learned figcaption").all_inner_texts() == names[:3]
        assert count(page, "#weighted b, #learned b, #noise b, #predictions b, #reproduce b, .chart .xtick a") == 0

"""The whole command, with the real Ray, Optuna and SQLite."""

import ipaddress
import os
import pty
import re
import shutil
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
import yaml
from optuna.trial import TrialState

from tabmixer import TabMixerRegressor, load
from tabmixer.config import Hyperparameters
from tabmixer.data.builtin.catalog import git_blob_id
from tabmixer.evaluation.baselines import QUICK, baseline
from tabmixer.metrics import METRICS, score
from tabmixer.runs.folder import FORMAT_VERSION
from tests.search.support import SPACE, Search, finish, wait_until
from tests.support import ROOT, make_data, serving, write_mat

pytestmark = pytest.mark.slow

X, D = make_data()


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    search = Search(tmp_path_factory.mktemp("done"))
    search.console = search.run("--slots", 1)
    return search


def results_of(search):
    """Less the path of its data."""
    return search.summary() | {"command": None}


def test_the_first_trial_is_the_default_where_the_space_allows(done):
    first, default = done.study().trials[0].params, Hyperparameters()
    assert (first["learning_rate"], first["depth"]) == (default.learning_rate, default.depth)
    assert first["width"] == 16 < default.width


def test_stopped_trials_are_pruned_with_their_curves_and_all_carry_their_record(done):
    done.assert_whole(10)
    trials = done.study().trials
    assert {trial.state for trial in trials} == {TrialState.COMPLETE, TrialState.PRUNED}
    for trial in trials:
        about, curve = trial.user_attrs, trial.user_attrs["curve"]
        assert (about["ended"] == "asha") == (trial.state == TrialState.PRUNED) == (about["epochs"] in (2, 6))
        assert trial.value == trial.intermediate_values[about["epochs"]] == pytest.approx(min(curve), rel=1e-5)
        assert trial.value == pytest.approx(np.mean(about["fold_kl"])) == about["kl"]
        assert (about["best_epoch"], len(about["fold_kl"])) == (np.argmin(curve) + 1, 3)
        assert all(about[name] > 0 for name in [*METRICS, "parameters", "seconds"])


def test_console_study_and_files_name_the_same_winner(done):
    marked, best = done.study().user_attrs["winner"], yaml.safe_load((done.out / "best.yaml").read_text())
    trial, table = done.study().trials[marked["trial"]], pd.read_csv(done.out / "trials.csv")
    assert f"Winner: trial {trial.number}," in done.console
    assert marked == done.summary()["winner"]
    assert best == marked["hyperparameters"] == best | trial.params | {"epochs": trial.user_attrs["best_epoch"]}
    assert table.number[table.winner].tolist() == [table.confirmed_kl.idxmin()] == [trial.number]
    assert best.items() <= load(done.out).get_params().items()
    assert TabMixerRegressor(**best).fit(X, D).predict(X).shape == D.shape


def test_the_test_score_is_the_saved_models_beside_the_mean_predictors(done):
    summary = done.summary()
    test = summary["test_rows"]
    constant = np.tile(np.delete(D, test, axis=0).mean(0), (30, 1))
    assert summary["test"] == pytest.approx(score(D[test], load(done.out).predict(X[test])), rel=1e-5)
    assert summary["mean_predictor"] == pytest.approx(score(D[test], constant))
    assert (summary["format_version"], summary["test_scorings"]) == (FORMAT_VERSION, 1)
    assert f"test KL {summary['test']['kl']:.5g} against" in done.console


def test_the_quick_baselines_are_scored_on_the_same_rows_and_the_best_is_named(done):
    summary, test = done.summary(), done.summary()["test_rows"]
    assert list(summary["baselines"]) == list(QUICK)
    for name, about in summary["baselines"].items():
        fitted = baseline(name, 1024).fit(np.delete(X, test, 0), np.delete(D / D.sum(1, keepdims=True), test, 0))
        assert about["test"] == pytest.approx(score(D[test], fitted.predict(X[test])), rel=1e-4)
    # The labels are a softmax of linear scores, which is BFGS-LLD's own model.
    verdict = done.study().user_attrs["verdict"]
    assert re.match("TabMixer (loses to|is behind) the best baseline, BFGS-LLD", verdict)
    assert verdict in done.console


def test_the_saved_model_is_the_ensemble_that_the_summary_lists(done):
    ensemble, model = done.summary()["ensemble"], load(done.out).model_
    listed = [(run["trial"], run["share"], run["members"], run["on_all_rows"]) for run in ensemble["runs"]]
    assert listed == [
        (t, share, len(p), True) for t, share, p in zip(model.trials, model.shares, model.packs, strict=True)
    ]
    assert ensemble["members"] == sum(map(len, model.packs))
    assert ensemble["held_out_kl"] <= done.study().best_value * (1 + 1e-5)
    assert re.search(r"Its held-out KL, [\d.]+ .* is optimistic", done.console)
    for trial, pack in zip(model.trials, model.packs, strict=True):
        assert pack.architecture.depth == done.study().trials[trial].params["depth"]


def test_the_portfolio_alone_stands_beside_the_whole_search(done):
    stages, trials = done.summary()["stages"], done.study().trials
    portfolio = [trial for trial in trials if trial.user_attrs["origin"] == "portfolio"]
    assert portfolio == trials[: stages["portfolio"]["trials"]]
    assert stages["portfolio"]["best_kl"] == min(trial.value for trial in portfolio)
    counts = 10, 10 - len(portfolio), done.count("PRUNED")
    assert tuple(stages["search"][key] for key in ("trials", "sampled", "pruned")) == counts
    assert re.search(r"the whole search +{} +{} +{} ".format(*counts), done.console)
    assert "The portfolio alone" in (done.out / "report.html").read_text()


def test_the_console_is_plain_and_ours_and_nothing_is_left_behind(done):
    path = "fused Triton" if torch.cuda.is_available() else "fused Numba"
    start = f"data.mat: 150 rows, 6 features, 4 labels \\| 30 test rows, 3 folds \\| .* \\| 1 slot \\| path: {path} "
    assert re.match(start, done.console)
    assert not re.search(r"\x1b|INFO|WARNING|pid=|Tune", done.console)
    assert "Ray" in (done.out / "search.log").read_text()
    assert done.processes() == []
    assert not {".ray", "ray_results"} & {path.name for path in (done.folder / "home").iterdir()}
    assert not [path for path in done.out.rglob("*") if path.suffix in (".pkl", ".draft")]


def test_one_slot_repeats_and_other_test_rows_change_nothing_but_the_test_score(done, search):
    test, (other_X, other_D) = done.summary()["test_rows"], make_data(seed=1)
    features, labels = X.copy(), D.copy()
    features[test], labels[test] = 100 * other_X[test], other_D[test]
    write_mat(search.folder / "data.mat", features, labels)
    console = search.run("--slots", 1)
    assert search.finished() == done.finished()
    assert search.summary()["finalists"] == done.summary()["finalists"]
    np.testing.assert_array_equal(load(search.out).predict(X), load(done.out).predict(X))
    np.testing.assert_array_equal(load(search.out).predict_interval(X), load(done.out).predict_interval(X))
    assert "TabMixer loses to" in console


def test_a_finished_search_is_left_as_it_is_and_extends_from_anywhere(done, search):
    search.out = shutil.copytree(done.out, search.folder / "moved")
    assert "already has 10 trials" in search.run("--out", search.out)
    assert results_of(search) == results_of(done)
    assert "baseline kNN: fitted" in done.console
    assert "baseline kNN" not in search.run("--out", search.out, "--trials", 20, cwd=search.folder / "home")
    search.assert_whole(20, kept=done.finished())
    assert search.summary()["test_scorings"] == len({s.summary()["test"]["kl"] for s in (done, search)})


def test_a_deleted_model_is_written_again(done, search):
    shutil.copytree(done.out, search.out, ignore=shutil.ignore_patterns("model"))
    search.run("--slots", 1)
    assert results_of(search) == results_of(done)


def test_a_changed_search_is_refused_and_the_offered_way_forward_works(done, search):
    shutil.copytree(done.out, search.out)
    changed = SPACE.replace("[8, 16]", "[8, 16, 24]").replace("folds: 3", "folds: 4").replace("18}", "6}")
    (search.folder / "space.yaml").write_text(changed + "seed: 7")
    write_mat(search.folder / "data.mat", X, D[:, ::-1])
    message = search.run(code=2)
    for change in [
        "data was data.mat",
        "seed was 1024 and is now 7",
        "validation.folds was 3 and is now 4",
        "asha.max_epochs was 18 and is now 6",
        "space.width was [8, 16] and is now [8, 16, 24]",
        "--out NEW_FOLDER --start-from results/space",
    ]:
        assert change in message
    search.assert_whole(10, kept=done.finished())
    search.run("--out", "new", "--start-from", "results/space", "--trials", 2)
    search.out = search.folder / "new"
    assert search.study().trials[0].params.items() <= done.summary()["winner"]["hyperparameters"].items()
    assert search.summary()["test_rows"] == done.summary()["test_rows"]


def test_diverging_trials_are_pruned_and_a_small_space_is_used_up(tmp_path):
    search = Search(tmp_path, SPACE.partition("space:")[0] + "space: {learning_rate: [1e-2, 30, 1e20], width: 8}")
    search.environment["TMPDIR"] = str(tmp_path)  # Too long for Ray's sockets.
    console = search.run()
    assert "The space is used up" in search.run()
    search.assert_whole(3)
    assert "The space is used up: it has 3 configurations." in console
    assert search.summary()["winner"]["hyperparameters"]["learning_rate"] == 0.01
    diverged = [trial for trial in search.study().trials if trial.params["learning_rate"] > 1]
    assert [(t.state, t.value, t.user_attrs["ended"]) for t in diverged] == [(TrialState.PRUNED, None, "diverged")] * 2
    assert all(re.match("KL was .* after epoch", trial.user_attrs["detail"]) for trial in diverged)


def test_a_configuration_that_cannot_fit_is_pruned_and_no_winner_is_an_error(tmp_path):
    search = Search(tmp_path, "data: data.mat\nspace: {depth: 256, width: 16384, aug_width: 4096}")
    message = search.run("--device", "cpu", code=1)
    assert re.search(r"error: no trial was completed \(out_of_memory: 1\).*needs about [\d.]+ GiB", message)
    assert search.count("PRUNED") == 1


def test_a_time_budget_ends_the_search_with_a_model(tmp_path):
    search = Search(tmp_path, SPACE.replace("2, max_epochs: 18", "99999, max_epochs: 99999, patience: 99999"))
    assert "time budget" in search.run("--time-budget", "1s")
    assert search.study().best_trial.user_attrs["ended"] == "time_budget"
    assert search.count("RUNNING") == 0
    assert load(search.out).predict(X).shape == D.shape


def test_the_human_gene_space_runs_on_a_download_of_random_data_in_that_shape(tmp_path):
    rng = np.random.default_rng(0)
    file = write_mat(tmp_path / "random.mat", rng.normal(size=(17_892, 36)), rng.dirichlet(np.ones(68), 17_892))
    search = Search(tmp_path, (ROOT / "search_spaces" / "human_gene.yaml").read_text())
    with serving(tmp_path) as (address, requests):
        # The built-in entry, pointed at this file and under another name: random data must not pass for the real set.
        prelude = f"""
from dataclasses import replace
from tabmixer.data.builtin.catalog import SOURCES
pinned = dict(url="{address}/random.mat", checksum="{git_blob_id(file.read_bytes())}")
SOURCES["random_shape"] = [replace(source, **pinned) for source in SOURCES["human_gene"]]
"""
        console = search.run("--data", "random_shape", "--trials", 1, prelude=prelude)
    assert requests == ["/random.mat"]
    assert "random_shape: 17,892 rows, 36 features, 68 labels | 3,578 test rows, 5 folds" in console
    assert load(search.out).predict(np.zeros((2, 36))).shape == (2, 68)


def test_local_ray_stays_on_loopback_and_never_starts_the_process_that_probes(search):
    commands, addresses = set(), set()
    with search.started("--trials", 2) as driver:

        def look():
            for process in search.processes():
                with suppress(psutil.Error):
                    commands.add(" ".join(process.cmdline()[:4]))
                    addresses.update(end.ip for c in process.net_connections() for end in (c.laddr, c.raddr) if end)
            return driver.poll() is not None

        wait_until(look)
        finish(driver)
    assert all(any(name in command for command in commands) for name in ("gcs_server", "Agent", "ray::Worker"))
    assert not any("dashboard.py" in command or "ray-dashboard" in command for command in commands)
    assert not any("autoscaler" in command and "monitor.py" in command for command in commands)
    assert {str(ipaddress.ip_address(address.removeprefix("::ffff:"))) for address in addresses} - {"::1"} == {
        "127.0.0.1"
    }


def test_a_terminal_gets_a_live_display(search):
    ours, theirs = pty.openpty()
    search.environment |= {"TERM": "xterm", "COLUMNS": "120"}
    screen = b""
    with (
        search.started("--trials", 60, stdout=theirs, stderr=theirs) as driver,
        os.fdopen(ours, "rb", buffering=0) as terminal,
    ):
        os.close(theirs)
        with suppress(OSError):
            while chunk := terminal.read(4096):
                screen += chunk
        assert driver.wait() == 0
    assert re.search(rb"\r\x1b\[2K[^\n]*\d+/60 trials, best KL [\d.]+, \d:\d\d:\d\d left", screen)
    assert b"pruned by ASHA" not in screen
    assert b"Winner: trial" in screen

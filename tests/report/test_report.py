"""What the report says, for ordinary and degenerate runs."""

import subprocess
import sys
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from tabmixer import metrics
from tabmixer.cli.main import main
from tabmixer.report.charts import count_above, kl_axis
from tabmixer.report.edges import Edge, edge_of
from tabmixer.report.progress import seconds_at_end
from tabmixer.report.run import MOST_CURVES
from tabmixer.runs.folder import FORMAT_VERSION, RunFolder
from tabmixer.runs.summary import Summary
from tabmixer.runs.verdict import verdict
from tabmixer.spec.general import Defaults
from tabmixer.spec.space_file import read_settings
from tests.report.support import (
    ENVIRONMENT,
    Report,
    copy_of_format_2,
    editing_attribute,
    editing_summary,
    made_up_run,
    set_attribute,
    set_trial_attribute,
    with_made_up_scores,
    write_diagnostics,
)


@pytest.fixture
def old_run(tmp_path):
    # The name has what a database address would take for its own syntax.
    return copy_of_format_2(tmp_path / "a run? 100% #1")


@pytest.fixture
def run(old_run):
    return with_made_up_scores(old_run)


def test_without_diagnostics_the_report_explains_what_it_lacks(old_run):
    (old_run / "diagnostics.npz").unlink()
    report, summary = Report(old_run), Summary.load(RunFolder(old_run))
    assert verdict(summary) in report.text("header")
    assert "averages 2 networks, from trial 2." in report.text("confirmation")
    assert "One seed gives no spread" in report.text("confirmation")
    for section in "noise", "predictions":
        assert "no diagnostics.npz" in report.text(section)
        assert report.charts(section) == []


def test_the_command_changes_only_the_report_and_loads_neither_torch_nor_ray(old_run):
    def contents():
        return {path: path.read_bytes() for path in old_run.rglob("*") if path.is_file()}

    before = contents()
    program = "import sys; from tabmixer.cli.main import main; main(); print({'torch', 'ray'} & sys.modules.keys())"
    done = subprocess.run(
        [sys.executable, "-c", program, "report", old_run], env=ENVIRONMENT, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == (f"Wrote {old_run / 'report.html'}\nset()\n", "")
    after = contents()
    assert after.pop(old_run / "report.html").startswith(b"<!DOCTYPE html>")
    assert after == before


def test_baselines_are_drawn_with_their_intervals_unless_far_off(run):
    with editing_summary(run) as summary:
        summary["kl_difference"] = {"mean": -50.0, "interval_95": [-51.0, -49.0]}
    report, knn = Report(run), summary["baselines"]["knn"]
    (chart,) = report.charts("test")
    assert chart["layout"]["yaxis"]["ticktext"] == ["kNN", "extra trees"]
    (mean,), bar = chart["data"][0]["x"], chart["data"][0]["error_x"]
    assert [mean - bar["arrayminus"][0], mean + bar["array"][0]] == pytest.approx(knn["kl_difference"]["interval_95"])
    assert f"kNN {knn['test']['kl']:.5g}" in report.text("test")
    assert "-50 (-51 to -49)" in report.text("test")
    assert "on this scale: mean predictor. kNN ran with k=10." in report.text("test")


def test_confirmation_says_what_it_overruled_and_what_was_saved(run):
    with editing_summary(run) as summary:
        (winner,) = summary["finalists"]
        leader = winner | {"trial": 0, "search_kl": 0.1, "confirmed_kl": winner["confirmed_kl"] + 0.01}
        lost = winner | {"trial": 1, "confirmed_kl": None, "bank_spread": None, "problem": "diverged with a new seed"}
        summary["finalists"] = [leader | {"seed_spread": 0.02}, lost, winner]
        summary["ensemble"] |= {
            "members": 6,
            "runs": [{"trial": t, "seed": 0, "share": s, "on_all_rows": bool(t)} for t, s in [(2, 0.75), (0, 0.25)]],
        }
    text = Report(run).text("confirmation")
    assert "Trial 0 led the search, but trial 2 won. Its lead over trial 0 is smaller than the spread" in text
    assert "diverged with a new seed" in text
    assert "from trial 0 (25%, trained on the folds) and trial 2 (75%, trained on all search rows)." in text
    assert "That is optimistic" in text


@pytest.mark.parametrize(
    ("limit", "expected"),
    [(None, "(confirm.share)"), ("share", "(confirm.share)"), ("time_budget", "The time budget shortened")],
)
def test_a_short_confirmation_names_its_cause_and_does_not_claim_to_have_chosen(run, limit, expected):
    with editing_summary(run) as summary:
        for finalist in summary["winner"], *summary["finalists"]:
            finalist.update(seeds=1, folds=1)
        summary["confirmation_limit"] = limit
    report = Report(run)
    assert expected in report.text("confirmation-limit")
    assert "the search score chose the winner" in report.text("confirmation")
    assert ("time" in report.text("confirmation")) == (limit == "time_budget")


def test_an_unconfirmed_winner_and_a_missing_baseline_are_named(run):
    with editing_summary(run) as summary:
        for finalist in summary["winner"], *summary["finalists"]:
            finalist.update(confirmed_kl=None, problem="the time budget ran out")
        summary["missing_baselines"] = {"bfgs_lld": "cut short by the time budget"}
    report = Report(run)
    assert "could not be confirmed: the time budget ran out." in report.text("confirmation")
    assert "Missing from this comparison: BFGS-LLD (cut short by the time budget)." in report.text("header")


def test_a_reused_test_set_and_an_outdated_summary_are_pointed_out(run):
    assert "optimistic" not in Report(run).text("header")
    with editing_summary(run) as summary:
        summary.update(test_scorings=3, trials={"complete": 2})
    text = Report(run).text("header")
    assert "scored 3 times" in text
    assert "2 trials had finished; now 3 have" in text


def test_one_trial_with_nothing_varied(tmp_path):
    report = Report(made_up_run(tmp_path / "run", ["max_epochs"], varied=(), epochs=1))
    assert "1 trial 0 pruned" in report.text("header")
    assert "no rungs" in report.text("curves")
    assert "nothing to rank" in report.text("importance")
    assert report.charts("hyperparameters") == []
    assert [trace["mode"] for trace in report.charts("curves")[0]["data"]] == ["markers"]


def test_trials_without_a_score_are_counted_and_diverged_ones_are_placed(tmp_path):
    report = Report(made_up_run(tmp_path / "run", ["error", *["diverged"] * 8, "max_epochs", ""]))
    text = report.text("progress")
    assert "8pruned diverged (the last: the loss is not finite)" in text
    assert "RuntimeError: <no luck>" in text
    assert "1running has not ended" in text
    for chart in report.charts("hyperparameters"):
        assert {t["name"]: t["customdata"] for t in chart["data"]} == {"winner": [9], "no score": list(range(1, 9))}
    assert sum(report.charts("importance")[0]["data"][0]["x"]) == pytest.approx(1, abs=1e-4)


def test_the_hyperparameter_that_decides_is_first_and_its_edge_is_pointed_out(tmp_path):
    report = Report(made_up_run(tmp_path / "run", ["max_epochs", "asha"] * 50))
    assert report.charts("importance")[0]["layout"]["yaxis"]["ticktext"][0] == "learning_rate"
    assert "upper edge of its range. Values above 0.1 were not tried" in report.text("hyperparameters")


@pytest.mark.parametrize(
    ("name", "value", "distribution", "edge"),
    [
        ("depth", 8, IntDistribution(1, 8), Edge("upper", 8, can_widen=True)),
        ("depth", 1, IntDistribution(1, 8), Edge("lower", 1, can_widen=False)),
        ("depth", 2, IntDistribution(1, 8), None),
        ("depth", 3, IntDistribution(2, 3), None),
        ("learning_rate", 1e-3, FloatDistribution(1e-4, 0.1, log=True), None),
        ("learning_rate", 1e-3, FloatDistribution(1e-4, 0.1), Edge("lower", 1e-4, can_widen=True)),
        ("aug_floor", 0.99, FloatDistribution(0, 1), Edge("upper", 1, can_widen=False)),
        ("aug_width", 2, CategoricalDistribution([8, "features", 2, 4]), Edge("lower", 2, can_widen=True)),
        ("aug_width", "features", CategoricalDistribution([8, "features", 2, 4]), None),
        ("width", 64, CategoricalDistribution([64, 128]), None),
        ("scaling", "none", CategoricalDistribution(["common", "per_feature", "none"]), None),
    ],
)
def test_edges(name, value, distribution, edge):
    assert edge_of(name, value, distribution) == edge


def test_curves_start_after_pre_training_and_show_the_rungs(tmp_path):
    folder = made_up_run(tmp_path / "run", ["max_epochs"])
    set_trial_attribute(folder, "curve", [0.3, 0.2])
    (chart,) = Report(folder).charts("curves")
    assert [(trace["x"], trace["y"]) for trace in chart["data"]] == [([26, 27], [0.3, 0.2])]
    assert [shape["x0"] for shape in chart["layout"]["shapes"]] == [1, 3, 9]


def test_time_between_commands_is_left_out():
    def trial(number, *seconds):
        start, end = (datetime(2020, 1, 1) + timedelta(seconds=s) for s in seconds)
        return SimpleNamespace(number=number, start_time=start, end_time=end)

    trials = [trial(0, 0, 30), trial(1, 5, 10), trial(2, 20, 40), trial(3, 9000, 9005)]
    assert list(seconds_at_end(trials).values()) == [30, 10, 40, 45]


def test_one_wild_score_does_not_flatten_the_rest():
    scores = [*np.linspace(0.0054, 0.0057, 20), 3.0]
    assert count_above(scores, kl_axis(scores)) == 1
    assert count_above([0.0, 1.0], kl_axis([0.0, 1.0])) == 0


@pytest.mark.parametrize(
    ("changes", "words"), [({"aug_floor": 1.0}, "no Learner"), ({"aug_scale": 0.0}, "adds no noise")]
)
def test_noise_that_was_not_learned_is_not_drawn(run, changes, words):
    with editing_summary(run) as summary:
        summary["winner"]["hyperparameters"].update(changes)
    report = Report(run)
    assert words in report.text("noise")
    assert report.charts("noise") == []


def test_learned_noise_is_ranked_and_a_collapse_is_named(run):
    write_diagnostics(run, ["a", "b", "c"], ["p", "q"], sigma=[0.25, 0.38, 0.3])
    report = Report(run)
    (chart,) = report.charts("noise")
    assert (chart["layout"]["xaxis"]["ticktext"], chart["data"][0]["y"]) == (["b", "c", "a"], [0.38, 0.3, 0.25])
    assert "fallen to its floor" not in report.text("noise")
    write_diagnostics(run, ["a", "b"], ["p", "q"], sigma=[0.2001, 0.2002])
    assert "fallen to its floor" in Report(run).text("noise")


def test_examples_run_from_the_best_row_to_the_worst(run):
    report, arrays = Report(run), dict(np.load(run / "diagnostics.npz"))
    kl = metrics.kl(arrays["truth"], arrays["predicted"])
    best, *_, worst, _ = report.charts("predictions")
    for title, chart, at in ("Best", best, kl.argmin()), ("Worst", worst, kl.argmax()):
        drawn = {trace["name"]: trace["y"] for trace in chart["data"]}
        assert drawn["true"] == pytest.approx(arrays["truth"][at], rel=1e-5)
        assert drawn["predicted"] == pytest.approx(arrays["predicted"][at], rel=1e-5)
        assert f"{title} row {arrays['rows'][at]}," in report.text("predictions")


def test_a_large_search_on_wide_data_stays_small(tmp_path):
    folder = made_up_run(tmp_path / "run", ["max_epochs", "asha", "asha"] * 1000, epochs=500)
    write_diagnostics(folder, [f"gene {i}" for i in range(5000)], [f"label {i}" for i in range(300)], rows=1000)
    report = Report(folder)
    assert len(report.source) < 750_000
    curves = [trace["name"] for trace in report.charts("curves")[0]["data"]]
    assert MOST_CURVES <= len(curves) <= MOST_CURVES + 1
    assert curves[-1] == "winner"
    assert "3,000 trials" in report.text("header")
    assert "Noisiest: gene" in report.text("noise")


@pytest.mark.parametrize(
    "space",
    [
        "",
        "preset: paper\nspace: {depth: {low: 2, high: 12}}",
        "seed: 0\nspace: {aug_width: [2, features], scaling: none, learning_rate: 1e-5}",
        "space: {beta: {low: 1, high: 2, step: 0.5}}",
    ],
)
def test_the_space_file_gives_the_same_settings(tmp_path, space):
    folder = made_up_run(tmp_path / "run", ["max_epochs"] * 2, varied=["depth"] * ("preset" in space))
    (tmp_path / "a: #1.mat").touch()
    (tmp_path / "first.yaml").write_text(f"data: 'a: #1.mat'\ntrials: 2\nconfirm: {{finalists: 1}}\n{space}")

    def completed(path):
        return Defaults.current(100).completing(read_settings(path))

    settings = completed(tmp_path / "first.yaml")
    set_attribute(folder, "format_version", FORMAT_VERSION)
    set_attribute(folder, "settings", settings.definition())
    set_attribute(folder, "starting_points", [vars(settings.space.base)])
    with editing_summary(folder) as summary:
        summary["data"]["name"], summary["confirm"] = "a: #1.mat", vars(settings.confirm)
    (tmp_path / "again.yaml").write_text(Report(folder).text("space-file"))
    assert completed(tmp_path / "again.yaml") == settings


def test_the_command_names_the_data_and_an_inherited_start_is_mentioned(run):
    assert "--start-from" not in Report(run).text("reproduce")
    with editing_attribute(run, "starting_points") as points:
        points.append(points[0])
    report = Report(run)
    assert report.text("command") == f"tabmixer search --space repeat.yaml --data digits --out '{run}-repeat'"
    assert "--start-from" in report.text("reproduce")


def _change_summary(folder, **changes):
    with editing_summary(folder) as summary:
        summary.update(changes)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda run: (run / "study.db").unlink(), "is not a run folder"),
        (lambda run: (run / "study.db").write_text("words " * 100), "study.db cannot be read as a study"),
        (lambda run: set_attribute(run, "format_version", FORMAT_VERSION + 1), "upgrade tabmixer"),
        (lambda run: set_attribute(run, "format_version", 1), "no released tabmixer wrote it"),
        (lambda run: (run / "summary.json").unlink(), "has not finished"),
        (lambda run: (run / "summary.json").write_text("{"), "summary.json is damaged: Expecting"),
        (lambda run: (run / "summary.json").write_text("[]"), "summary.json is damaged"),
        (
            lambda run: (run / "summary.json").write_text('{"format_version": 2}'),
            "summary.json is damaged: ('versions',): Field required",
        ),
        (lambda run: _change_summary(run, format_version=FORMAT_VERSION + 1), "upgrade tabmixer"),
        (
            lambda run: _change_summary(run, finalists=[{"trial": 99, "epochs": 1, "search_kl": 1}]),
            "from different runs",
        ),
        (lambda run: (run / "diagnostics.npz").write_text("words"), "diagnostics.npz is damaged"),
        (lambda run: write_diagnostics(run, np.array(["pickled"], object), ["p"]), "diagnostics.npz is damaged"),
    ],
)
def test_a_folder_that_cannot_be_reported_is_refused_and_keeps_its_report(run, capsys, damage, words):
    (run / "report.html").write_text("the earlier report")
    damage(run)
    assert main(["report", str(run)]) == 2
    message = capsys.readouterr().err
    assert words in message
    assert str(run) in message
    assert (run / "report.html").read_text() == "the earlier report"


def test_a_near_miss_is_pointed_to_the_run_folder(run, capsys):
    for path in run.parent, run / "study.db":
        assert main(["report", str(path)]) == 2
        assert f"Did you mean {run}?" in capsys.readouterr().err

"""What the report says of the model: what it learned, its intervals, and what to do next."""

import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import load
from tabmixer.cli.main import main
from tabmixer.report.charts import BLUE, GREY, percent
from tabmixer.report.names import abbreviate_names
from tests.report.support import (
    Report,
    copy_of_format_2,
    editing_summary,
    made_up_run,
    set_trial_attribute,
    with_made_up_lessons,
    write_diagnostics,
)


@pytest.fixture
def old_run(tmp_path):
    return copy_of_format_2(tmp_path / "it's a run")


@pytest.fixture
def run(old_run):
    return with_made_up_lessons(old_run)


def test_an_old_run_says_how_to_add_what_it_lacks(old_run):
    report = Report(old_run)
    assert "Run the same search again" in report.text("learned")
    assert not [part for part in ("intervals", "weighted", "time-order") if f'id="{part}"' in report.source]


def test_the_worst_label_comes_first_beside_the_baselines(run):
    report = Report(run)
    assert report.text("label-errors").endswith("no 0.4 0.04 0.3 0.03 91% yes 0.6 0.01 0.2 0.02 86%")
    assert "the lowest for 1 of the 2 labels" in report.text("learned")


def test_each_kind_of_feature_is_drawn_on_its_own_kind_of_axis(run):
    importances, number, text, date = Report(run).charts("learned")
    assert importances["layout"]["yaxis"]["ticktext"] == ["size", "city", "day"]
    assert importances["data"][0]["marker"]["color"] == [BLUE, BLUE, GREY]
    assert (number["layout"]["xaxis"]["type"], number["data"][0]["y"]) == ("log", [0.2, 0.5, 0.9])
    assert text["data"][0]["mode"] == "markers"
    assert date["data"][0]["x"] == ["1970-01-01 00:00:00", "1971-01-01 00:00:00", "1971-01-01 12:00:00"]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"members": 1}, "measured on 1 of the model's 2 networks"),
        ({"untried_features": 1500}, "the other 1,500 were not tried"),
        ({"rows": "fold"}, "300 held-out rows"),
        ({"rows": "training"}, "only memorised"),
        (None, "too large"),
    ],
)
def test_a_short_cut_is_owned_up_to(run, changes, words):
    assert words not in Report(run).text("learned")
    with editing_summary(run) as summary:
        summary["learned"] = changes and summary["learned"] | changes
    assert words in Report(run).text("learned")


def test_coverage_is_given_and_called_approximate(run):
    text = Report(run).text("intervals")
    for words in "90% intervals hold 88.5%", "from 86% to 91%", "0.11, against 0.15", "approximate", "--interval 0.9":
        assert words in text


def test_weights_and_time_order_are_named(run):
    with editing_summary(run) as summary:
        summary.update(weighted_by="<people>", ordered_by="week")
    text = Report(run).text("header")
    assert "Scores are weighted: each row counts in proportion to its <people>" in text
    assert "in time order, by week. The test rows are the latest" in text
    with editing_summary(run) as summary:
        summary["test_file"] = {"name": "test.csv", "repeated_rows": 0, "rows_in_searched_groups": 0}
    assert "the latest" not in Report(run).text("time-order")


def test_the_command_to_predict_works(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ROWS.csv").write_text((",".join(["0.5"] * load(run).n_features_in_) + "\n") * 3)
    assert main(shlex.split(Report(run).text("predict-command"))[1:]) == 0
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("endings", "words"),
    [
        (["max_epochs"] * 3, "More trials may help"),
        (["diverged"] * 6 + ["max_epochs"] * 6, "More trials are likely to help. None of the first 6"),
        (["max_epochs"] + ["diverged"] * 10 + ["max_epochs"] * 9, "More trials are likely to help. The last 10"),
        (["max_epochs"] * 6 + ["diverged"] * 6, "More trials may help"),
        (["max_epochs"] * 10 + ["diverged"] * 10, "More trials are unlikely to help"),
    ],
)
def test_more_trials_are_advised_if_the_later_ones_gained(tmp_path, endings, words):
    text = Report(made_up_run(tmp_path / "run", endings)).text("next")
    assert words in text
    assert ("--trials" in text) == ("unlikely" not in words)


@pytest.mark.parametrize(
    ("ended", "curve", "words"),
    [
        (
            "max_epochs",
            [0.4, 0.2, 0.1],
            "More epochs are likely to help. The winner trained for all 3",
        ),
        ("max_epochs", [0.4, 0.2, 0.3], "More epochs are unlikely to help much"),
        ("max_epochs", [0.4], "More epochs may help"),
        ("no_improvement", [0.4, 0.2, 0.3], "The winner stopped improving"),
        ("time_budget", [0.4, 0.2, 0.1], "More time is likely to help"),
    ],
)
def test_more_epochs_are_advised_if_the_winner_was_still_gaining(tmp_path, ended, curve, words):
    folder = made_up_run(tmp_path / "run", ["max_epochs"], epochs=3)
    set_trial_attribute(folder, "ended", ended)
    set_trial_attribute(folder, "curve", curve)
    assert words in Report(folder).text("next")


def test_an_evenly_spread_feature_has_a_linear_axis_and_a_log_axis_is_marked(run):
    assert Report(run).charts("learned")[1]["layout"]["xaxis"]["title"]["text"] == "log scale"
    with editing_summary(run) as summary:
        summary["learned"]["effects"][0]["values"] = [1.0, 50.0, 99.0]
        summary["category_counts"] = {"city": 50}
    report = Report(run)
    assert "type" not in report.charts("learned")[1]["layout"]["xaxis"]
    assert "city the 3 commonest of the model's 50 values" in report.text("learned")


def test_of_68_labels_the_worst_against_the_mean_predictor_and_the_least_covered_come_first(run):
    model_errors, mean_errors, coverage = [0.1] * 68, [0.2] * 68, [0.9] * 68
    model_errors[60:62], mean_errors[60:62] = [0.002, 0.003], [0.001, 0.001]
    model_errors[50], coverage[50] = 0.0001, 0.4
    model_errors[40] = mean_errors[40] = 0
    with editing_summary(run) as summary:
        summary["data"]["labels"] = 68
        summary["intervals"]["by_label"] = coverage
        summary["label_errors"] = {
            "labels": [f"gene_{index}" for index in range(68)],
            "mean_degrees": [1 / 68] * 68,
            "ours": model_errors,
            "baselines": {"mean": mean_errors},
        }
    report = Report(run)
    indices = re.findall(r"gene_(\d+)", report.text("label-errors"))
    assert (indices[:3], len(indices)) == (["61", "50", "60"], 30)
    assert "above the mean predictor's for 2." in report.text("learned")
    assert report.text("least-covered") == "gene_50"


def test_long_feature_names_are_whole_on_the_axis_and_in_the_hover_label(old_run):
    names = [f"Percent of {group} in households below the poverty line" for group in ("children", "adults", "seniors")]
    importances, _, text, _ = Report(with_made_up_lessons(old_run, names)).charts("learned")
    ticks = importances["layout"]["yaxis"]["ticktext"]
    for labels in ticks, importances["data"][0]["hovertext"], text["data"][0]["hovertext"]:
        assert [label.replace("<br>", " ") for label in labels] == names
    assert text["layout"]["xaxis"]["ticktext"] == ["…children…", "…adults…", "…seniors…"]


@given(st.lists(st.tuples(st.sampled_from(["", "Percent of all " * 3]), st.text("ab _…", max_size=40), st.booleans())))
def test_abbreviations_are_short_and_as_distinct_as_the_names(parts):
    names = [prefix + middle + " below the poverty line" * has_suffix for prefix, middle, has_suffix in parts]
    abbreviations = abbreviate_names(names, 20)
    assert len(set(abbreviations)) == len(set(names))
    for name, abbreviation in zip(names, abbreviations, strict=True):
        assert abbreviation == name if len(name) <= 20 else len(abbreviation) <= 20


def test_358_rows_in_359_are_not_all_of_them(run):
    truth = [[0.9, 0.1]] * 359
    write_diagnostics(run, ["a"], ["p", "q"], 359, truth=truth, predicted=[[0.1, 0.9], *truth[1:]], mean=[0.5, 0.5])
    assert "closer than the mean predictor on 99.7% of" in Report(run).text("predictions")


@given(st.integers(1, 10**7), st.integers(1, 10**7))
def test_a_part_is_never_shown_as_none_or_all(some, others):
    shown = float(percent(some / (some + others)).removesuffix("%"))
    assert 0 < shown < 100
    assert shown == pytest.approx(100 * some / (some + others), abs=0.0501)

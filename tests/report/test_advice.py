"""The advice fits the run, and its commands and those of Reproduce are what the command line accepts."""

from dataclasses import asdict, replace
from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from tabmixer.data.source import ARRAYS, DataSource
from tabmixer.report.advice import describe_next_search
from tabmixer.report.commands import format_path, format_search
from tabmixer.report.edges import edge_of, widen_dimension
from tabmixer.report.run import read_run
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Summary
from tabmixer.spec.general import Defaults
from tabmixer.spec.space_file import read_settings
from tests.report.support import (
    FORMAT_2,
    Report,
    editing_summary,
    made_up_run,
    parse_search_command,
    record_commands,
    set_trial_attribute,
)

SUMMARY = Summary.load(RunFolder(FORMAT_2))
NAMES = st.text("ab1 -='\"*", min_size=1).filter(lambda name: name != "--")


def read_download(report, file_name):
    link = report.source.partition(f'download="{file_name}" href="data:text/yaml;charset=utf-8,')[2]
    return unquote(link.partition('"')[0])


def test_an_exhausted_space_gets_no_command_for_more_trials(tmp_path):
    directory = made_up_run(tmp_path / "run", ["max_epochs"] * 3, varied=["width"])
    with editing_summary(directory) as summary:
        summary["trials_wanted"] = 20
    report = Report(directory)
    assert "More trials cannot help, since all 3 configurations" in report.text("next")
    assert 'id="next-command"' not in report.source
    assert describe_next_search(read_run(RunFolder(directory))).startswith("every configuration has been tried")


def test_one_trial_gets_the_whole_command_for_the_rest_of_the_space_and_no_wider_range(tmp_path):
    directory = made_up_run(tmp_path / "my run", ["max_epochs"], varied=["width"])
    with editing_summary(directory) as summary:
        summary["winner"]["hyperparameters"]["width"] = 256
    record_commands(directory, {"options": {"space": "-my space.yaml", "slots": 1}})
    report = Report(directory)
    assert "edge" not in report.text("next") + report.text("hyperparameters")
    arguments = parse_search_command(report.text("next-command"))
    assert (arguments.space, arguments.data, arguments.out) == (Path("-my space.yaml"), "digits", directory)
    assert (arguments.trials, arguments.slots) == (3, 1)
    assert describe_next_search(read_run(RunFolder(directory))) == report.text("next-command")


def test_a_run_with_the_default_settings_needs_no_space_file(tmp_path):
    run = read_run(RunFolder(made_up_run(tmp_path / "run", ["max_epochs"])))
    assert "in the report" in describe_next_search(run)
    defaults = Defaults.current(100)
    settings = defaults.completing(read_settings(None, data=DataSource(ARRAYS), seed=7))
    run.summary.confirm = asdict(settings.confirm)
    run.attributes.update(settings=settings.definition(), defaults=asdict(defaults))
    arguments = parse_search_command(describe_next_search(run))
    assert (arguments.space, arguments.seed, arguments.trials) == (None, 7, 20)


def test_a_cut_short_trial_gets_the_same_run_with_enough_time_to_train_it_further(tmp_path):
    directory = made_up_run(tmp_path / "run", ["max_epochs"])
    set_trial_attribute(directory, "ended", "time_budget")
    with editing_summary(directory) as summary:
        summary["trials_wanted"] = 5
    record_commands(directory, {"options": {"time_budget": 90.5}, "trials": 5})
    report = Report(directory)
    assert "trains further the 1 trial that the time budget cut short and goes on with the 4" in report.text("next")
    arguments = parse_search_command(report.text("next-command"))
    assert (arguments.out, arguments.trials, arguments.time_budget) == (directory, 5, 240)
    repeat = parse_search_command(report.text("command"))
    assert (repeat.trials, repeat.time_budget) == (5, 90.5)
    assert "This run had a time budget" in report.text("reproduce")


def test_the_new_runs_space_file_has_more_epochs_and_the_wider_range(tmp_path):
    directory = made_up_run(tmp_path / "run", ["max_epochs"] * 100, varied=["learning_rate"], epochs=3)
    report = Report(directory)
    arguments = parse_search_command(report.text("new-run-command"))
    assert (arguments.start_from, arguments.out) == (directory, tmp_path / "run-next")
    (tmp_path / arguments.space).write_text(read_download(report, arguments.space))
    settings = read_settings(tmp_path / arguments.space)
    assert (settings.asha.max_epochs, settings.space.varied["learning_rate"].high) == (6, 0.4)


@pytest.mark.parametrize(
    ("name", "value", "distribution", "expected"),
    [
        ("depth", 4, IntDistribution(1, 4), "{low: 1, high: 7}"),
        ("depth", 2, IntDistribution(2, 12, log=True), "{low: 1, high: 12, log: true}"),
        ("width", 32, IntDistribution(32, 128, step=32), None),
        ("width", 64, CategoricalDistribution([64, 128, 256]), "[32, 64, 128, 256]"),
        ("mixup", 0.4, FloatDistribution(0, 0.4, step=0.1), "{low: 0.0, high: 0.5, step: 0.1}"),
        ("ema_decay", 0.997, CategoricalDistribution([0.9, 0.99, 0.997]), "[0.9, 0.99, 0.997, 0.997997]"),
        ("pretrain_epochs", 9, IntDistribution(0, 9), None),
    ],
)
def test_a_widened_range_has_only_allowed_values(name, value, distribution, expected):
    dimension = widen_dimension(name, distribution, edge_of(name, value, distribution), max_epochs=10)
    assert (dimension and str(dimension)) == expected


def test_configurations_without_a_loss_are_not_counted(tmp_path):
    run = read_run(RunFolder(made_up_run(tmp_path / "run", ["max_epochs"])))
    distributions = {"alpha": FloatDistribution(0, 1, step=0.5), "depth": IntDistribution(1, 4)}
    assert replace(run, distributions=distributions).configuration_count == 12
    distributions["beta"] = CategoricalDistribution([0.0, 1.0])
    assert replace(run, distributions=distributions).configuration_count == 20


def test_reproduce_has_each_command_of_an_extended_run_with_its_own_settings(tmp_path):
    directory = made_up_run(tmp_path / "run", ["max_epochs"] * 4)
    assert "did not record its commands" in Report(directory).text("reproduce")
    record_commands(directory, {"trials": 2, "confirm": SUMMARY.confirm | {"finalists": 7}}, {"options": {"slots": 2}})
    report = Report(directory)
    first, second = (parse_search_command(f"tabmixer {line}") for line in report.text("command").split("tabmixer ")[1:])
    assert (first.trials, first.slots, second.trials, second.slots) == (2, None, 4, 2)
    assert "finalists: 7" in read_download(report, first.space)
    assert "finalists: 7" not in read_download(report, second.space)


@given(st.lists(NAMES, min_size=1, max_size=3), NAMES, NAMES)
def test_any_name_reaches_the_command_line_whole(labels, weight, path):
    source = DataSource(Path(path), tuple(labels), weight=weight)
    arguments = parse_search_command(format_search(SUMMARY, source.as_arguments(), {"out": path}))
    assert (arguments.data, arguments.labels, arguments.weight, arguments.out) == (path, labels, weight, Path(path))
    assert not format_path(Path(path)).lstrip("'").startswith("-")


def test_more_time_is_not_promised_to_help_if_only_a_losing_trial_was_cut_short(tmp_path):
    directory = made_up_run(tmp_path / "run", ["max_epochs", "time_budget"])
    assert Summary.load(RunFolder(directory)).winner.trial == 0
    text = Report(directory).text("next")
    assert "The search has work left. This command trains further the 1 trial" in text
    assert "More time" not in text

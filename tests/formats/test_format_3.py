"""Runs of format 3 and evaluations of format 2, as the release wrote them, open and resume."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tabmixer import load
from tabmixer.cli.main import main
from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tabmixer.evaluation.methods import named_methods
from tabmixer.evaluation.protocol import Cell, Protocol
from tabmixer.evaluation.record import Record
from tabmixer.metrics import score
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.study_file import StudyFile
from tests.formats.support import FIXTURES, copy_run

pytestmark = pytest.mark.slow

SPACE_FILES = {"3-table": "table-3.yaml", "3-cut-short": "cut-short.yaml"}
SOURCE = DataSource(FIXTURES / "table.csv", ("label_*",), group="none")
TABLE = pd.read_csv(SOURCE.location)


@pytest.mark.parametrize("name", SPACE_FILES)
def test_the_model_the_trials_and_the_report_open_whole(name, tmp_path):
    search = copy_run(name, SPACE_FILES[name], tmp_path)
    summary = search.summary()
    test_rows = TABLE.iloc[summary["test_rows"]]
    predicted = load(search.out).predict(test_rows)
    assert score(test_rows.filter(like="label_").to_numpy(), predicted) == pytest.approx(summary["test"], rel=1e-4)
    records = StudyFile(RunFolder(search.out)).get_trials()
    assert [record.to_attributes() for record in records] == [trial.user_attrs for trial in search.study().trials]
    assert main(["report", str(search.out)]) == 0
    assert f"{summary['test']['kl']:.5g}" in (search.out / "report.html").read_text()


def test_a_finished_search_keeps_its_model_until_it_is_extended(tmp_path):
    search = copy_run("3-table", SPACE_FILES["3-table"], tmp_path)
    finished, before = search.finished(), search.summary()
    assert "already has 4 trials" in search.run()
    np.testing.assert_array_equal(load(search.out).predict(TABLE), load(FIXTURES / "3-table").predict(TABLE))
    assert search.summary()["test_scorings"] == 1
    search.run("--trials", 6)
    search.assert_whole(6, finished)
    assert search.summary()["test_rows"] == before["test_rows"]


def test_a_trial_that_the_time_budget_cut_short_is_completed(tmp_path):
    search = copy_run("3-cut-short", SPACE_FILES["3-cut-short"], tmp_path)
    (before,) = search.study().trials
    search.run()
    (after,) = search.study().trials
    assert (before.user_attrs["ended"], after.user_attrs["epochs"] > before.user_attrs["epochs"]) == (
        "time_budget",
        True,
    )
    assert after.user_attrs["ended"] == "max_epochs"
    assert after.value < before.value
    summary = search.summary()
    assert (summary["winner"]["search_kl"], summary["test_scorings"]) == (after.value, 2)
    assert summary["ensemble"]["held_out_kl"] == pytest.approx(after.value, rel=0.01)
    assert "already has 1 trials" in search.run()


def test_an_evaluation_keeps_its_scores(tmp_path):
    directory = shutil.copytree(FIXTURES / "evaluation-2", tmp_path / "evaluation")
    protocol = Protocol(load_dataset(SOURCE), 2, 1024)
    methods = named_methods([str(directory / "small.yaml"), "knn"], protocol.dataset)
    record = Record(directory, protocol)
    stored = json.loads((directory / "evaluation.json").read_text())["scores"]
    expected = sorted(fold["metrics"]["kl"] for folds in stored.values() for fold in folds.values())
    assert sorted(record.get(Cell(method, 0, fold)).metrics["kl"] for method in methods for fold in (0, 1)) == expected

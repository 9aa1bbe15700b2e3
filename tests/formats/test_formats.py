"""Run folders, models and evaluations that released versions wrote still open, whole."""

import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import yaml

from tabmixer import load
from tabmixer.cli.main import main
from tabmixer.config import WITHOUT_STEM
from tabmixer.data.loading import load_dataset
from tabmixer.data.rules import FORMAT_2_RULES
from tabmixer.data.source import DataSource
from tabmixer.errors import InputError
from tabmixer.evaluation.methods import named_methods
from tabmixer.evaluation.protocol import Cell, Protocol
from tabmixer.evaluation.record import Record, rules_of_evaluation
from tabmixer.metrics import score
from tabmixer.runs.folder import FORMAT_VERSION, RunFolder
from tabmixer.search.preparation import prepare_run
from tabmixer.spec.space_file import read_settings
from tests.formats.support import FIXTURES, copy_run
from tests.search.support import Search

pytestmark = pytest.mark.slow

TABLE = DataSource(FIXTURES / "table.csv", ("label_*",), group="patient")
SPACES = {"2": "space.yaml", "2-table": "table.yaml"}


def rows_of(name):
    data = load_dataset("digits" if name == "2" else TABLE)
    return data.X if name == "2" else pd.read_csv(TABLE.location), data.D


@pytest.mark.parametrize("name", SPACES)
def test_the_model_gives_the_score_that_it_gave_and_saves_in_todays_format(name, tmp_path):
    summary, (X, D), model = (
        json.loads((FIXTURES / name / "summary.json").read_text()),
        rows_of(name),
        load(FIXTURES / name),
    )
    test = summary["test_rows"]
    assert score(D[test], model.predict(X)[test]) == pytest.approx(summary["test"], rel=1e-4)
    best = yaml.safe_load((FIXTURES / name / "best.yaml").read_text())
    assert (best | WITHOUT_STEM).items() <= model.get_params().items()
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict(X), model.predict(X))


@pytest.mark.parametrize("name", SPACES)
def test_the_search_keeps_its_model_until_it_is_extended(name, tmp_path):
    search, (X, _) = copy_run(name, SPACES[name], tmp_path), rows_of(name)
    kept, before = search.finished(), search.summary()
    search.run()
    np.testing.assert_allclose(load(search.out).predict(X), load(FIXTURES / name).predict(X), atol=1e-6)
    assert search.summary()["test_scorings"] == 1
    # With groups, the baselines now choose their settings by them.
    for rival, about in before["baselines"].items() if name == "2" else ():
        # Another processor rounds otherwise, and so grows other trees.
        tolerance = 0.05 if rival == "extra_trees" else 1e-3
        assert search.summary()["baselines"][rival]["test"] == pytest.approx(about["test"], rel=tolerance)
    search.run("--trials", len(kept) + 2)
    search.assert_whole(len(kept) + 2, kept)
    after, model = search.summary(), load(search.out).model_
    assert after["test_rows"] == before["test_rows"]
    assert after["format_version"] == search.study().user_attrs["format_version"] == FORMAT_VERSION
    assert after["test_scorings"] == 1 + (after["test"] != pytest.approx(before["test"], rel=1e-4))
    encoding = load(FIXTURES / name).model_.encoding
    assert model.encoding == replace(
        encoding,
        fills=pytest.approx(encoding.fills, abs=1e-12),
        notation=model.encoding.notation,
        profiles=model.encoding.profiles,
    )
    assert not any(pack.architecture.stem_channels for pack in model.packs)


def test_a_search_that_was_stopped_before_it_had_a_model_gets_one(tmp_path):
    search = copy_run("2-table", SPACES["2-table"], tmp_path)
    shutil.rmtree(search.out / "model")
    for name in "held_out.npz", "summary.json", "best.yaml":
        (search.out / name).unlink()
    with closing(sqlite3.connect(search.out / "study.db")) as database, database:
        database.execute("delete from study_user_attributes where key in ('finalists', 'tested_models')")
    kept = search.finished()
    search.run()
    search.assert_whole(4, kept)
    assert search.summary()["test"]["kl"] < search.summary()["mean_predictor"]["kl"] / 2
    assert search.summary()["winner"]["seeds"] == 2


def test_an_evaluation_keeps_its_scores_and_its_encoding(tmp_path):
    old = shutil.copytree(FIXTURES / "evaluation-1", tmp_path / "old")
    recipe = yaml.safe_load((old / "small.yaml").read_text()) | WITHOUT_STEM
    # The defaults with which it was run.
    recipe |= {"aug_width": 2, "aug_scale": 0.4, "swap_rate": 0.1, "alpha": 0.5, "scaling": "common"}
    (old / "small.yaml").write_text(json.dumps(recipe | {"learning_rate": 0.003, "weight_decay": 0.01}))
    protocol = Protocol(load_dataset(replace(TABLE, group="none")).with_rules(rules_of_evaluation(old)), 2, 1024)
    cells = [Cell(method, 0, 1) for method in named_methods([str(old / "small.yaml"), "knn"], protocol.dataset)]
    record = Record(old, protocol)
    record.add(Cell(cells[0].method, 1, 0), record.get(cells[0]))
    for reopened in record, Record(old, protocol):
        assert all(reopened.get(cell).metrics["kl"] > 0 for cell in cells)
    assert rules_of_evaluation(old) == FORMAT_2_RULES


def untidy_search(tmp_path):
    """Its table has a header behind `#`, row numbers, `None`, dots, months, 2,896 and a total among the labels."""
    search = Search(tmp_path, (FIXTURES / "untidy.yaml").read_text())
    shutil.copytree(FIXTURES / "2-untidy", search.out)
    shutil.copy(FIXTURES / "untidy.csv", tmp_path)
    return search


def test_a_model_reads_an_untidy_table_as_it_did_and_its_run_opens_but_is_not_extended(tmp_path):
    search, rows, out = untidy_search(tmp_path), str(FIXTURES / "untidy.csv"), tmp_path / "predicted.csv"
    finished, expected = search.finished(), pd.read_csv(FIXTURES / "untidy-predicted.csv")
    load(search.out).save(tmp_path / "saved")
    message = search.run("--ignore", "label_total", "--decimal", "comma", code=2)
    assert "tabmixer now reads it differently" in message
    assert "--start-from results/space" in message
    search.assert_whole(len(finished), finished)
    assert main(["report", str(search.out)]) == 0
    for model in tmp_path / "saved", search.out:
        assert main(["predict", str(model), rows, "-o", str(out)]) == 0
        pd.testing.assert_frame_equal(pd.read_csv(out), expected, atol=1e-5)


def test_rows_that_were_searched_under_the_old_reading_are_no_test_rows_under_the_new(tmp_path):
    search, options = untidy_search(tmp_path), {"ignore": ("label_total",), "decimal": "comma"}
    settings = read_settings(tmp_path / "space.yaml", seed=7, **options)
    dataset = load_dataset(settings.data)
    (tmp_path / "new").mkdir()
    _, data = prepare_run(RunFolder(tmp_path / "new"), dataset, settings, search.out, None)
    assert len(data.test_rows) > 1
    assert set(data.test_rows) <= set(search.summary()["test_rows"])


def test_a_format_that_was_never_released_is_refused(tmp_path):
    (tmp_path / "model.json").write_text('{"format_version": 1}')
    with pytest.raises(InputError, match="has format 1; no released tabmixer wrote it"):
        load(tmp_path)


def test_a_released_model_predicts_the_rows_of_a_workbook(tmp_path):
    (rows := pd.read_csv(TABLE.location)).to_excel(tmp_path / "rows.xlsx", index=False)
    assert (
        main(["predict", str(FIXTURES / "2-table"), str(tmp_path / "rows.xlsx"), "-o", str(tmp_path / "out.csv")]) == 0
    )
    predicted = pd.read_csv(tmp_path / "out.csv").filter(like="label_")
    np.testing.assert_allclose(predicted, load(FIXTURES / "2-table").predict(rows), atol=1e-6)

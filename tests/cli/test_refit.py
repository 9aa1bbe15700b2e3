import json
import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import load
from tabmixer.cli.main import main
from tabmixer.cli.refitting import _load_with_run_options, _recorded_options
from tabmixer.config import Hyperparameters
from tabmixer.data.in_memory import checked_dataset
from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tabmixer.data.tables.encoding import Encoding
from tabmixer.metrics import kl
from tabmixer.model.backend import CPU, fastest_backend
from tabmixer.training.refit import CrossValidation, Part, Refit
from tests.support import ROOT, make_data

FORMATS = ROOT / "tests" / "formats"
TABLE = pd.read_csv(FORMATS / "table.csv")
LABELS = ["label_joy", "label_fear", "label_calm"]


@pytest.fixture
def refit(tmp_path, monkeypatch, capsys):
    def refit(*arguments, rows=TABLE, out="new", code=0):
        rows.to_csv("rows.csv", index=False)
        assert main(["refit", "run", "--data", "rows.csv", "-o", out, *arguments]) == code
        return "".join(capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    shutil.copytree(FORMATS / "2-table", "run")
    return refit


def change_summary(tmp_path, **changes):
    path = tmp_path / "run" / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_released_run_is_trained_on_next_years_file_and_gains_intervals(refit, tmp_path):
    before = contents(tmp_path / "run")
    later = TABLE[TABLE.columns[::-1]].assign(label_new=1, colour=TABLE["colour"].replace("red", "pink"))
    later["label_joy"] += 1
    output = refit(rows=later)
    assert "no test score" in output
    assert re.search(r"The held-out KL is 0\.\d+, against 0\.\d+ for the mean predictor", output)
    old, new = load("run"), load("new")
    assert (list(new.feature_names_in_), new.label_names_) == (list(old.feature_names_in_), LABELS)
    assert new.get_params() == old.get_params()
    assert [(pack.architecture, len(pack)) for pack in new.model_.packs] == [
        (old.model_.packs[0].architecture, sum(map(len, old.model_.packs)))
    ]
    assert "pink" in new.model_.encoding.categories["colour"]
    assert new.score(later, later[LABELS]) > old.score(TABLE, later[LABELS]) / 2
    assert contents(tmp_path / "run") == before
    assert sorted(path.suffix for path in (tmp_path / "new").iterdir()) == [".json", ".safetensors"]

    assert main(["predict", "new", "rows.csv", "-o", "out.csv", "--interval", "0.8"]) == 0
    written = pd.read_csv("out.csv")
    assert {"id", "patient"} < set(written)
    assert (written["label_joy_high"] - written["label_joy_low"]).between(0.001, 0.7).all()

    first = contents(tmp_path / "new")
    refit(rows=later)
    assert contents(tmp_path / "new") == first


@pytest.mark.slow
def test_the_runs_groups_weights_and_times_shape_the_training(refit, tmp_path, monkeypatch):
    def recording(*arguments):
        made.append(arguments)
        return CrossValidation(*arguments)

    made, day = [], pd.factorize(TABLE["patient"])[0]
    monkeypatch.setattr("tabmixer.training.refit.CrossValidation", recording)
    refit()
    assert (TABLE.assign(fold=made[0][2]).groupby("patient")["fold"].nunique() == 1).all()

    change_summary(tmp_path, command="--data table.csv --labels 'label_*' --weight size --time-column day")
    rows = TABLE.assign(size=np.arange(len(TABLE)) + 1.0, day=day)
    assert "weighted by 'size' | in the order of 'day'" in refit(rows=rows)
    _, D, fold_of, _, weights = made[1]
    assert (np.diff(fold_of[day.argsort()]) >= 0).all()
    np.testing.assert_allclose(weights, rows["size"] / rows["size"].mean())
    np.testing.assert_allclose(load("new").model_.mean_degrees, np.average(D, 0, weights))


@pytest.mark.parametrize("column", ["patient", "dose", "label_calm"])
def test_a_missing_column_is_named_and_nothing_is_written(refit, tmp_path, column):
    assert f"no column matches {column!r}" in refit(rows=TABLE.drop(columns=column), code=2)
    assert not (tmp_path / "new").exists()


def test_too_few_rows_leave_no_folder(refit, tmp_path):
    assert "the data has 3 rows" in refit(rows=TABLE[:3], code=2)
    assert not (tmp_path / "new").exists()


def test_other_columns_than_the_runs_are_refused(refit):
    assert "has 2 features, but the run had 5" in refit("--features", "age", "dose", code=2)


def test_what_tune_was_given_as_an_array_must_be_named(refit, tmp_path):
    change_summary(tmp_path, command="--data FILE", weighted_by="sample_weight")
    assert "had weights. Name the column that holds them with --weight" in refit(code=2)


def test_no_run_and_no_file_of_the_users_is_overwritten(refit, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "model.json").write_text("{}")
    (tmp_path / "link").symlink_to("run/model")
    TABLE.to_csv("rows.csv", index=False)
    before = contents(tmp_path)
    for out in "run", "run/model", "link":
        assert "holds a run or its model" in refit(out=out, code=2)
    assert "was not written by tabmixer" in refit(out="mine", code=2)
    assert "cannot be used as a model's folder" in refit(out="rows.csv", code=2)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_the_number_of_epochs_suits_the_new_rows():
    data = checked_dataset("arrays", *make_data(100), None)
    encoding, parts = Encoding.fit(data, np.arange(100)), [Part(0, Hyperparameters(depth=1, width=16), 2, 1.0)]
    epochs = []
    same_size, much_larger = (
        Refit(parts, 2, 0, {}, run_row_count, max_epochs=2, patience=2).fit(
            data, encoding, fastest_backend(CPU), lambda _, chosen: epochs.append(chosen)
        )
        for run_row_count in (100, 10_000)
    )
    assert epochs[0] <= 2 < 20 < epochs[1]
    assert much_larger.held_out_kl < same_size.held_out_kl / 3
    mean_predictor_kl = kl(data.D, data.D.mean(0)).mean()
    assert much_larger.mean_predictor_kl == pytest.approx(mean_predictor_kl, rel=0.1)


def test_a_files_format_is_its_own_unless_it_holds_the_runs_data(tmp_path):
    towns = pd.DataFrame({"town": ["Kraków", "Łódź"] * 10, "x": np.arange(20) + 0.5, "label_a": 0.25, "label_b": 0.75})
    run_file, new_file = tmp_path / "run.csv", tmp_path / "new.csv"

    def read_like_run(path, **options):
        data = _load_with_run_options(DataSource(path, **options), summary, encoding)
        return set(data.columns.categories["town"]), data.X[0, 1]

    towns.to_csv(run_file, sep=";", decimal=",", encoding="cp1250", index=False)
    source = DataSource(run_file, ("label_*",), separator="semicolon", encoding="cp1250", decimal="comma")
    data = load_dataset(source)
    summary = SimpleNamespace(command=source.as_arguments(), data={"fingerprint": data.fingerprint})
    encoding, expected = Encoding.fit(data, np.arange(20)), ({"Kraków", "Łódź"}, 0.5)
    assert read_like_run(run_file) == expected
    for path in new_file, run_file:
        for options in {}, {"sep": ";", "decimal": ","}, {"encoding": "cp1250"}:
            towns[:15].to_csv(path, index=False, **options)
            assert read_like_run(path) == expected
    towns.to_csv(new_file, encoding="iso8859-2", index=False)
    assert read_like_run(new_file, encoding="iso8859-2") == expected


def test_the_runs_sheet_applies_only_to_its_own_workbook(tmp_path):
    def write_workbook(name, **row_counts):
        with pd.ExcelWriter(tmp_path / name) as writer:
            for sheet, row_count in row_counts.items():
                TABLE[["age", *LABELS]][:row_count].to_excel(writer, sheet_name=sheet, index=False)
        return DataSource(tmp_path / name)

    source = replace(write_workbook("run.xlsx", clean=20, raw=40), labels=("label_*",), sheet="clean")
    data = load_dataset(source)
    summary = SimpleNamespace(command=source.as_arguments(), data={"fingerprint": data.fingerprint})
    sources = write_workbook("run.xlsx", clean=25, raw=40), write_workbook("new.xlsx", other=30)
    encoding = Encoding.fit(data, np.arange(20))
    assert [len(_load_with_run_options(one, summary, encoding).X) for one in sources] == [25, 30]


NAMES = st.text("ab -'\"*", min_size=1)


@given(st.lists(NAMES, min_size=1), NAMES)
def test_a_runs_options_are_read_back_from_its_command(labels, weight):
    source = DataSource(FORMATS / "a b.csv", tuple(labels), weight=weight, test=FORMATS / "test.csv")
    assert _recorded_options(source.as_arguments()) == (str(source.location), source.options())

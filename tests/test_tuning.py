"""From a user's own table to predictions: by the commands, and from Python."""

import json
import os
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

import tabmixer
from tabmixer.metrics import score
from tests.search.support import Search
from tests.support import make_data

pytestmark = pytest.mark.slow

X, D = make_data()
FEATURES = pd.DataFrame(X, columns=list("abcdef")).assign(kind=["x", "y", None] * 50, a=lambda f: f.a.where(f.b < 1))
LABELS = pd.DataFrame(100 * D, columns=["label_1", "label_2", "label_3", "label_4"])
PATIENTS = np.arange(150) // 5
SPACE = {
    "asha": {"min_epochs": 2, "max_epochs": 4},
    "confirm": {"finalists": 1, "seeds": 1},
    "space": {"depth": {"low": 1, "high": 2}, "width": np.array([8, 16])},
}


def test_tune_takes_test_rows(tmp_path):
    with patch.dict(os.environ, Search(tmp_path).environment):
        test = FEATURES[120:], LABELS[120:], PATIENTS[120:]
        model, _ = tabmixer.tune(
            FEATURES[:122], LABELS[:122], SPACE, groups=PATIENTS[:122], test=test, trials=1, out=tmp_path / "run"
        )
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert summary["test"]["kl"] == pytest.approx(-model.score(*test[:2]), rel=1e-5)
    assert (summary["test_file"]["repeated_rows"], summary["test_file"]["rows_in_searched_groups"]) == (2, 5)
    with pytest.raises(ValueError, match="test must be a file, or a tuple"):
        tabmixer.tune(X, D, test=X)


def test_tune_takes_weights_and_times_also_for_its_test_rows(tmp_path):
    weights, times, out = np.arange(1, 151) ** 2, np.arange(150), tmp_path / "run"
    with patch.dict(os.environ, Search(tmp_path).environment):
        test = X[120:], D[120:], None, weights[120:], times[120:]
        by_row = {"sample_weight": weights[:120], "times": times[:120]}
        model, _ = tabmixer.tune(X[:120], D[:120], SPACE, **by_row, test=test, trials=1, out=out)
    summary = json.loads((out / "summary.json").read_text())
    assert summary["test"] == pytest.approx(score(D[120:], model.predict(X[120:]), weights[120:]), rel=1e-5)
    assert np.load(out / "split.npz")["fold_of"][:60].tolist() == [-1] * 60


def test_a_table_goes_in_without_a_space_file_and_predictions_come_out(tmp_path):
    search = Search(tmp_path)
    ids = pd.DataFrame({"id": [f"{row:04}" for row in range(150)], "patient": PATIENTS})
    table = pd.concat([ids, FEATURES, LABELS], axis=1)
    table.to_csv(tmp_path / "mine.csv", index=False, sep=";", decimal=",")
    table[table.columns[::-1]].to_parquet(tmp_path / "new.parquet")

    def run(arguments):
        command = [sys.executable, "-X", "importtime", "-m", "tabmixer", *arguments.split()]
        done = subprocess.run(command, cwd=tmp_path, env=search.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-2000:]
        return done.stdout, {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    console, _ = run("search --data mine.csv --labels label_* --ignore id --group patient --trials 1 --time-budget 1s")
    assert "150 label rows did not sum to 1" in console
    out = tmp_path / "results" / "mine"
    test = json.loads((out / "summary.json").read_text())["test_rows"]
    assert not set(PATIENTS[test]) & set(np.delete(PATIENTS, test))
    assert "--data mine.csv --labels" in (out / "report.html").read_text()
    model = tabmixer.load(out)
    assert model.model_.encoding.fills[0] == pytest.approx(FEATURES.a.drop(test).median())

    console, imported = run("predict results/mine new.parquet -o out.csv --spread")
    written, (mean, deviation) = pd.read_csv(tmp_path / "out.csv", dtype={"id": str}), model.predict(FEATURES, True)
    assert written.id.tolist() == ids.id.tolist()
    np.testing.assert_allclose(written[LABELS.columns], mean, atol=1e-6)
    np.testing.assert_allclose(written.filter(like="_spread"), deviation, atol=1e-6)
    assert "mean predictor" in console
    assert "torch" in imported
    assert not imported & {"ray", "optuna", "sklearn"}


def test_tune_returns_the_model_and_the_trials_and_leaves_this_process_alone(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with patch.dict(os.environ, Search(tmp_path).environment):
        before = dict(os.environ)
        model, trials = tabmixer.tune(FEATURES, LABELS, SPACE, groups=PATIENTS, trials=3)
        assert before == os.environ
        (out,) = tmp_path.glob("results/tune-*")
        with pytest.raises(ValueError, match="seed was 1024 and is now 1"):
            tabmixer.tune(FEATURES, LABELS, SPACE, groups=PATIENTS, seed=1, out=out)
    assert (len(trials), trials.depth[trials.winner].item()) == (3, model.depth)
    assert (model.predict(FEATURES).shape, model.label_names_) == (D.shape, LABELS.columns.tolist())
    assert "Winner: trial" in capsys.readouterr().out
    assert (out / "report.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"space": {"space": {"dept": 2}}}, "^space has 1 mistake:\n.*Did you mean 'depth'"),
        ({"space": {"depth": [1, 2]}}, "It belongs under 'space'"),
        ({"time_budget": "soon"}, "time_budget must be a time"),
        ({"trials": 0}, "trials must be greater"),
        ({"device": "cuda"}, "device must be"),
    ],
)
def test_tune_refuses_bad_arguments_at_once(arguments, message):
    with pytest.raises(ValueError, match=message):
        tabmixer.tune(X, D, **arguments)

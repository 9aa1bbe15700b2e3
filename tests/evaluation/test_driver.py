"""`tabmixer evaluate` as a user runs it, on the real Ray."""

import json
import signal
import sys

import numpy as np
import pandas as pd
import pytest

from tabmixer.data.in_memory import checked_dataset
from tabmixer.evaluation.protocol import Protocol
from tabmixer.metrics import kl
from tests.search.support import Search, finish, wait_until
from tests.support import make_data

pytestmark = pytest.mark.slow

X, D = make_data()
SMALL = "depth: 1\nwidth: 8\nbatch_size: 16\npretrain_epochs: 1\nepochs: 15\n"


class Evaluate(Search):
    def __init__(self, folder):
        super().__init__(folder)
        self.out = folder / "results" / "evaluate-data"
        (folder / "small.yaml").write_text(SMALL)

    def command(self, *arguments, prelude=None):
        return [sys.executable, "-m", "tabmixer", "evaluate", "--data", "data.mat", *map(str, arguments)]

    def table(self, name):
        return pd.read_csv(self.out / f"{name}.csv", index_col="method")

    def scores(self):
        path = self.out / "evaluation.json"
        by_method = json.loads(path.read_text())["scores"] if path.exists() else {}
        return {(key, place): score for key, scores in by_method.items() for place, score in scores.items()}


@pytest.fixture
def evaluate(tmp_path):
    return Evaluate(tmp_path)


def test_one_command_makes_every_table_and_a_second_has_nothing_to_score(evaluate):
    options = "--methods", "small.yaml", "bfgs_lld", "--repeats", 2, "--folds", 3
    console = evaluate.run(*options, "--experiments", "all")
    comparison, ours = evaluate.table("comparison"), "TabMixer (small.yaml)"
    protocol = Protocol(checked_dataset("made", X, D), 3, 1024)
    tests = [protocol.fold_of(repeat) == fold for repeat in range(2) for fold in range(3)]
    expected = [kl(D[test], D[~test].mean(0)).mean() for test in tests]
    assert comparison.index.tolist() == [ours, "BFGS-LLD", "mean predictor"]
    assert comparison.kl_mean["mean predictor"] == pytest.approx(np.mean(expected))
    assert comparison.kl_mean[ours] < np.mean(expected) / 2
    assert comparison.kl_p[ours] < 0.01
    ablations, noise = evaluate.table("ablations").kl_mean, evaluate.table("noise").kl_mean
    assert ablations.index.tolist() == [ours, f"{ours} w/o FA", f"{ours} w/o PT", "mean predictor"]
    assert (ablations.nunique(), len(noise), noise.iloc[0]) == (4, 5, comparison.kl_mean[ours])
    assert noise.is_monotonic_increasing
    assert evaluate.table("inference").rows.tolist()[:2] == [1, 50]
    assert "tabmixer evaluate --data data.mat --methods small.yaml" in (evaluate.out / "noise.md").read_text()
    assert r"\textbf" in (evaluate.out / "comparison.tex").read_text()
    assert "48 folds to score" in console
    assert evaluate.processes() == []

    assert "folds to score" not in evaluate.run(*options)
    pd.testing.assert_frame_equal(evaluate.table("comparison"), comparison)
    assert "an evaluation with other --folds and --seed" in evaluate.run("--seed", 1, code=2)


def test_an_interrupted_evaluation_keeps_its_scores_and_a_failing_method_spares_the_others(evaluate):
    (evaluate.folder / "wild.yaml").write_text(SMALL + "learning_rate: 1000")
    options = "--methods", "small.yaml", "wild.yaml", "--repeats", 8
    with evaluate.started(*options) as process:
        wait_until(lambda: len(evaluate.scores()) >= 3)
        process.send_signal(signal.SIGINT)
        assert "run the same command again" in finish(process, 130)
    kept = evaluate.scores()
    assert "error: TabMixer (wild.yaml) failed: training diverged" in evaluate.run(*options, code=1)
    assert len(kept) < 80 == len(evaluate.scores())
    assert kept.items() <= evaluate.scores().items()
    assert evaluate.table("comparison").folds.to_dict() == {"TabMixer (small.yaml)": 40, "mean predictor": 40}
    assert "failed, and is left out" in (evaluate.out / "comparison.md").read_text()


def test_a_nested_search_never_sees_its_fold(evaluate):
    evaluate.run("--nested", "--space", "space.yaml", "--trials", 2, "--methods", "mean", "--repeats", 1, "--folds", 2)
    fold_of, runs = Protocol(checked_dataset("made", X, D), 2, 1024).fold_of(0), sorted(evaluate.out.glob("nested/*"))
    for fold, run in enumerate(runs):
        with np.load(run / "split.npz") as split:
            assert split["search_rows"].tolist() == np.flatnonzero(fold_of != fold).tolist()
    summaries, table = [json.loads((run / "summary.json").read_text()) for run in runs], evaluate.table("comparison")
    for title, key in {"TabMixer (nested search, 2 trials)": "test", "mean predictor": "mean_predictor"}.items():
        assert table.kl_mean[title] == pytest.approx(np.mean([summary[key]["kl"] for summary in summaries]))
    assert (len(runs), table.optimistic.any()) == (2, False)


def test_a_nested_search_in_time_order_has_only_the_earlier_rows_and_the_same_weights(evaluate):
    np.savez(evaluate.folder / "timed.npz", features=X, labels=D, day=np.arange(150), size=np.arange(1, 151) ** 2)
    data = "--data", "timed.npz", "--time-column", "day", "--weight", "size", "--out", evaluate.out
    console = evaluate.run(*data, "--nested", "--space", "space.yaml", "--trials", 1, "--methods", "mean", "--folds", 2)
    assert "1 × 2-fold cross-validation in time order, weighted by size" in console
    summaries = [json.loads(path.read_text()) for path in sorted(evaluate.out.glob("nested/*/summary.json"))]
    for run, summary in zip(sorted(evaluate.out.glob("nested/*")), summaries, strict=True):
        with np.load(run / "split.npz") as split:
            assert split["search_rows"].tolist() == list(range(summary["test_rows"][0]))
    expected = np.mean([summary["mean_predictor"]["kl"] for summary in summaries])
    assert evaluate.table("comparison").kl_mean["mean predictor"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--trials", 3], "describe the searches of --nested"),
        (["--methods", "knn", "--experiments", "noise"], "needs a preset or a best.yaml"),
        (["--methods", "knn", "--out", "."], "holds notes.md but no evaluation"),
    ],
)
def test_bad_requests_are_refused(evaluate, options, message):
    (evaluate.folder / "notes.md").write_text("mine")
    assert message in evaluate.run(*options, code=2)

"""A weighted search in time order, its intervals, and a refit of it, through the commands."""

import numpy as np
import pandas as pd
import pytest

from tabmixer import load
from tabmixer.calibration import covered
from tabmixer.cli.main import main
from tests.search.support import Search
from tests.support import make_data

SPACE = """\
data: {path: rows.csv, labels: "label_*", weight: size, time_column: day}
trials: 3
asha: {max_epochs: 12}
space: {depth: [1, 2], width: [8, 16], learning_rate: 0.02, batch_size: 32}
"""


@pytest.mark.slow
def test_the_summary_gives_the_saved_models_coverage_and_a_refit_keeps_the_ensemble(tmp_path):
    (X, D), rng = make_data(900), np.random.default_rng(0)
    rows = pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(D).add_prefix("label_"))
    rows = rows.assign(size=rng.integers(1, 5, 900), day=rng.permutation(900))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    (search := Search(tmp_path, SPACE)).run()
    summary, model = search.summary(), load(search.out)
    test, intervals = summary["test_rows"], summary["intervals"]
    hits = covered(D[test], *model.predict_interval(rows.iloc[test]))
    assert intervals["by_label"] == pytest.approx(np.average(hits, 0, rows["size"][test]))
    assert intervals["coverage"] == pytest.approx(0.9, abs=0.07)
    assert intervals["width"] < intervals["constant_width"]
    assert "Prediction intervals" in (search.out / "report.html").read_text()

    assert main(["refit", str(search.out), "--data", str(tmp_path / "rows.csv"), "-o", str(tmp_path / "all")]) == 0
    old, new = model.model_, load(tmp_path / "all").model_
    assert (new.trials, new.shares, new.encoding.weight_name) == (old.trials, old.shares, "size")
    assert [pack.weights.shape[1] for pack in new.packs] == [pack.weights.shape[1] for pack in old.packs]
    assert new.calibration.rows > old.calibration.rows
    assert -load(tmp_path / "all").score(rows, D) < summary["mean_predictor"]["kl"] / 4

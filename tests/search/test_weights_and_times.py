"""`--weight` and `--time-column`, through the whole command."""

import numpy as np
import pandas as pd
import pytest

from tabmixer import load
from tabmixer.evaluation.baselines import baseline
from tabmixer.metrics import kl, paired_interval, score
from tests.search.support import Search
from tests.support import make_data

pytestmark = pytest.mark.slow

X, D = make_data(100)
WEIGHTS, DAYS = np.random.default_rng(0).lognormal(0, 1.5, 100), np.arange(100)[::-1] // 2
FRAME = pd.DataFrame(np.hstack([X, D]), columns=[*"abcdef", "l1", "l2", "l3", "l4"]).assign(size=WEIGHTS, day=DAYS)
SPACE = """\
data: {path: data.csv, labels: "l?", weight: size, time_column: day}
seed: 0
validation: {folds: 2}
asha: {max_epochs: 4}
space: {depth: [1, 2], width: 8}
"""


def test_every_score_is_weighted_and_of_later_rows_and_other_weights_or_times_do_not_resume(tmp_path):
    search = Search(tmp_path, SPACE)
    FRAME.to_csv(tmp_path / "data.csv", index=False)
    console, summary, model = search.run("--trials", 2), search.summary(), load(search.out)
    assert "20 test rows, 2 folds in time order, weighted" in console
    assert summary["test_rows"] == list(range(20))
    assert {run["on_all_rows"] for run in summary["ensemble"]["runs"]} == {True}

    def mean_after(row):
        return np.average(D[row:], 0, WEIGHTS[row:])

    predicted, truth, weights = model.predict(FRAME[:20]), D[:20], WEIGHTS[:20]
    features = np.column_stack([X, DAYS])
    knn = baseline("knn", 0).fit(features[20:], D[20:], None, WEIGHTS[20:], DAYS[20:]).predict(features[:20])
    assert summary["test"] == pytest.approx(score(truth, predicted, weights), rel=1e-5)
    assert summary["mean_predictor"] == pytest.approx(score(truth, np.tile(mean_after(20), (20, 1)), weights))
    assert summary["baselines"]["knn"]["test"] == pytest.approx(score(truth, knn, weights))
    gains = kl(truth, predicted) - kl(truth, mean_after(20))
    assert summary["kl_difference"]["mean"] == pytest.approx(np.average(gains, weights=weights), rel=1e-5)
    expected_interval = paired_interval(gains, None, weights, DAYS[:20])
    assert summary["kl_difference"]["interval_95"] == pytest.approx(expected_interval, rel=1e-4)
    held_out = np.concatenate([kl(D[20:40], mean_after(40)), kl(D[40:60], mean_after(60))])
    assert summary["held_out_mean_predictor_kl"] == pytest.approx(np.average(held_out, weights=WEIGHTS[20:60]))

    for change in {"size": WEIGHTS[::-1]}, {"day": DAYS[::-1]}:
        FRAME.assign(**change).to_csv(tmp_path / "data.csv", index=False)
        assert "with other values, groups, weights or times" in search.run("--trials", 3, code=2)

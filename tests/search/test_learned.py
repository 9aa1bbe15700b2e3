"""What the model learned, on data whose causes are known."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch

from tabmixer import TabMixerRegressor
from tabmixer.data.in_memory import encoded
from tabmixer.model.pack import Pack
from tabmixer.model.saving import SavedModel
from tabmixer.runs.candidates import Candidate
from tabmixer.search import learned as module
from tabmixer.search.candidate_pool import CandidatePool
from tabmixer.search.learned import encoded_columns, learned, probe_of
from tabmixer.search.rows import SearchRows, SplitData
from tabmixer.search.scoring import label_errors
from tabmixer.search.selection import Selection

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "noise": RNG.normal(size=600),
        "city": RNG.choice(["Oslo", "Rome", "Bern"], 600, p=[0.5, 0.3, 0.2]),
        "size": np.where(RNG.random(600) < 0.1, np.nan, RNG.normal(size=600)),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(700, size=600), "D"),
    }
)
ODDS = pd.DataFrame({"up": np.exp(FRAME["size"].fillna(0)), "roman": np.exp(3.0 * (FRAME.city == "Rome")), "rest": 1})
SHARES = ODDS.div(ODDS.sum(axis=1), axis=0)


@pytest.fixture(scope="module")
def model():
    return TabMixerRegressor(epochs=30, batch_size=32, depth=1, width=32).fit(FRAME[:400], SHARES[:400]).model_


@pytest.fixture(scope="module")
def data(model):
    X, D = encoded(model.encoding, FRAME), SHARES.to_numpy()
    rows = SearchRows(X[:400], D[:400], np.arange(400) % 2, X[400:])
    return SplitData(None, model.encoding, rows, D[400:], np.arange(400, 600))


def test_a_column_is_one_feature_however_it_is_encoded(model):
    names, columns = model.encoding.feature_names, encoded_columns(model.encoding)
    assert columns == {name: [at for at, one in enumerate(names) if one.startswith(name)] for name in FRAME}
    assert [len(own) for own in columns.values()] == [1, 3, 2, 5]


def test_the_causes_come_first_and_move_their_labels(model, data):
    found = learned(probe_of(model, None, data), data)
    assert (found.rows, found.row_count, found.untried_features) == ("test", 200, 0)
    first, second, *others = found.importances
    assert (first.feature, second.feature) == ("city", "size")
    assert second.kl_increase > 20 * max(one.kl_increase for one in others)
    city, size, *_ = found.effects
    assert (city.kind, city.values, np.argmax(city.shares["roman"])) == ("text", ["Oslo", "Rome", "Bern"], 1)
    assert size.values == sorted(size.values)
    truth = [
        ODDS.assign(up=np.exp(value)).pipe(lambda odds: odds.up / odds.sum(axis=1)).mean() for value in size.values
    ]
    assert size.shares["up"] == pytest.approx(truth, abs=0.08)
    assert found == learned(probe_of(model, None, data), data)


def test_a_row_without_weight_counts_for_nothing(model, data):
    spoilt = np.where(np.arange(200)[:, None] < 50, [0, 0, 1], data.test_D)
    weights = (np.arange(200) >= 50).astype(float)
    both = [replace(data, test_D=D, test_weights=weights) for D in (spoilt, data.test_D)]
    first, second = (learned(probe_of(model, None, one), one) for one in both)
    assert first == second
    first, second = (label_errors(one, data.test_D[::-1], SimpleNamespace(about={}), None) for one in both)
    assert first == second


def test_a_costly_model_is_thinned_and_only_its_likeliest_features_are_tried(model, data, monkeypatch):
    large, predicted = replace(model, packs=[Pack.joined(model.packs * 5)] * 2, shares=[0.5, 0.5]), []
    monkeypatch.setattr(module, "_WORK", module._WORK * 130 / module._affordable_rows(model.packs))
    predict = SavedModel.predict_encoded
    monkeypatch.setattr(
        SavedModel,
        "predict_encoded",
        lambda self, X, **options: predicted.append(len(X)) or predict(self, X, **options),
    )
    found = learned(probe_of(large, None, data), data)
    assert (found.members, found.untried_features) == (1, 2)
    assert {one.feature for one in found.importances} == {"city", "size"}
    assert sum(predicted) < 1.5 * 130
    monkeypatch.setattr(module, "_WORK", 1)
    assert learned(probe_of(large, None, data), data) is None


def test_without_test_rows_a_folds_own_network_is_tried_on_the_rows_it_left_out(model, data):
    data, own = replace(data, test_D=data.test_D[:0]), model.packs[0]
    folds = Pack.joined([replace(own, weights=0 * own.weights), own])
    held_out = torch.tensor(data.rows.judged_truth()[None] + [0.1, -0.1, 0])
    ensemble = SimpleNamespace(
        candidates={3: Candidate(own, held_out, 0, on_all_rows=True), 5: Candidate(folds, held_out, 0)},
        select_ensemble=lambda trials: Selection(dict.fromkeys(trials, 1), []),
        get_ensemble=lambda: Selection({3: 1}, []),
    )
    ensemble.get_oof_predictions = partial(CandidatePool.get_oof_predictions, ensemble)
    probe = probe_of(model, ensemble, data)
    assert (probe.rows, probe.X.tolist()) == ("fold", data.rows.X[1::2].tolist())
    assert [pack.weights.tolist() for pack in probe.model.packs] == [own.weights.tolist()]
    assert label_errors(data, None, SimpleNamespace(about={}), ensemble).ours == pytest.approx([0.1, 0.1, 0])
    del ensemble.candidates[5]
    assert probe_of(model, ensemble, data).rows == "training"


def test_in_time_order_a_trend_ranks_first_although_it_is_flat_on_the_test_rows():
    frame = pd.DataFrame({"time": np.arange(250.0), "x": np.random.default_rng(0).normal(size=250)})
    odds = np.exp(np.column_stack([frame["time"] / 50 - 3, 0.4 * frame["x"], np.zeros(250)]))
    D = odds / odds.sum(1, keepdims=True)
    model = (
        TabMixerRegressor(epochs=30, batch_size=32, depth=1, width=32, random_state=0).fit(frame[:200], D[:200]).model_
    )
    X = encoded(model.encoding, frame)
    rows = SearchRows(X[:200], D[:200], np.arange(200) // 100 - 1, X[200:], times=X[:200, 0])
    data = SplitData(None, model.encoding, rows, D[200:], np.arange(200, 250))
    first, second = learned(probe_of(model, None, data), data).importances
    assert first.feature == "time"
    assert first.kl_increase > 5 * second.kl_increase

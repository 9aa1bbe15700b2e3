import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from tabmixer import TabMixerRegressor
from tabmixer.config import Hyperparameters
from tabmixer.data.splits import fold_rows
from tabmixer.data.weights import normalised
from tabmixer.model.backend import Backend
from tabmixer.training import tempering
from tabmixer.training.cross_validation import CrossValidation
from tabmixer.training.fit import Training
from tabmixer.training.tempering import choose_exponent, temper_weights
from tests.support import make_data


def create_labels(signal, rng):
    return softmax(np.c_[signal, -signal, 0 * signal] + 0.3 * rng.normal(size=(len(signal), 3)), 1)


def test_unrelated_weights_do_not_worsen_the_model():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3600, 5))
    D = create_labels(X[:, 0] + 0.5 * X[:, 1] * X[:, 2], rng)
    model = TabMixerRegressor(depth=1, width=32, random_state=0)
    weighted_kl, unweighted_kl = (
        -model.fit(X[:600], D[:600], sample_weight=weights).score(X[600:], D[600:])
        for weights in (np.exp(2 * rng.normal(size=600)), None)
    )
    assert weighted_kl < 1.06 * unweighted_kl


@pytest.mark.parametrize(("row_count", "heavy_fraction"), [(400, 0.1), (30_000, 0.004)])
def test_heavy_rows_with_another_relation_keep_their_weight(monkeypatch, row_count, heavy_fraction):
    monkeypatch.setattr(tempering, "_MAX_SAMPLE_ROWS", 500)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(row_count, 4))
    is_heavy = rng.random(row_count) < heavy_fraction
    D = create_labels(np.where(is_heavy, -X[:, 0], X[:, 0]), rng)
    assert choose_exponent(X, D, normalised(np.where(is_heavy, 10 / heavy_fraction, 1))) == 1


def test_a_heavy_group_is_not_predicted_from_its_own_rows():
    rng = np.random.default_rng(0)
    groups = np.arange(100).repeat(5)
    X = rng.normal(size=(100, 4))[groups] + 0.01 * rng.normal(size=(500, 4))
    D = create_labels(X[:, 0] + rng.normal(size=100)[groups], rng)
    weights = normalised(np.exp(2 * rng.normal(size=100))[groups])
    assert choose_exponent(X, D, weights, fold_rows(X, 5, 0, groups)) <= 0.25


def test_every_member_trains_with_the_same_tempered_weights(monkeypatch):
    monkeypatch.setattr(tempering, "choose_exponent", lambda *arguments: 0.0)
    X, D = make_data(60)
    hyper = Hyperparameters(depth=1, width=8, channels=8)

    def train_all(weights):
        cv = CrossValidation(X, D, np.arange(60) % 3, Backend(), weights)
        trainings = [
            cv.training(hyper, 0),
            cv.first(2).training(hyper, 0),
            cv.training_on_all_rows(hyper, 0, 1),
            Training.on_all_rows(X, D, hyper, [0], Backend(), weights),
        ]
        return np.concatenate([training.run(1).weights for training in trainings])

    np.testing.assert_allclose(train_all(np.arange(1.0, 61) ** 3), train_all(None), atol=1e-5)


def test_nearly_equal_weights_are_used_in_full():
    weights = np.linspace(0.8, 1.2, 150)
    np.testing.assert_allclose(temper_weights(*make_data(), weights), weights)


@settings(max_examples=10)
@given(st.lists(st.floats(-100, 100), min_size=1, max_size=40), st.integers(1, 3), st.booleans())
def test_tempered_weights_are_positive_and_keep_their_order(exponents, distinct_count, is_in_time_order):
    weights = np.sort(10.0 ** np.array(exponents))
    indices = np.arange(len(weights))
    X = (indices % distinct_count)[:, None].astype(float)
    fold_of = 3 * indices // len(weights) - 1 if is_in_time_order else None
    tempered = temper_weights(X, make_data(len(weights))[1], weights, fold_of)
    assert tempered[0] > 0
    assert np.isfinite(tempered).all()
    assert (np.diff(tempered) >= 0).all()

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import metrics
from tabmixer.config import Hyperparameters
from tabmixer.model.backend import CPU, Backend
from tabmixer.model.ensemble import predict
from tabmixer.training import final
from tabmixer.training.batches import Batches, spread_out
from tabmixer.training.cross_validation import CrossValidation
from tabmixer.training.final import Recipe
from tabmixer.training.fit import Training
from tabmixer.training.folds import Folds
from tests.support import make_data

X, D = make_data(60)
COUNTS = np.random.default_rng(0).choice([1, 2, 3, 25], 60, p=[0.5, 0.2, 0.2, 0.1])
HYPER = Hyperparameters(depth=1, width=8, channels=8, aug_width=2, mixup=0.3, swap_rate=0.1, batch_size=16)
FP32 = Backend()


@pytest.fixture
def few_epochs(monkeypatch):
    monkeypatch.setattr(final, "_MOST_EPOCHS", 6)


def trained(X, D, weights, hyper=HYPER):
    return Training(Folds(X, D, [np.arange(len(X))], CPU, weights), hyper, [0], FP32).run(4).weights


@given(st.lists(st.floats(-8, 8), min_size=1, max_size=60), st.integers(1, 20))
def test_an_epoch_gives_each_row_its_weight_in_light_parts(exponents, batch_size):
    weights = 10.0 ** np.array(exponents)
    rows, parts = spread_out(np.arange(len(weights)), weights)
    assert len(rows) <= 1.5 * len(weights)
    assert parts.max() <= 3
    numbers, shares = Batches([rows], batch_size, [0], [parts]).shuffled()
    # A share is of its batch, and batches may differ by one row.
    by_row = np.bincount(numbers.flatten(), (shares * (shares > 0).sum(2, keepdim=True)).flatten())
    np.testing.assert_allclose(by_row / len(rows), weights / weights.sum(), rtol=1e-5)


def test_training_weights_train_like_repeated_rows():
    hyper = replace(HYPER, batch_size=1000, scaling="none", bins=0, aug_scale=0, mixup=0, swap_rate=0, init="mean")
    repeated = trained(X.repeat(COUNTS, 0), D.repeat(COUNTS, 0), None, hyper)
    torch.testing.assert_close(trained(X, D, COUNTS / 7, hyper), repeated, atol=2e-5, rtol=0)
    assert not torch.allclose(trained(X, D, None, hyper), repeated, atol=1e-3)


def test_equal_weights_train_like_none_and_only_ratios_matter():
    assert torch.equal(trained(X, D, np.full(60, 0.3)), trained(X, D, None))
    assert torch.equal(trained(X, D, COUNTS * 2.0**60), trained(X, D, COUNTS * 1.0))


def test_partners_are_training_rows_in_proportion_to_their_weights():
    (partners,) = Folds(X, D, [np.arange(10, 60)], CPU, COUNTS * 1.0).partners
    expected = np.where(np.arange(60) >= 10, COUNTS, 0)
    np.testing.assert_allclose(np.bincount(partners) / len(partners), expected / expected.sum(), rtol=0.01)


def test_validation_scores_the_held_out_rows_as_if_repeated():
    cv = CrossValidation(X, D, np.arange(60) // 20, FP32, COUNTS * 1.0)
    training = cv.training(HYPER, 0)
    log_p = cv.validation.predict(training.run(2), training.scaled)
    expected = metrics.means(D.repeat(COUNTS, 0), np.concatenate(cv.validation.by_fold(log_p)).repeat(COUNTS, 0))
    assert cv.validation.six_metrics(log_p) == pytest.approx(expected)
    assert cv.validation.mean_kl(log_p) == pytest.approx(expected["kl"])


@pytest.mark.parametrize("epochs", [None, 6])
def test_a_recipe_sides_with_the_heavy_rows(few_epochs, epochs):
    is_heavy = np.arange(60) % 3 == 0
    degrees, weights = np.where(is_heavy[:, None], [0.9, 0.1], [0.1, 0.9]), np.where(is_heavy, 1000.0, 1.0)
    fitted = Recipe(HYPER, epochs).fit(X, degrees, 0, FP32, weights=weights)
    assert predict([fitted.pack], [1], X, CPU)[0][:, 0].min() > 0.8
    assert fitted.held_out.shape == (len(fitted.held_out_rows), 2) == (0 if epochs else 60, 2)


def test_each_held_out_prediction_is_one_members_for_that_row(few_epochs):
    fitted = Recipe(HYPER, None).fit(X, D, 0, FP32)
    by_member = fitted.pack.log_predictions(fitted.pack.scaler(torch.tensor(X[None])), FP32).exp().numpy()
    np.testing.assert_allclose(fitted.held_out, by_member[final.fold_rows(X, 5, 0), np.arange(60)], atol=1e-6)


def test_in_time_order_no_prediction_knows_later_rows_but_the_model_does(monkeypatch):
    monkeypatch.setattr(final, "_MOST_EPOCHS", 1)
    monkeypatch.setattr(final, "_KEPT_SHARES", (1.0,))
    times, other = np.arange(60.0)[::-1], np.vstack([D[:6, ::-1], D[6:]])
    first, second = (Recipe(HYPER, None).fit(X, degrees, 0, FP32, times=times) for degrees in (D, other))
    assert first.held_out_rows.tolist() == list(range(30))
    np.testing.assert_array_equal(first.held_out, second.held_out)
    assert len(first.pack) == 5
    assert (first.pack.weights != second.pack.weights).any(1).all()


def test_in_time_order_a_member_on_all_rows_can_train_beside_the_folds():
    fold_of = np.repeat([-1, 0, 1], [30, 15, 15])
    cv, plain = CrossValidation(X, D, fold_of, FP32, folds=3), CrossValidation(X, D, fold_of, FP32)
    assert [rows.tolist() for rows in cv.folds.train_rows] == [list(range(end)) for end in (30, 45, 60)]
    with_it, without = (
        one.validation.fold_kl(one.validation.predict(one.training(HYPER, 0).run(2), one.folds.scaled(HYPER.scaling)))
        for one in (cv, plain)
    )
    assert with_it == pytest.approx(without, rel=1e-4)

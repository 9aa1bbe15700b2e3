"""Features as they come: units, long tails, outliers, flags and principal components."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from tabmixer import TabMixerRegressor
from tabmixer.data.loading import load_dataset
from tabmixer.data.scaling import are_principal_components
from tabmixer.metrics import kl
from tabmixer.model.stem import RAMP_END, ramps
from tabmixer.training.folds import Folds
from tabmixer.training.scaling import column_order, fit_bins, fit_scaler, resolve_scaling, suitable_noise

BOUNDED = ["auto", "robust", "quantile"]


def table(rows=200, seed=0):
    """A share, a population, a count that is mostly 0, a flag and a constant."""
    rng = np.random.default_rng(seed)
    columns = rng.random(rows), rng.lognormal(10, 2, rows), rng.poisson(0.2, rows) ** 2, rng.random(rows) < 0.1
    return np.column_stack([*columns, np.full(rows, 7.0)])


def scaled(X, scaling, rows=None):
    columns = column_order(X, scaling)
    scaler = fit_scaler(X, resolve_scaling(X, scaling, *columns), *columns)
    return scaler(torch.tensor((X if rows is None else rows)[None]))[0]


@given(st.sampled_from(BOUNDED), st.integers(0, 99), st.floats(-9, 9), st.floats(-1000, 1000))
def test_a_columns_unit_and_origin_change_nothing(scaling, seed, decades, origin):
    X, other = table(seed=seed), table(seed=seed)
    other[:, seed % 5] = (other[:, seed % 5] + origin) * 10**decades
    torch.testing.assert_close(scaled(other, scaling), scaled(X, scaling), atol=2e-3, rtol=0)
    assert suitable_noise(other) == pytest.approx(suitable_noise(X), abs=0.0011)


@given(st.sampled_from(BOUNDED), st.integers(0, 99))
def test_order_is_kept_and_an_outlier_squeezes_nothing(scaling, seed):
    X = table(seed=seed)
    X[0, 0] = 1e25
    z = scaled(X, scaling)
    assert z.abs().max() < 9
    assert z[1:, 0].std() > 0.6
    assert (z[np.argsort(X[:, 1]), 1].diff() >= 0).all()


@pytest.mark.parametrize("scaling", BOUNDED)
def test_a_flag_steps_by_two_and_a_constant_is_always_zero(scaling):
    z = scaled(table(), scaling, np.array([[0.5, 1e4, 0, 0, 7], [0.5, 1e4, 0, 1, -1e9], [0.5, 1e4, 0, 50, 8]]))
    assert (z[:, 3] - z[0, 3]).tolist() == pytest.approx([0, 2, 2])
    assert z[:, 4].tolist() == [0, 0, 0]


@given(st.integers(0, 99))
def test_quantile_scaling_follows_the_line_through_its_knots(seed):
    X = table(seed=seed)
    scaler, new = fit_scaler(X, "quantile", *column_order(X, "quantile")), np.vstack([X, 1.1 * table(seed=seed + 1)])
    for column in range(3):
        z = ((torch.tensor(new[:, column]) - scaler.shift[0, 0, column]) / scaler.scale[0, 0, column]).float()
        expected = np.interp(z, scaler.knots[0, column], scaler.levels[0, column])
        np.testing.assert_allclose(scaler(torch.tensor(new[None]))[0, :, column], expected, atol=1e-5)


def test_only_principal_components_share_a_scale():
    components, rng = load_dataset("digits").X[:900], np.random.default_rng(0)
    assert are_principal_components(components)
    torch.testing.assert_close(scaled(components, "auto"), scaled(components, "common"))
    noise = rng.normal(size=(900, 12))
    units = [np.ones(12), np.logspace(6, -6, 12), [30, *[1] * 11], rng.permutation(np.arange(1, 13))]
    for X in table(), components + 10, components.cumsum(1), *(noise * unit for unit in units):
        assert not are_principal_components(X)


def test_rows_that_fill_their_space_get_next_to_no_noise():
    rng = np.random.default_rng(0)
    assert suitable_noise(rng.random((1000, 1))) < 0.003 < 0.1 < suitable_noise(rng.random((1000, 30))) < 0.3
    assert suitable_noise(np.eye(9)) == 0


def test_ramps_rise_across_their_bins_and_an_empty_bin_gives_nothing():
    bins = fit_bins(torch.tensor([[0.0], [0], [0], [1], [3]]), 4)[None]
    values = ramps(bins, torch.tensor([-9, 0.5, 2.5, 9]).view(1, 4, 1, 1))[0, :, 0] / RAMP_END
    assert values.tolist() == [[0, 0, -1, -1], [0, 0, 0, -1], [0, 0, 1, 0.5], [0, 0, 1, 1]]


def share_of_the_mean_predictors_kl(X, logits):
    D, half = softmax(np.column_stack([logits, -logits]), axis=1), len(X) // 2
    predicted = TabMixerRegressor(random_state=0).fit(X[:half], D[:half]).predict(X[half:])
    return kl(D[half:], predicted).mean() / kl(D[half:], D[:half].mean(0)).mean()


def test_the_defaults_learn_from_a_share_beside_a_population():
    X = table(600)
    assert share_of_the_mean_predictors_kl(X, 3 * X[:, 0] - 1.5) < 0.02


def test_the_defaults_learn_from_a_single_feature():
    X = 90 * np.random.default_rng(0).random((600, 1))
    assert share_of_the_mean_predictors_kl(X, np.sin(X[:, 0] / 6)) < 0.02


def test_the_defaults_learn_from_gaps_and_from_many_categories():
    rng = np.random.default_rng(0)
    town, is_gap = rng.integers(150, size=3000), rng.random(3000) < 0.3
    X = pd.DataFrame({"town": pd.Categorical(town), "dose": np.where(is_gap, np.nan, rng.integers(3, size=3000))})
    assert share_of_the_mean_predictors_kl(X, rng.normal(size=150)[town] + is_gap) < 0.05


@pytest.mark.parametrize("scaling", [*BOUNDED, "per_feature", "common"])
def test_a_value_far_outside_the_training_range_is_read_as_one_just_outside(scaling):
    X = table()
    D = softmax(X[:, [0, 3]], axis=1)
    model = TabMixerRegressor(scaling=scaling, epochs=20, random_state=0).fit(X, D)
    near, far = model.predict(np.array([[2, *X[0, 1:]], [1e29, *X[0, 1:]]]))
    np.testing.assert_allclose(far, near, atol=1e-6)
    assert 0.3 < far[0] < 0.9


def test_auto_scaling_is_the_same_for_members_whose_own_rows_would_disagree():
    X = np.random.default_rng(0).normal(size=(400, 8)) * 0.8 ** np.arange(8)
    train_rows = [np.arange(400), np.flatnonzero(X.sum(1) > 2)]
    assert [are_principal_components(X[rows]) for rows in train_rows] == [True, False]
    folds = Folds(X, np.full((400, 2), 0.5), train_rows, torch.device("cpu"))
    assert folds.scaled("auto").scaler.knots.shape == (2, 8, 0)

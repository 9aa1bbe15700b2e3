import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.calibration import Calibration, HeldOutPredictions, covered
from tabmixer.data.splits import fold_rows


def rows(count, seed, features=3):
    """Rows whose first feature is positive have five times the errors of the others."""
    rng = np.random.default_rng(seed)
    X, share = rng.normal(size=(count, features)), rng.uniform(0.3, 0.7, count)
    truth = share + np.where(X[:, 0] > 0, 0.05, 0.01) * rng.normal(size=count)
    return X, np.column_stack([truth, 1 - truth]), np.column_stack([share, 1 - share])


X, D, PREDICTED = rows(20_000, 1)
NOISY = X[:, 0] > 0


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9, 0.99])
def test_new_rows_are_covered_as_often_as_was_asked(coverage):
    ends = Calibration.fit(*rows(12_000, 0), None).intervals(X, PREDICTED, coverage)
    assert covered(D, *ends).mean() == pytest.approx(coverage, abs=0.015)


def test_intervals_are_narrower_where_the_errors_are_small_and_on_average():
    low, high = Calibration.fit(*rows(3000, 0), None).intervals(X, PREDICTED, 0.9)
    constant = np.ptp(Calibration.fit(*rows(3000, 0), None, max_ramp_count=0).intervals(X, PREDICTED, 0.9), axis=0)
    assert np.ptp(constant) < 1e-12
    assert (high - low)[~NOISY].mean() < (high - low)[NOISY].mean() / 2
    assert (high - low).mean() < 0.9 * constant.mean()


def test_many_features_and_few_rows_do_not_cost_coverage():
    new_X, new_D, new_predicted = rows(300, 99, 60)
    calibrations = [Calibration.fit(*rows(80, seed, 60), None) for seed in range(15)]
    coverages = [covered(new_D, *one.intervals(new_X, new_predicted, 0.8)).mean() for one in calibrations]
    assert np.mean(coverages) == pytest.approx(0.8, abs=0.04)


def test_coverage_is_a_share_of_the_weight():
    own_X, *rest = rows(4000, 0)
    # Without the feature that tells the two kinds apart.
    calibration = Calibration.fit(own_X[:, 1:], *rest, np.where(own_X[:, 0] > 0, 1.0, 50.0))
    hits = covered(D, *calibration.intervals(X[:, 1:], PREDICTED, 0.9)).mean(1)
    assert np.average(hits, weights=np.where(NOISY, 1, 50)) == pytest.approx(0.9, abs=0.02)
    assert hits.mean() < 0.7


def test_too_few_rows_vouch_for_nothing():
    calibration = Calibration.fit(*rows(19, 0), None)
    assert np.ptp(calibration.intervals(X[:5], PREDICTED[:5], 0.95), axis=0).max() < 1
    assert np.ptp(calibration.intervals(X[:5], PREDICTED[:5], 0.96), axis=0).min() == 1


@given(st.integers(2, 40), st.integers(0, 999), st.lists(st.floats(1e-9, 1 - 1e-9), min_size=2, max_size=2))
def test_intervals_are_nested_within_0_and_1_and_depend_on_their_row_alone(count, seed, coverages):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(count, 4)) * [0, 1e-300, 1, 1e30]
    # With a label that never occurs, and is never predicted.
    truth, predicted = (np.pad(rng.dirichlet([0.05] * 3, count), ((0, 0), (0, 1))) for _ in range(2))
    calibration, far = Calibration.fit(features, truth, predicted, rng.lognormal(0, 1, count)), features * 100
    (low, high), (lower, higher) = (calibration.intervals(far, predicted, one) for one in sorted(coverages))
    assert (np.diff([0 * low, lower, low, predicted, high, higher, 0 * low + 1], axis=0) >= 0).all()
    np.testing.assert_allclose(calibration.intervals(far[:1], predicted[:1], min(coverages))[1], high[:1])


def to_degrees(shares):
    return np.column_stack([shares, 1 - shares])


def make_grouped_rows(group_count, seed):
    """The features identify a row's group, and its rows share nearly all of their error."""
    rng, groups = np.random.default_rng(seed), np.arange(group_count).repeat(10)
    features = rng.normal(size=(group_count, 3))[groups] + 0.05 * rng.normal(size=(len(groups), 3))
    errors = 0.08 * rng.normal(size=group_count)[groups] + 0.005 * rng.normal(size=len(groups))
    return features, to_degrees(0.5 + errors), np.full((len(groups), 2), 0.5), groups


def test_new_groups_are_covered_and_correlated_rows_count_as_their_groups():
    new_X, new_D, new_predicted, _ = make_grouped_rows(300, 99)
    coverages = []
    for seed in range(10):
        *arrays, groups = make_grouped_rows(40, seed)
        calibration = Calibration.fit(*arrays, None, groups=groups)
        coverages.append(covered(new_D, *calibration.intervals(new_X, new_predicted, 0.9)).mean())
        assert 40 <= calibration.rows.item() < 80
    assert 0.88 < np.mean(coverages) < 0.95
    assert Calibration.fit(*rows(400, 0), None, groups=groups).rows.item() > 300


def make_regional_rows(row_count, seed, absent_degree, regional_presence):
    """The first label is present in 8% of the rows at most, which the last feature marks."""
    rng = np.random.default_rng(seed)
    is_regional, level = rng.random(row_count) < 0.08, rng.uniform(0.2, 0.4, row_count)
    is_present = is_regional & (rng.random(row_count) < regional_presence)
    shares = np.where(is_present, level * rng.lognormal(0, 0.25, row_count), absent_degree)
    predicted = np.where(is_regional, regional_presence * level, rng.lognormal(-7, 0.5, row_count))
    features = np.column_stack([rng.normal(size=(row_count, 3)), is_regional])
    return features, to_degrees(shares), to_degrees(predicted)


@pytest.mark.parametrize(("absent_degree", "regional_presence"), [(0, 1), (1e-4, 1), (0, 0.6)])
def test_a_usually_absent_label_is_covered_where_it_is_present(absent_degree, regional_presence):
    calibration = Calibration.fit(*make_regional_rows(600, 0, absent_degree, regional_presence), None)
    new_X, new_D, new_predicted = make_regional_rows(5000, 1, absent_degree, regional_presence)
    low, high = calibration.intervals(new_X, new_predicted, 0.9)
    hits = covered(new_D, low, high)[:, 0]
    assert hits[new_D[:, 0] > 0.01].mean() > 0.85
    assert 0.86 < hits.mean() < 0.95
    assert (high - low)[new_X[:, 3] == 0, 0].max() < 0.02


def test_a_calibration_without_the_presence_fields_gives_the_same_intervals():
    calibration = Calibration.fit(*rows(200, 0), None)
    ends = (one.intervals(X[:50], PREDICTED[:50], 0.9) for one in (calibration, Calibration(*calibration[:5])))
    np.testing.assert_array_equal(*ends)


@pytest.mark.parametrize(("slope", "test_row_count"), [(0, 200), (3e-4, 0), (3e-4, 80), (3e-4, 320)])
def test_in_time_order_the_tested_horizon_is_covered(slope, test_row_count):
    """Each model predicts the level at the end of its training rows, from which the truth drifts away."""
    rng, times = np.random.default_rng(0), np.arange(800.0 + (test_row_count or 200))
    features = rng.normal(size=(len(times), 2))
    degrees = to_degrees(0.3 + slope * times + 0.01 * rng.normal(size=len(times)))
    predicted = to_degrees(0.3 + slope * np.minimum(times // 80 * 80, 800))
    fold_of = fold_rows(features[:800], 5, 0, times=times[:800])
    held_out = HeldOutPredictions(np.arange(400, 800), predicted[400:800], fold_of)
    calibration = held_out.calibrate(features[:800], degrees[:800], None, None, times[:800], test_row_count)
    assert 0.85 < covered(degrees[800:], *calibration.intervals(features[800:], predicted[800:], 0.9)).mean() < 0.95


@given(st.integers(12, 60), st.integers(0, 999), st.integers(1, 2), st.booleans(), st.booleans())
def test_groups_times_and_sparse_labels_give_nested_intervals(row_count, seed, rows_per_time, has_groups, has_times):
    rng, times = np.random.default_rng(seed), np.arange(row_count) // rows_per_time * 1.0
    features, truth = rng.normal(size=(row_count, 2)), rng.dirichlet([0.05] * 4, row_count)
    predicted = np.where(rng.random((row_count, 1)) < 0.9, truth, 0.25)
    held_out = HeldOutPredictions(np.arange(row_count), predicted, np.arange(row_count) * 3 // row_count)
    groups, weights = times.astype(int) if has_groups else None, rng.lognormal(0, 1, row_count)
    calibration = held_out.calibrate(features, truth, groups, weights, times if has_times else None, row_count)
    (low, high), (lower, higher) = (calibration.intervals(features, predicted, one) for one in (0.5, 0.7))
    assert (np.diff([lower, low, predicted, high, higher], axis=0) >= 0).all()

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from scipy.spatial import distance
from scipy.stats import entropy

from tabmixer.metrics import HIGHER_IS_BETTER, means, paired_interval, score


@given(st.integers(0, 999), st.integers(1, 9), st.integers(2, 70))
def test_metrics_agree_with_scipy(seed, rows, labels):
    rng = np.random.default_rng(seed)
    truth, prediction = rng.dirichlet(np.ones(labels), (2, rows))
    truth[0, 1] += truth[0, 0]
    truth[0, 0] = 0

    def mean(function):
        return np.mean([function(d, p) for d, p in zip(truth, prediction, strict=True)])

    assert score(truth, prediction) == pytest.approx(
        {
            "chebyshev": mean(distance.chebyshev),
            "clark": mean(lambda d, p: distance.seuclidean(d, p, (d + p) ** 2)),
            "canberra": mean(distance.canberra),
            "kl": mean(entropy),
            "cosine": 1 - mean(distance.cosine),
            "intersection": 1 - mean(distance.cityblock) / 2,
        }
    )


def test_a_label_absent_from_both_adds_nothing():
    scores = score([[0.5, 0.5, 0]], [[0.25, 0.75, 0]])
    assert (round(scores["canberra"], 4), round(scores["clark"], 4)) == (0.5333, 0.3887)


def test_kl_runs_from_truth_to_prediction():
    assert round(score([0.5, 0.5, 0], [0.25, 0.25, 0.5])["kl"], 4) == 0.6931


def test_a_predicted_zero_is_costly_but_finite():
    assert score([1, 0], [0, 1])["kl"] == pytest.approx(36.04, abs=0.01)


def test_metrics_know_their_direction():
    perfect, poor = score([0.2, 0.8], [0.2, 0.8]), score([0.2, 0.8], [0.6, 0.4])
    assert {name for name in perfect if perfect[name] > poor[name]} == HIGHER_IS_BETTER


@pytest.mark.parametrize(
    ("prediction", "message"),
    [
        ([[0.5, 0.5]], r"shape \(2, 2\) but prediction has shape \(1, 2\)"),
        ([[0.5, 0.5], [np.nan, 1]], r"prediction\[1, 0\]"),
        ([[-0.5, 1.5], [0, 1]], r"prediction\[0, 0\]"),
        ([[0.5, 0.5], [0, 0]], r"prediction\[1\]"),
        ([], r"prediction has 0 feature"),
    ],
)
def test_what_is_no_prediction_is_refused(prediction, message):
    with pytest.raises(ValueError, match=message):
        score([[0.5, 0.5], [1, 0]], prediction)


@pytest.mark.parametrize("scale", [100, 7])
def test_counts_and_percentages_are_read_as_shares(scale):
    shares = np.array([[0.2, 0.8], [0.6, 0.4]])
    for pair in (scale * shares, shares), (shares, scale * shares):
        assert score(*pair) == pytest.approx(score(shares, shares))


def test_rows_without_labels_are_not_scored():
    assert score([[1, 3], [0, 0], [np.nan] * 2], [[0.5, 0.5]] * 3) == score([1, 3], [0.5, 0.5])


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns).iloc[0]])
def test_frames_are_matched_by_name(frame):
    truth = frame({"joy": [0.9], "fear": [0.1]})
    assert score(truth, frame({"Fear": [0.1], "joy": [0.9]}))["kl"] == 0
    with pytest.raises(ValueError, match="'fear', 'calm' do not match 'joy', 'fear'"):
        score(truth, frame({"fear": [0.1], "calm": [0.9]}))


def test_the_interval_of_many_rows_is_the_normal_one():
    differences = np.random.default_rng(0).normal(1, 2, 1600)
    half_width = 1.96 * differences.std() / 40
    expected = differences.mean() - half_width, differences.mean() + half_width
    assert paired_interval(differences) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("sizes", [[1] * 12, [1] * 300, [20] * 3, [20] * 10, [2, 3, 5, 8, 13, 21, 34, 55], [5] * 60])
def test_with_no_true_difference_a_95_percent_interval_errs_about_5_percent_of_the_time(sizes):
    rng, groups = np.random.default_rng(0), np.arange(len(sizes)).repeat(sizes)
    draws = rng.normal(size=(4000, len(sizes)))[:, groups] + rng.normal(size=(4000, len(groups)))
    low, high = np.transpose([paired_interval(differences, groups) for differences in draws])
    assert 0.03 < np.mean((low > 0) | (high < 0)) < 0.07


def test_one_group_gives_no_interval():
    assert paired_interval(np.arange(9.0), np.zeros(9, int)) is None


@given(st.integers(0, 999), st.sampled_from([1e-300, 1, 1e300]))
def test_weighted_scores_are_those_of_repeated_rows(seed, scale):
    rng = np.random.default_rng(seed)
    (truth, prediction), counts = rng.dirichlet(np.ones(3), (2, 8)), np.append(rng.integers(0, 5, 7), 1)
    expected = pytest.approx(score(truth.repeat(counts, 0), prediction.repeat(counts, 0)))
    assert score(truth, prediction, sample_weight=counts * scale) == expected
    assert means(truth, prediction, counts * scale) == expected


def test_a_weighted_row_is_resampled_as_one():
    differences, counts = np.random.default_rng(0).normal(size=20), np.arange(20) % 5 + 1
    copies = paired_interval(differences.repeat(counts), np.arange(20).repeat(counts))
    assert paired_interval(differences, weights=counts * 1e300) == pytest.approx(copies)
    assert np.isfinite(paired_interval(differences, weights=np.append(np.ones(19), 1e200))).all()


@pytest.mark.parametrize("groups", [None, np.arange(200) // 5])
def test_the_interval_keeps_its_error_rate_under_skewed_weights(groups):
    rng = np.random.default_rng(0)
    intervals = [paired_interval(rng.normal(size=200), groups, rng.lognormal(0, 2, 200)) for _ in range(1000)]
    assert 0.025 < np.mean([not low <= 0 <= high for low, high in intervals]) < 0.07


def test_the_interval_allows_for_autocorrelation_in_any_order_of_the_rows():
    rng = np.random.default_rng(0)
    series, times = lfilter([1], [1, -0.9], rng.normal(size=(300, 500)))[:, 100:], rng.permutation(400)
    low, high = np.transpose([paired_interval(differences[times], times=times) for differences in series])
    assert 0.9 < np.mean((low < 0) & (high > 0)) < 0.99
    independent = rng.normal(size=(50, 400))
    ratios = [np.ptp(paired_interval(row, times=times)) / np.ptp(paired_interval(row)) for row in independent]
    assert 1 <= min(ratios) <= np.median(ratios) < 1.4
    assert paired_interval(series[0], times=np.zeros(400)) == paired_interval(series[0])

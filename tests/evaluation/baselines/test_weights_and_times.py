import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabmixer.evaluation.baselines import baseline
from tabmixer.evaluation.baselines.neighbours import nearest
from tabmixer.evaluation.baselines.selection import Examples
from tabmixer.runs.verdict import METHOD_TITLES
from tests.evaluation.baselines.support import small
from tests.support import make_data

pytestmark = pytest.mark.filterwarnings("error")

X, D = make_data(60, features=3)


@pytest.mark.parametrize("name", METHOD_TITLES)
def test_equal_weights_are_no_weights_and_a_row_without_weight_is_not_there(name):
    weighted = small(name).fit(X, D, sample_weight=np.repeat([0.3, 0], [40, 20]))
    np.testing.assert_allclose(weighted.predict(X), small(name).fit(X[:40], D[:40]).predict(X), atol=1e-9)


@pytest.mark.parametrize(
    ("name", "fixed"),
    [
        ("mean", {}),
        ("bfgs_lld", {"iterations": 100}),
        ("ldl_lrr", {"ridge": 0, "ranking_weight": 0}),
    ],
)
def test_weights_fit_like_repeated_rows(name, fixed):
    counts = np.random.default_rng(0).choice([1, 20], 60, p=[0.8, 0.2])
    weighted = baseline(name, 0).set_params(**fixed).fit(X, D, sample_weight=counts).predict(X)
    repeated = baseline(name, 0).set_params(**fixed).fit(X.repeat(counts, 0), D.repeat(counts, 0)).predict(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-3)


@pytest.mark.parametrize("name", METHOD_TITLES)
def test_it_sides_with_the_heavy_rows(name):
    """Each heavy row has two light copies that contradict it, so that no neighbourhood is light by chance."""
    is_heavy = np.arange(60) % 3 == 0
    degrees, weights = np.where(is_heavy[:, None], [0.9, 0.1], [0.1, 0.9]), np.where(is_heavy, 1000, 1)
    model = small(name).fit(X[:20].repeat(3, 0), degrees, sample_weight=weights)
    assert model.predict(X[20:])[:, 0].mean() > 0.85


@settings(max_examples=25)
@given(st.sampled_from(sorted(METHOD_TITLES.keys() - {"ddh_ldl"})), st.integers(0, 99), st.integers(1, 40))
def test_any_weights_and_times_give_distributions(name, seed, different_times):
    rng = np.random.default_rng(seed)
    weights, times = 10.0 ** rng.uniform(-seed / 2, seed / 2, 24), rng.integers(different_times, size=24)
    P = baseline(name, 0).fit(X[:24], D[:24], sample_weight=weights, times=times).predict(X)
    assert P.min() >= 0
    np.testing.assert_allclose(P.sum(1), 1)


def test_in_time_order_neighbours_and_priors_come_from_earlier_rows():
    rows = Examples(X, D, times=np.arange(60.0))
    fold_of, held = rows.folds(3, 0), np.arange(30, 60)
    _, neighbours = nearest(X[held], X, 5, (fold_of[held], fold_of))
    assert (fold_of[neighbours] < fold_of[held, None]).all()
    np.testing.assert_allclose(rows.priors_without(held, fold_of)[-1], (D[:50].sum(0) + 1 / 4) / 51)


@pytest.mark.parametrize("name", ["knn", "extra_trees"])
def test_times_keep_a_baseline_from_trusting_what_holds_only_nearby_in_time(name):
    """The labels wander, so the time predicts them among the known rows, but not after."""
    times = np.arange(240.0)
    first = 0.5 + 0.4 * np.sin(times / 3)
    features, degrees = times[:, None], np.column_stack([first, 1 - first])
    shuffled, ordered = (baseline(name, 0).fit(features[:200], degrees[:200], times=t) for t in (None, times[:200]))
    assert ordered.score(features[200:], degrees[200:]) > shuffled.score(features[200:], degrees[200:])

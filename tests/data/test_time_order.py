import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.data.splits import fold_rows, most_folds, split_around, split_rows, training_rows
from tabmixer.errors import InputError

X, TIMES = np.random.default_rng(0).normal(size=(200, 2)), np.random.default_rng(1).permutation(200) * 1.0


@given(st.integers(0, 999), st.integers(2, 6), st.sampled_from([0, 0.1, 0.2, 0.5]), st.booleans())
def test_nothing_is_scored_on_its_past_and_equal_times_and_groups_stay_together(seed, folds, fraction, grouped):
    times = np.random.default_rng(seed).integers(40, size=200) * 1.0
    groups = (times // 2).astype(int) * 2 + np.arange(200) % 2 if grouped else None
    split = split_rows(X, folds, fraction, seed, groups=groups, times=times)
    assert sorted([*split.search_rows, *split.test_rows]) == list(range(200))
    assert np.unique(split.fold_of).tolist() == list(range(-1, folds))
    searched = split.search_rows
    pairs = [(searched[training_rows(split.fold_of, k)], searched[split.fold_of == k]) for k in range(folds)]
    for trained, scored in pairs + [(searched, split.test_rows)] * (fraction > 0):
        assert len(scored) >= 2
        assert sorted(trained) == np.flatnonzero(times < times[scored].min()).tolist()
        assert times[trained].max() < times[scored].min()
        assert groups is None or not np.isin(groups[scored], groups[trained]).any()


def test_the_first_fold_trains_on_half_of_the_search_rows_even_if_all_features_are_equal():
    split = split_rows(np.zeros_like(X), 5, 0.2, 0, times=TIMES)
    assert (np.bincount(split.fold_of + 1).tolist(), len(split.test_rows)) == ([80, 16, 16, 16, 16, 16], 40)


def test_without_times_a_fold_trains_on_all_others():
    assert training_rows(np.array([2, 0, 1, 0]), 0).tolist() == [0, 2]


def test_just_enough_times_make_a_block_each():
    years = TIMES % 7
    split = split_rows(X, 5, 0.2, 0, times=years)
    assert (split.fold_of + 1).tolist() == years[split.search_rows].tolist()
    assert most_folds(X, 5, 0.2, 0, None, TIMES % 5) == 3


@pytest.mark.parametrize(
    ("times", "groups", "message"),
    [
        (TIMES[:11], None, "has 11 rows, and those need at least 12"),
        (TIMES % 4, None, "only 4 different times, and those need 6"),
        (np.minimum(TIMES, 8), None, "too uneven: 192 of the 200 rows"),
        (TIMES, TIMES.astype(int) % 20, "groups overlap in time, so that 200 of the 200"),
    ],
)
def test_what_cannot_be_split_is_refused_with_its_cause(times, groups, message):
    with pytest.raises(InputError, match=message):
        fold_rows(X[: len(times)], 5, 0, groups, times)


def test_rows_after_given_test_rows_are_not_searched_on():
    split = split_around(X, np.flatnonzero((TIMES >= 100) & (TIMES < 120)), 5, 0, times=TIMES)
    assert sorted(TIMES[split.search_rows]) == list(range(100))


def test_rows_that_an_earlier_run_saw_are_no_test_rows():
    recurring = X[TIMES.astype(int) % 10]
    seen = split_rows(recurring, 5, 0.1, 0, times=TIMES).seen
    assert sorted(TIMES[split_rows(recurring, 5, 0.2, 0, seen, times=TIMES).test_rows]) == list(range(180, 200))
    seen = split_rows(X, 5, 0.1, 0, times=TIMES).seen
    assert TIMES[split_rows(X, 5, 0.2, 0, seen).test_rows].min() >= 180
    with pytest.raises(InputError, match="leaves none for an honest test"):
        split_rows(X, 5, 0.2, 0, split_rows(X, 5, 0, 0).seen, times=TIMES)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tabmixer.data.in_memory import checked_dataset
from tabmixer.data.scaling import Moments
from tabmixer.data.splits import fold_rows, split_rows
from tabmixer.errors import InputError
from tests.support import make_data

X, _ = make_data(200)


def parts(split):
    part = np.full(len(split.test_rows) + len(split.search_rows), -2)
    part[split.test_rows], part[split.search_rows] = -1, split.fold_of
    return part


@settings(max_examples=200)
@given(st.integers(40, 200), st.integers(1, 200), st.integers(2, 10), st.floats(0.05, 0.5), st.integers(0, 99))
def test_every_row_has_one_part_and_no_part_is_empty(rows, distinct, folds, fraction, seed):
    repeated = X[np.random.default_rng(seed).integers(0, distinct, rows)]
    assert set(parts(split_rows(repeated, folds, fraction, seed))) == set(range(-1, folds))
    assert set(fold_rows(repeated, folds, seed)) == set(range(folds))


@given(st.integers(30, 100), st.integers(0, 99))
def test_identical_rows_stay_together(distinct, seed):
    source = np.random.default_rng(seed).integers(0, distinct, 300)
    for part in parts(split_rows(X[source], 5, 0.2, seed)), fold_rows(X[source], 5, seed):
        assert len(set(zip(source, part, strict=True))) == len(set(source))


def test_one_very_common_row_does_not_separate_the_other_twins():
    part = parts(split_rows(np.vstack([X[:50], X[:50], np.zeros((100, 6))]), 5, 0.2, 0))
    np.testing.assert_array_equal(part[:50], part[50:100])
    assert len(set(part[100:])) == 6


def test_distinct_rows_split_evenly_and_only_by_the_seed():
    split = split_rows(X, 3, 0.25, seed=1)
    assert np.bincount(parts(split) + 1).tolist() == [50, 50, 50, 50]
    np.testing.assert_array_equal(parts(split_rows(X[::-1] * 7, 3, 0.25, seed=1)), parts(split))
    assert (parts(split_rows(X, 3, 0.25, seed=2)) != parts(split)).any()


def test_rows_that_an_earlier_run_searched_on_never_become_test_rows():
    earlier = split_rows(X[:150], 5, 0.2, seed=0)
    later = split_rows(X, 4, 0.3, seed=1, seen=earlier.seen)
    assert len(later.test_rows) == 60
    assert not set(later.test_rows) & set(earlier.search_rows)
    assert len(later.seen) == len(set(later.search_rows) | set(earlier.search_rows))


def test_too_few_rows_gives_both_counts():
    with pytest.raises(InputError, match=r"has 12 rows, but 5 folds and a test fraction of 0\.2 need at least 13"):
        split_rows(X[:12], 5, 0.2, 0)
    assert len(split_rows(X[:13], 5, 0.2, 0).test_rows) == 3


@settings(max_examples=100)
@given(st.integers(15, 100), st.integers(2, 5), st.integers(0, 99))
def test_a_group_stays_on_one_side_and_no_part_is_empty(count, folds, seed):
    groups = np.random.default_rng(seed).integers(0, count, 200)
    split = parts(split_rows(X, folds, 0.2, seed, groups=groups))
    assert set(split) == set(range(-1, folds))
    for part in split, fold_rows(X, folds, seed, groups):
        assert len(set(zip(groups, part, strict=True))) == len(set(groups))


def test_groups_split_evenly_and_by_the_seed():
    first, second = (parts(split_rows(X, 3, 0.25, seed, groups=np.arange(200) // 5)) for seed in (0, 1))
    assert np.bincount(first + 1).tolist() == [50, 50, 50, 50]
    assert (first != second).any()


def test_groups_that_share_a_row_stay_together_while_enough_are_left():
    groups, twins = np.arange(200) // 5, X.copy()
    twins[100::5] = twins[:100:5]
    part = parts(split_rows(twins, 5, 0.2, 0, groups=groups))
    np.testing.assert_array_equal(part[:100], part[100:])
    chained = fold_rows(X[(np.arange(200) + 1) // 2], 5, 0, np.arange(200) // 2)
    np.testing.assert_array_equal(chained[::2], chained[1::2])
    assert len(set(chained)) == 5


def test_a_group_that_an_earlier_run_searched_on_is_never_tested():
    groups = np.arange(200) % 40
    earlier = split_rows(X[:20], 2, 0.2, 0)
    later = split_rows(X, 4, 0.2, 1, earlier.seen, groups)
    assert len(later.test_rows) == 40
    assert not set(groups[later.test_rows]) & set(groups[earlier.search_rows])


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (np.arange(200) % 5, "5 groups, but 5 folds and a test set need at least 6"),
        (np.maximum(np.arange(200), 190), "too uneven .* largest has 191 of 200 rows"),
    ],
)
def test_groups_that_cannot_be_split_are_refused(groups, message):
    with pytest.raises(InputError, match=message):
        split_rows(X, 5, 0.2, 0, groups=groups)


def test_scalings():
    features = np.column_stack([3 * X[:, 0] + 5, X[:, 1], np.full(200, 0.1)])

    def scaled(scaling):
        shift, scale = Moments.of(features).shift_and_scale(scaling)
        return (features - shift) / scale

    np.testing.assert_allclose(scaled("per_feature").std(0), [1, 1, 0], atol=1e-9)
    np.testing.assert_allclose(scaled("per_feature").mean(0), 0, atol=1e-9)
    assert scaled("common").var(0).mean() == pytest.approx(1)
    assert scaled("common").std(0)[0] / scaled("common").std(0)[1] == pytest.approx(3 * X[:, 0].std() / X[:, 1].std())


def test_rows_searched_on_stay_out_of_the_test_set_when_a_file_gains_a_category():
    X, D = make_data(200)
    frame = pd.DataFrame({"size": X[:, 0], "colour": ["red", "white", None, "red"] * 25 + ["blue"] * 100})
    old, new = checked_dataset("old", frame[:100], D[:100]), checked_dataset("new", frame, D)
    before = split_rows(old.comparable_rows(), 5, 0.2, 0)
    after = split_rows(new.comparable_rows(), 5, 0.2, 1, before.seen)
    assert old.X[0, 1] != new.X[0, 1]
    assert not set(after.test_rows) & set(before.search_rows)

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import CPU
from tabmixer.training.folds import Folds
from tabmixer.training.steps.mixing import DRAWS_BESIDE_FEATURES, Mixing

ROWS, FEATURES = 40, 50
TRAIN = [np.arange(10), np.arange(10, 40)]
# Every feature of a row is its number, and its label is its own.
FOLDS = Folds(np.tile(np.arange(float(ROWS))[:, None], FEATURES), np.eye(ROWS), TRAIN, CPU)
SCALED = FOLDS.scaled("none")
BATCH = torch.tensor([[0] * 400, [10] * 400])


def mixed(draws=None, seed=0, **changes):
    if draws is None:
        draws = torch.rand(2, 400, DRAWS_BESIDE_FEATURES + FEATURES, generator=torch.Generator().manual_seed(seed))
    hyper = replace(Hyperparameters(swap_rate=0, mixup=0), **changes)
    return Mixing(FOLDS, SCALED, hyper)(SCALED[BATCH], FOLDS.D[BATCH], draws)


def test_swapped_values_come_at_their_rate_from_one_training_row_and_leave_the_labels():
    X, D = mixed(swap_rate=0.3)
    assert (X[1] != 10).double().mean() == pytest.approx(0.3 * 29 / 30, abs=0.015)
    assert [member.unique().tolist() for member in X] == [rows.tolist() for rows in TRAIN]
    assert max(len(row.unique()) for row in X[1]) == 2
    assert torch.equal(D, FOLDS.D[BATCH])


@given(st.floats(0.01, 0.5), st.integers(0, 999))
def test_a_blend_takes_the_same_share_of_features_and_labels(mixup, seed):
    X, D = mixed(mixup=mixup, seed=seed)
    torch.testing.assert_close(X[..., 0].double(), D.double() @ torch.arange(ROWS).double(), atol=1e-4, rtol=0)
    assert 1 - mixup - 1e-6 <= D[0, :, 0].min() < 1 - 0.9 * mixup
    assert not D[0, :, 10:].any()


def test_the_extreme_draws_change_nothing_or_take_the_last_row():
    zeros = torch.zeros(2, 400, DRAWS_BESIDE_FEATURES + FEATURES)
    X, D = mixed(zeros, swap_rate=1, mixup=0.5)
    assert torch.equal(X, SCALED[BATCH])
    assert torch.equal(D, FOLDS.D[BATCH])
    assert mixed(torch.nextafter(zeros + 1, zeros), swap_rate=1)[0][:, 0, 0].tolist() == [9, 39]

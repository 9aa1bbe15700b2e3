import warnings
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from tabmixer import TabMixerRegressor
from tabmixer.errors import InputError
from tabmixer.model import block, kernel_check, loss, scaler
from tabmixer.model.backend import CPU, fastest_backend
from tabmixer.model.backend_choice import use_backend
from tabmixer.model.cpu import kernels
from tabmixer.model.kernel_check import NUMBA, verify_cpu_kernels
from tabmixer.training.steps.proof import select_training_backend
from tests.support import make_data

pytestmark = pytest.mark.filterwarnings("error:Training and predicting with")
X, D = make_data(40)
ORIGINAL_LOSS, ORIGINAL_BLOCK, ORIGINAL_COMPRESS = loss.loss, block.lm_residual, scaler.compress
EDITS = {
    "squared error": (
        loss,
        "loss",
        lambda d, p, *rest: ORIGINAL_LOSS(d, p, *rest) + 0.01 * (d - p.exp()).square().sum(-1),
    ),
    "label smoothing": (loss, "loss", lambda d, *rest: ORIGINAL_LOSS(0.999 * d + 0.001 / d.shape[-1], *rest)),
    "absent labels": (
        loss,
        "loss",
        lambda d, p, *rest: ORIGINAL_LOSS(d, p, *rest) + 0.01 * (p.exp() * (d == 0)).sum(-1),
    ),
    "no beta": (loss, "loss", lambda d, p, alpha, beta: ORIGINAL_LOSS(d, p, alpha, 1.0)),
    "residual scale": (block, "lm_residual", lambda own, x, dtype: x.lerp(ORIGINAL_BLOCK(own, x, dtype), 0.99)),
    "compression": (scaler, "compress", lambda z: 1.01 * ORIGINAL_COMPRESS(z)),
}


@pytest.fixture(autouse=True)
def _reset_checks():
    yield
    kernel_check._get_completed_checks.cache_clear()
    kernel_check.KERNEL_FAULTS.clear()


def fit_model(backend="auto"):
    model = TabMixerRegressor(depth=1, width=8, epochs=5, scaling="robust", random_state=0)
    return model.set_params(device="cpu", backend=backend).fit(X, D)


def test_correct_kernels_are_checked_once_and_leave_the_random_state(monkeypatch):
    state = torch.get_rng_state()
    assert select_training_backend(NUMBA, 8) == NUMBA
    assert torch.equal(torch.get_rng_state(), state)
    monkeypatch.setattr(kernels, "network", Mock(side_effect=AssertionError))
    assert select_training_backend(NUMBA, 16) == NUMBA


@pytest.mark.parametrize("edit", EDITS)
def test_a_small_edit_to_the_reference_takes_effect_with_one_warning(monkeypatch, edit):
    monkeypatch.setattr(*EDITS[edit])
    with pytest.warns(RuntimeWarning, match="with torch fp32 .fused Numba fp32 failed its check: the") as caught:
        model = fit_model()
    predicted = model.predict(X)
    np.testing.assert_array_equal(predicted, fit_model("torch").predict(X))
    assert len(caught) == 1
    monkeypatch.undo()
    assert select_training_backend(NUMBA, 8) == NUMBA


def test_an_edit_to_the_block_changes_the_predictions_of_a_fitted_model(monkeypatch):
    model = fit_model()
    original = model.predict(X)
    monkeypatch.setattr(block, "lm_residual", lambda own, x, dtype: x)
    with pytest.warns(RuntimeWarning, match="the network's output is"):
        assert not np.allclose(model.predict(X), original, atol=1e-5)


def test_kernels_that_raise_are_replaced(monkeypatch):
    kernel_check._get_completed_checks.cache_clear()
    monkeypatch.setattr(kernels, "network", Mock(side_effect=RuntimeError("no LLVM")))
    with pytest.warns(RuntimeWarning, match="RuntimeError: no LLVM"):
        verify_cpu_kernels(NUMBA)
    assert NUMBA.serving(8).kernels is None


def test_the_torch_backend_runs_no_network_kernel_and_gives_no_warning(monkeypatch):
    monkeypatch.setattr(*EDITS["residual scale"])
    monkeypatch.setattr(kernels, "network", kernel := Mock())
    with warnings.catch_warnings(action="error"):
        fit_model("torch").predict(X)
    kernel.assert_not_called()
    assert fastest_backend(CPU).kernels == "Numba"
    with pytest.raises(InputError, match="backend must be 'auto' or 'torch'"), use_backend("numba"):
        pass

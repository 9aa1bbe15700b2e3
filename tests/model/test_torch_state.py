from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
import torch

from tabmixer import TabMixerRegressor, load
from tabmixer.model import kernel_check
from tests.support import make_data

pytestmark = pytest.mark.filterwarnings("error:Training and predicting with")
X, D = make_data(40)


@contextmanager
def use_default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


STATES = {
    "float64": partial(use_default_dtype, torch.float64),
    "bfloat16": partial(use_default_dtype, torch.bfloat16),
    "default device": partial(torch.device, "meta"),
    "autocast": partial(torch.autocast, "cpu", torch.bfloat16),
    "inference mode": torch.inference_mode,
    "no_grad": torch.no_grad,
}


def fit_and_predict(directory, backend):
    kernel_check._get_completed_checks.cache_clear()
    TabMixerRegressor(depth=1, width=8, epochs=2, random_state=0, device="cpu", backend=backend).fit(X, D).save(
        directory
    )
    return load(directory).set_params(backend=backend).predict(X)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("state", STATES)
def test_the_callers_torch_state_changes_no_result(tmp_path, state, backend):
    expected = fit_and_predict(tmp_path, backend)
    with STATES[state]():
        np.testing.assert_array_equal(fit_and_predict(tmp_path, backend), expected)

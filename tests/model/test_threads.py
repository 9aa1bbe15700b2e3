import multiprocessing

import numpy as np
import pytest
import torch

from tabmixer import TabMixerRegressor
from tabmixer.model import ensemble, memory
from tabmixer.model.backend import Backend
from tabmixer.model.threads import sharing_cores, side_by_side, torch_threads
from tests.support import make_data

THREE = Backend(kernels="Numba", threads=3)


@pytest.mark.parametrize("values_at_once", [100, 10**6], ids=["by chunks", "by passes"])
def test_threads_predict_what_one_does_and_leave_torchs_setting_alone(monkeypatch, values_at_once):
    monkeypatch.setitem(ensemble._VALUES_AT_ONCE, "cpu", values_at_once)
    monkeypatch.setattr(memory, "_PRODUCTS_WORTH_A_THREAD", 1)
    X, D = make_data()
    model = TabMixerRegressor(depth=2, width=8, epochs=3, device="cpu").fit(X, D)
    with torch_threads(3):
        shared = model.predict(X)
        assert torch.get_num_threads() == 3
    np.testing.assert_allclose(shared, model.predict(X), atol=1e-6)


def test_an_error_in_one_pass_reaches_the_caller():
    with torch_threads(3):
        with pytest.raises(ZeroDivisionError), sharing_cores(THREE, 3):
            list(side_by_side(lambda number: 1 / number, [1, 0, 2], THREE))
        assert torch.get_num_threads() == 3


def test_a_forked_child_gets_threads_of_its_own():
    def work():
        assert list(side_by_side(abs, range(-9, 0), THREE)) == list(range(9, 0, -1))

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0

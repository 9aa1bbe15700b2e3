"""A search and a fit on the fastest device, whose models then predict where there is no GPU."""

import gc
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from tabmixer import TabMixerRegressor, load
from tabmixer.metrics import score
from tabmixer.model.backend import FAILED_CHECK
from tests.search.support import Search
from tests.support import ROOT, make_data, needs_gpu

pytestmark = pytest.mark.slow

X, D = make_data()
PREDICT = """
import sys, numpy, tabmixer
numpy.save(sys.argv[2], tabmixer.load(sys.argv[1]).predict(numpy.load(sys.argv[2])))
"""
NOT_INSTALLED = """
from importlib.metadata import Distribution
Distribution.from_name = lambda name, find=Distribution.from_name: find(name.replace("tabmixer", "no such package"))
"""


def assert_it_has_learnt_and_a_cpu_agrees(folder, rows, tmp_path):
    predicted, file = load(folder).predict(X[rows]), tmp_path / "rows.npy"
    assert score(D[rows], predicted)["kl"] < score(D[rows], np.tile(D.mean(0), (len(rows), 1)))["kl"] / 2
    np.save(file, X[rows])
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([sys.executable, "-c", PREDICT, folder, file], cwd=ROOT, env=environment, check=True)
    np.testing.assert_allclose(np.load(file), predicted, atol=1e-3)


def test_a_search_trains_on_the_fused_path_and_its_model_moves_to_a_cpu(tmp_path):
    search = Search(tmp_path)
    search.run("--trials", 4, "--slots", 2, prelude=NOT_INSTALLED)
    search.assert_whole(4)
    for trial in search.study().trials:
        assert ("fused Triton" if torch.cuda.is_available() else "fused Numba") in trial.user_attrs["worker"]
        assert FAILED_CHECK not in trial.user_attrs["worker"]
    assert_it_has_learnt_and_a_cpu_agrees(search.out, search.summary()["test_rows"], tmp_path)


def test_a_fit_repeats_and_its_model_moves_to_a_cpu(tmp_path):
    first, second = (TabMixerRegressor(epochs=40, batch_size=32, random_state=0).fit(X[:120], D[:120]) for _ in "12")
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    first.save(tmp_path / "model")
    assert_it_has_learnt_and_a_cpu_agrees(tmp_path / "model", np.arange(120, 150), tmp_path)


@needs_gpu
def test_a_finished_fit_leaves_nothing_on_the_gpu():
    def held_after(width):
        TabMixerRegressor(epochs=3, width=width, random_state=0).fit(X, D)
        gc.collect()
        return torch.cuda.memory_allocated()

    assert held_after(32) == held_after(512) == held_after(64)

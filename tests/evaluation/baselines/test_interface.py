import json
import subprocess
import sys
import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tabmixer.errors import InputError
from tabmixer.evaluation.baselines import QUICK, base, baseline
from tabmixer.runs.verdict import METHOD_TITLES
from tests.evaluation.baselines.support import small
from tests.support import ROOT, make_data

pytestmark = pytest.mark.filterwarnings("error")


def assert_distributions(P, shape):
    assert P.shape == shape
    assert P.min() >= 0
    np.testing.assert_allclose(P.sum(1), 1)


@pytest.mark.parametrize("name", METHOD_TITLES)
def test_a_clone_repeats_the_fit_without_global_randomness(name):
    X, D = make_data(rows=30)
    numpy_state, torch_state = np.random.get_state()[1:3], torch.get_rng_state()
    first = small(name, seed=3).fit(X, D)
    second = clone(first).fit(X, D)
    np.testing.assert_array_equal(first.predict(X), second.predict(X))
    assert json.loads(json.dumps(first.settings_)) == second.settings_
    assert {type(value) for value in first.settings_.values()} <= {int, float, str}
    np.testing.assert_equal(np.random.get_state()[1:3], numpy_state)
    assert torch.equal(torch.get_rng_state(), torch_state)


@pytest.mark.parametrize("name", [name for name in METHOD_TITLES if name != "mean"])
def test_it_beats_the_mean_on_unseen_rows(name):
    X, D = make_data(rows=300, features=3)
    ours, mean = (-baseline(method, 0).fit(X[:120], D[:120]).score(X[120:], D[120:]) for method in (name, "mean"))
    assert ours < 0.6 * mean


@pytest.mark.parametrize("name", METHOD_TITLES)
@pytest.mark.parametrize("X", [np.full((9, 1), 1e30), np.arange(9.0)[:, None] * [1e-310, 1e29, 0]], ids=["one", "wild"])
def test_degenerate_data_gives_distributions(name, X):
    D = np.eye(3)[np.arange(9) % 2]
    assert_distributions(small(name).fit(X, D).predict(np.vstack([X, np.full_like(X, -1e30)])), (18, 3))


@st.composite
def valid_data(draw):
    rows, features, labels = draw(st.integers(8, 24)), draw(st.integers(1, 4)), draw(st.integers(2, 4))
    X = draw(arrays(float, (rows + 3, features), elements=st.floats(-1e30, 1e30)))
    D = draw(arrays(float, (rows, labels), elements=st.floats(0, 1)))
    D[~D.any(1), 0] = 1
    return X, D


@settings(max_examples=25)
@given(valid_data(), st.sampled_from([name for name in METHOD_TITLES if name != "ddh_ldl"]))
def test_any_valid_data_gives_distributions(data, name):
    X, D = data
    assert_distributions(baseline(name, 0).fit(X[: len(D)], D).predict(X), (len(X), D.shape[1]))


@pytest.mark.parametrize("name", ["mean", *QUICK])
def test_quick_baselines_leave_the_warning_filters_alone(name, monkeypatch):
    estimator, (X, D), entered = baseline(name, 0), make_data(rows=20), []
    enter = warnings.catch_warnings.__enter__
    with monkeypatch.context() as patch:
        patch.setattr(warnings.catch_warnings, "__enter__", lambda self: entered.append(self) or enter(self))
        estimator.fit(X, D).predict(X)
    assert entered == []


def test_heavy_libraries_load_only_when_needed():
    program = """
import sys
from tabmixer.evaluation.baselines import QUICK, baseline
print("sklearn" in sys.modules)
[baseline(name, 0) for name in ("mean", *QUICK)]
print("torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT).split() == [b"False", b"False"]


def test_chunks_do_not_change_predictions(monkeypatch):
    X, D = make_data(rows=50)
    model = baseline("bfgs_lld", 0).fit(X, D)
    whole = model.predict(X)
    monkeypatch.setattr(model, "_values_per_prediction", lambda: base._VALUES_IN_A_CHUNK // 8)
    np.testing.assert_allclose(model.predict(X), whole)


def test_the_mean_predictor_gives_the_mean():
    P = baseline("mean", 0).fit(np.eye(4), [[1, 0], [1, 0], [1, 0], [0, 1]]).predict(np.ones((2, 4)))
    np.testing.assert_allclose(P, [[0.75, 0.25]] * 2)


def test_mistakes_are_explained():
    X, D = make_data()
    with pytest.raises(InputError, match="Did you mean 'extra_trees'"):
        baseline("extratrees", 0)
    with pytest.raises(NotFittedError):
        baseline("knn", 0).predict(X)
    with pytest.raises(InputError, match="3 rows, but a baseline needs at least 4"):
        baseline("knn", 0).fit(X[:3], D[:3])
    with pytest.raises(InputError, match="2 features, but the baseline learnt from 6"):
        baseline("mean", 0).fit(X, D).predict(X[:, :2])

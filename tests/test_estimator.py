import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from tabmixer import TabMixerRegressor, load
from tabmixer.config import KINDS
from tabmixer.errors import RunError
from tabmixer.metrics import score
from tests.support import make_data

X, D = make_data(300)


def small(**changes):
    return TabMixerRegressor(**{"depth": 2, "width": 16, "epochs": 3, "random_state": 0} | changes)


def kl_against_mean_predictor(model, X, D):
    predicted = model.fit(X[:200], D[:200]).predict(X[200:])
    return score(D[200:], predicted)["kl"] / score(D[200:], np.tile(D[:200].mean(0), (100, 1)))["kl"]


@pytest.mark.parametrize("epochs", [40, None])
def test_it_learns(epochs):
    assert kl_against_mean_predictor(small(epochs=epochs, batch_size=32), X, D) < 0.15


def test_with_defaults_it_does_not_learn_noise():
    unrelated = np.random.default_rng(1).permutation(D)
    assert kl_against_mean_predictor(TabMixerRegressor(random_state=0), X, unrelated) < 1.02


def test_predictions_are_distributions_whatever_the_row_order_or_batch_size():
    model = small().fit(X, D)
    whole, order = model.predict(X), np.random.default_rng(0).permutation(len(X))
    np.testing.assert_allclose(whole.sum(1), 1, atol=1e-12)
    np.testing.assert_array_equal(model.predict(X), whole)
    np.testing.assert_allclose(model.predict(X[order]), whole[order], atol=1e-6)
    np.testing.assert_allclose(model.predict(X[::-1]), whole[::-1], atol=1e-6)
    np.testing.assert_allclose(np.vstack([model.predict(row[None]) for row in X[:9]]), whole[:9], atol=1e-6)
    np.testing.assert_allclose(model.predict(np.tile(X, (200, 1)))[-300:], whole, atol=1e-6)


def test_a_seed_repeats_and_global_random_state_is_left_alone():
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    first, again, other, unseeded = (small(random_state=seed).fit(X, D).predict(X) for seed in (0, 0, 1, None))
    np.testing.assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert not np.allclose(first, unseeded)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


def test_it_takes_every_hyperparameter_by_its_one_name():
    assert set(clone(small()).get_params()) == {*KINDS, "epochs", "random_state", "device", "backend"}


def test_grid_search_prefers_the_lower_kl():
    search = GridSearchCV(
        small(batch_size=16), {"learning_rate": np.array([1e-7, 1e-2]), "aug_width": np.array([2])}, cv=2
    )
    assert search.fit(pd.DataFrame(X), pd.DataFrame(D)).best_params_ == {"learning_rate": 1e-2, "aug_width": 2}


def test_the_paper_preset_is_the_papers_model():
    model = TabMixerRegressor.from_preset("paper", epochs=2, pretrain_epochs=1).fit(X[:20], D[:20])
    shape = model.model_.packs[0].architecture
    assert (shape.depth, shape.width, shape.aug_width, shape.aug_scale, shape.aug_floor) == (12, 512, 6, 1, 0)
    assert (model.alpha, model.beta, model.learning_rate, model.batch_size, model.ema_decay) == (1, 0.5, 2e-4, 1000, 0)


def test_saved_and_pickled_models_predict_the_same(tmp_path):
    model = small(aug_floor=0.5).fit(X, D)
    model.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), load(str(tmp_path)), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
        assert copy.get_params() == model.get_params()


def test_features_far_from_zero_keep_their_precision():
    near, far = (small().fit(X + offset, D).predict(X + offset) for offset in (0, 1e9))
    np.testing.assert_allclose(far, near, atol=2e-3)


def test_it_trains_inside_no_grad():
    with torch.no_grad():
        np.testing.assert_array_equal(small().fit(X, D).predict(X), small().fit(X, D).predict(X))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"depth": 0}, "depth must be greater than or equal to 1, not 0"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"alpha": 0, "beta": 0}, "both 0"),
        ({"scaling": "comon"}, "Did you mean 'common'"),
        ({"pretrain_epochs": 3}, "less than epochs"),
        ({"device": "tpu"}, "device must be one of auto, cpu"),
    ],
)
def test_wrong_arguments_are_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        small(**changes).fit(X, D)


@pytest.mark.parametrize("epochs", [3, None])
def test_divergence_is_an_error_and_not_a_model(epochs):
    with pytest.raises(RunError, match="diverged"):
        small(learning_rate=1e3, epochs=epochs).fit(X, D)


def test_predict_refuses_what_it_cannot_answer():
    with pytest.raises(NotFittedError):
        small().predict(X)
    model = small().fit(X, D)
    with pytest.raises(ValueError, match="X has 5 features, but TabMixerRegressor is expecting 6"):
        model.predict(X[:, :5])
    with pytest.raises(ValueError, match=r"features\[1\] is so far"):
        small(scaling="none").fit(X, D).predict([X[0], X[1] * 1e29])

import numpy as np
import pytest
import torch

from tabmixer.config import Hyperparameters
from tabmixer.metrics import score
from tabmixer.model.backend import CPU, Backend, fastest_backend, resolve_device
from tabmixer.model.ensemble import predict
from tabmixer.training.cross_validation import CrossValidation, EarlyStopping
from tabmixer.training.curve import Curve
from tests.support import make_data

X, D = make_data(61)
FOLD_OF = np.repeat([0, 1, 2], [11, 20, 30])
HYPER = Hyperparameters(depth=2, width=8, aug_width=3, aug_floor=0.5, aug_scale=1, batch_size=16, pretrain_epochs=2)


@pytest.fixture
def cv():
    return CrossValidation(X, D, FOLD_OF, fastest_backend(resolve_device("auto")))


def test_validation_repeats_exactly(cv):
    pack, scaled = cv.training(HYPER, 0).run(3), cv.folds.scaled(HYPER.scaling)
    assert torch.equal(cv.validation.predict(pack, scaled), cv.validation.predict(pack, scaled))


def test_validation_leaves_training_untouched(cv):
    scored, curve = cv.training(HYPER, 0), Curve()
    EarlyStopping(scored, cv.validation, curve).run(max_epochs=6, patience=99)
    assert list(curve.kl) == [3, 4, 5, 6], "pre-training supplies no score"
    assert torch.equal(scored.pack.weights, cv.training(HYPER, 0).run(6).weights)


def test_a_fold_is_scored_by_prediction_on_exactly_its_held_out_rows():
    backend = fastest_backend(CPU)
    cv = CrossValidation(X, D, FOLD_OF, backend)
    pack = cv.training(HYPER, 0).run(4)
    by_member = pack.log_predictions(pack.scaler(torch.tensor(X[None])), backend).exp().numpy()
    expected = [score(D[fold == FOLD_OF], by_member[fold, fold == FOLD_OF]) for fold in range(3)]
    predictions = cv.validation.predict(pack, cv.folds.scaled(HYPER.scaling))
    assert cv.validation.fold_kl(predictions) == pytest.approx([fold["kl"] for fold in expected])
    means = {name: np.mean([fold[name] for fold in expected]) for name in expected[0]}
    assert cv.validation.six_metrics(predictions) == pytest.approx(means)
    np.testing.assert_allclose(predict([pack], [1], X, CPU)[0], by_member.mean(0))


def test_packs_are_averaged_by_their_shares_whatever_their_sizes(cv):
    packs = [cv.training(HYPER, 0).run(4), cv.training_on_all_rows(HYPER, 1, members=1).run(9)]
    (first, spread), (second, _) = (predict([pack], [1], X, CPU, spread=True) for pack in packs)
    mean, deviation = predict(packs, [0.75, 0.25], X, CPU, spread=True)
    np.testing.assert_allclose(mean, 0.75 * first + 0.25 * second)
    np.testing.assert_allclose(deviation**2, 0.75 * spread**2 + 0.75 * 0.25 * (first - second) ** 2)


def test_the_best_epoch_is_one_for_all_folds():
    curve = Curve()
    assert [curve.add(epoch, kl) for epoch, kl in enumerate([[1, 9], [4, 4], [9, 1], [4, 4]], 1)] == [1, 1, 0, 0]
    assert (curve.best_epoch, curve.best_kl, curve.best_fold_kl, curve.epochs_since_best) == (2, 4, [4, 4], 2)


def test_training_ends_when_patience_runs_out():
    cv, curve = CrossValidation(X, D[::-1].copy(), FOLD_OF, Backend()), Curve()
    best = EarlyStopping(cv.training(HYPER, 0), cv.validation, curve).run(max_epochs=500, patience=4)
    assert torch.equal(best.weights, cv.training(HYPER, 0).run(curve.best_epoch).weights)
    assert curve.last_epoch == curve.best_epoch + 4 < 500

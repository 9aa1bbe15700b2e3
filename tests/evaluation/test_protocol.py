from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.data.in_memory import checked_dataset
from tabmixer.data.loading import load_dataset
from tabmixer.errors import InputError
from tabmixer.evaluation import protocol as protocol_module
from tabmixer.evaluation.baselines import baseline
from tabmixer.evaluation.methods import MEAN, ablations, named_methods
from tabmixer.evaluation.protocol import Cell, Protocol
from tabmixer.metrics import score
from tabmixer.model.backend import Backend
from tabmixer.runs.best_file import best_yaml
from tests.support import make_data

X, D = make_data(60)
DATA = checked_dataset("made", X, D)


@given(st.integers(2, 12), st.integers(0, 999))
def test_folds_are_even_repeatable_and_new_for_each_repeat(folds, seed):
    first, again, second = (Protocol(DATA, folds, seed).fold_of(repeat) for repeat in (0, 0, 1))
    assert np.ptp(np.bincount(first, minlength=folds)) <= 1
    assert first.tolist() == again.tolist() != second.tolist()


def test_a_group_stays_in_one_fold():
    fold_of = Protocol(checked_dataset("made", X, D, np.arange(60) // 4), 3, 0).fold_of(0)
    assert not np.ptp(fold_of.reshape(-1, 4), axis=1).any()


def test_too_few_rows_are_refused():
    with pytest.raises(InputError, match="12 rows, too few for 5 folds"):
        Protocol(checked_dataset("made", X[:12], D[:12]), 5, 0)


def test_the_mean_predictor_is_the_training_rows_mean():
    protocol = Protocol(DATA, 3, 0)
    test = protocol.fold_of(1) == 2
    expected = score(D[test], np.tile(D[~test].mean(0), (20, 1)))
    assert protocol.score(Cell(MEAN, 1, 2), Backend()).metrics == pytest.approx(expected)


@pytest.mark.parametrize("name", ["default", "knn"])
def test_a_folds_labels_and_its_other_rows_have_no_say_in_a_prediction(name, monkeypatch):
    predictions, test = [], np.flatnonzero(Protocol(DATA, 3, 0).fold_of(0) == 0)
    monkeypatch.setattr(
        protocol_module.metrics, "means", lambda _, predicted, weights: predictions.append(predicted[0])
    )
    gappy, other_X, other_D = X.copy(), *make_data(60, seed=1)
    gappy[::5, 2] = np.nan
    changed_X, changed_D = gappy.copy(), D.copy()
    changed_X[test[1:]], changed_D[test] = 50 * other_X[test[1:]], other_D[test]
    method = named_methods([name], DATA)[0]
    if name == "default":
        method = replace(method, how=replace(method.how, hyper=replace(method.how.hyper, depth=1, width=8)))
    for features, labels in (gappy, D), (changed_X, changed_D):
        Protocol(checked_dataset("made", features, labels), 3, 0).score(Cell(method, 0, 0), Backend())
    np.testing.assert_allclose(*predictions, atol=1e-7)


def test_noise_has_its_variance_and_spares_text_columns():
    features, labels = make_data(4000, 2)
    data = checked_dataset("made", pd.DataFrame(features, columns=["a", "b"]).assign(c=["x", "y"] * 2000), labels)
    added = Protocol(data, 5, 0).noisy(0.5, repeat=0).X - data.X
    assert added.var(0) == pytest.approx([0.5, 0.5, 0], abs=0.03)


def test_methods_are_named_as_people_type_them_and_each_comes_once():
    methods = named_methods(["mean", "BFGS-LLD", "Paper", "baselines"], DATA)
    assert [method.title for method in methods[:3]] == ["BFGS-LLD", "TabMixer (paper)", "LDL-LRR"]
    assert (len(methods), methods[-1]) == (9, MEAN)
    with pytest.raises(InputError, match="Did you mean 'lalot'"):
        named_methods(["lalott"], DATA)


def test_ablations_change_one_thing_and_are_skipped_where_there_is_nothing_to_remove():
    paper, default, _ = named_methods(["paper", "default"], DATA)
    no_fa, no_pt = (method.recipe.arguments() for method in ablations(paper))
    assert no_fa == paper.recipe.arguments() | {"aug_scale": 0}
    assert no_pt == paper.recipe.arguments() | {"pretrain_epochs": 0}
    (only,) = ablations(default)
    assert (only.recipe.hyper.aug_scale, only.recipe.hyper.swap_rate, only.recipe.hyper.mixup) == (0, 0, 0)


def test_what_was_tuned_on_this_data_is_optimistic_wherever_its_file_is(tmp_path):
    for name, fingerprint in {"best.yaml": DATA.fingerprint, "other.yaml": "digits"}.items():
        (tmp_path / name).write_bytes(best_yaml(3, {"learning_rate": 1e-5, "epochs": len(name)}, fingerprint))
    here, elsewhere, default, _ = named_methods([str(tmp_path), str(tmp_path / "other.yaml"), "default"], DATA)
    assert (here.optimistic, elsewhere.optimistic, default.optimistic) == (True, False, False)
    assert (here.recipe.hyper.learning_rate, here.recipe.epochs) == (1e-5, 9)


def test_a_run_directory_is_titled_with_the_file_that_is_evaluated(tmp_path):
    (tmp_path / "best.yaml").write_bytes(best_yaml(3, {"epochs": 2}, "digits"))
    assert named_methods([f"{tmp_path}/"], DATA)[0].title == f"TabMixer ({tmp_path / 'best.yaml'})"


def test_the_defaults_are_optimistic_on_the_data_that_chose_them_whatever_its_name():
    assert not named_methods(["default"], replace(DATA, name="movie.csv"))[0].optimistic
    assert named_methods(["default"], replace(load_dataset("digits"), name="mine.csv"))[0].optimistic


@pytest.mark.parametrize(
    ("text", "message"),
    [("depth: 2\nwidht: 8", "line 2: unknown key 'widht'"), ("epochs: 2\npretrain_epochs: 2", "less than epochs")],
)
def test_a_wrong_recipe_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "best.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        named_methods([str(tmp_path / "best.yaml")], DATA)


def test_a_baseline_refuses_the_gaps_that_the_protocol_would_fill():
    gappy = np.where(np.arange(X.size).reshape(X.shape) == 8, np.nan, X)
    for use in lambda model: model.fit(gappy, D), lambda model: model.fit(X, D).predict(gappy):
        with pytest.raises(InputError, match=r"row 2, column 3 of features .* is missing"):
            use(baseline("bfgs_lld", 0))


def test_with_weights_and_times_a_fold_is_predicted_from_the_earlier_rows_and_scored_by_weight():
    weights, times = np.random.default_rng(0).lognormal(0, 2, 60), -np.arange(60)
    protocol = Protocol(checked_dataset("made", X, D, weights=weights, times=times), 3, 0)
    assert protocol.fold_of(0).tolist() == protocol.fold_of(1).tolist() == [2] * 10 + [1] * 10 + [0] * 10 + [-1] * 30
    expected = score(D[10:20], np.tile(np.average(D[20:], 0, weights[20:]), (10, 1)), weights[10:20])
    assert protocol.score(Cell(MEAN, 0, 1), Backend()).metrics == pytest.approx(expected)
    assert protocol.units == pytest.approx(weights.sum() ** 2 / (weights**2).sum())


def test_too_few_times_are_refused_with_the_folds_that_would_do():
    with pytest.raises(InputError, match=r"only 4 different times.*With --folds 3, it can be split"):
        Protocol(checked_dataset("made", X, D, times=np.arange(60) // 15), 5, 0)
    with pytest.raises(InputError, match="first fold has 8 rows to train on"):
        Protocol(checked_dataset("made", X[:16], D[:16], times=np.arange(16)), 3, 0)

import math

import numpy as np
import optuna
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from optuna.samplers import TPESampler
from optuna.trial import TrialState

from tabmixer.config import Hyperparameters
from tabmixer.runs.stop_reasons import StopReason
from tabmixer.search.explore.sampling import Sampler, distributions
from tabmixer.spec.space import Choices, Range, Space

ALPHA = Space({"alpha": Range(0.0, 1.0)}, Hyperparameters())


def tell(sampler, space, params, **outcome):
    trial = optuna.create_trial(params=params, distributions=distributions(space), **outcome)
    trial.number = len(sampler.taken)
    sampler.tell(trial)


def run(varied, objective, count, seed=0, start=None):
    space, tried = Space(varied, Hyperparameters()), []
    sampler = Sampler(space, [])
    while len(tried) < count and (params := sampler.propose(seed + len(tried), start or {})):
        tell(sampler, space, params, value=objective(params))
        tried.append(params)
    return tried


def alphas(sampler):
    return np.array([sampler.propose(seed, {})["alpha"] for seed in range(40)])


@examples(max_examples=10)
@given(st.integers(2, 4), st.integers(0, 999))
def test_a_finite_space_is_used_up_exactly_less_the_configurations_without_a_loss(depths, seed):
    varied = {"depth": Range(1, depths), "alpha": Range(0.0, 0.3, step=0.1), "beta": Choices((0.0, 1.0))}
    tried = [tuple(params.values()) for params in run(varied, lambda params: params["alpha"], 100, seed)]
    grid = [(depth, alpha, beta) for depth in range(1, depths + 1) for alpha in (0, 0.1, 0.2, 0.3) for beta in (0, 1)]
    assert sorted(tried) == [values for values in grid if values[1] or values[2]]


def test_a_start_is_taken_once_and_completed():
    first, second = run(
        {"depth": Range(1, 9), "width": Choices((8, 16))}, lambda _: 0, 2, start={"depth": 7, "width": 8}
    )
    assert first == {"depth": 7, "width": 8} != second
    assert run({"depth": Range(1, 9), "alpha": Range(1.0, 2.0)}, lambda _: 0, 1, start={"depth": 7})[0]["depth"] == 7


def test_tpe_learns_from_the_history():
    def distance(params):
        return abs(math.log10(params["learning_rate"]) + 4)

    distances = [distance(params) for params in run({"learning_rate": Range(1e-9, 1.0, log=True)}, distance, 60)]
    assert sorted(distances[-20:])[10] < 1, "random draws would give a median of 2.25"


def test_values_stay_inside_bounds_that_have_many_digits():
    span = Range(0.12345678901234567, 0.12345678901299999)
    assert all(params["alpha"] in span for params in run({"alpha": span}, lambda _: 0, 5))


@pytest.mark.parametrize("ending", [StopReason.DIVERGED, StopReason.OUT_OF_MEMORY])
@pytest.mark.parametrize("sound", [0, 1, 20])
def test_a_trial_that_broke_down_repels_tpe_however_long_it_lasted(ending, sound):
    sampler = Sampler(ALPHA, [])
    for index in range(sound):
        early = {"intermediate_values": {5: 9.0}, "user_attrs": {"ended": "asha"}}
        tell(sampler, ALPHA, {"alpha": 0.1 + index / 100}, state=TrialState.PRUNED, **early)
    for index in range(20):
        late = {"intermediate_values": {100: 0.01, 101: math.nan}, "user_attrs": {"ended": ending.value}}
        tell(sampler, ALPHA, {"alpha": 0.7 + index / 70}, state=TrialState.PRUNED, **late)
    assert alphas(sampler).max() < 0.6


@pytest.mark.parametrize(
    ("finished", "running", "is_random"),
    [(4, 0, True), (0, 300, True), (5, 0, False), (1, 7, False), (5, 300, False)],
)
def test_the_random_start_waits_for_a_finished_trial_and_does_not_come_back_with_many_slots(
    finished, running, is_random
):
    sampler = Sampler(ALPHA, [])
    random = alphas(sampler)
    for index in range(finished):
        tell(sampler, ALPHA, {"alpha": index / 5}, value=index)
    for index in range(running):
        tell(sampler, ALPHA, {"alpha": 1 - index / 1000}, state=TrialState.RUNNING)
    assert (alphas(sampler) == random).all() == is_random
    assert is_random or np.median(alphas(sampler)) < 0.25


def test_a_dimension_with_one_value_keeps_it():
    tried = run({"depth": Range(3, 3), "width": Choices((8,)), "alpha": Range(0.0, 1.0)}, lambda _: 0, 7)
    assert [(params["depth"], params["width"]) for params in tried] == [(3, 8)] * 7


def test_a_long_search_fits_tpe_once_for_several_different_proposals(monkeypatch):
    sampler, fits = Sampler(ALPHA, []), []
    for index in range(500):
        tell(sampler, ALPHA, {"alpha": index * 0.618034 % 1}, value=abs(index * 0.618034 % 1 - 0.3))
    sample = TPESampler.sample_relative
    monkeypatch.setattr(TPESampler, "sample_relative", lambda *arguments: fits.append(1) or sample(*arguments))
    proposals = [sampler.propose(seed, {})["alpha"] for seed in range(12)]
    assert (len(fits), len(set(proposals))) == (2, 12)
    assert proposals == pytest.approx([0.3] * 12, abs=0.1)

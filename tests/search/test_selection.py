import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.metrics import kl
from tabmixer.search import selection
from tabmixer.search.selection import GreedyEnsembleSelector, greedy_selection

EVEN = torch.tensor([[0.5, 0.5]])


def guesses(*by_bank):
    return torch.tensor([[[p, 1 - p]] for p in by_bank])


def test_candidates_whose_errors_cancel_are_weighed_and_a_harmful_one_is_left_out():
    chosen = greedy_selection({0: guesses(0.6), 1: guesses(0.99), 2: guesses(0.3)}, EVEN, max_size=4)
    assert (chosen.votes, chosen.held_out_kl) == ({0: 2, 2: 1}, pytest.approx(0, abs=1e-6))
    assert chosen.shares == pytest.approx([2 / 3, 1 / 3])


def test_a_candidate_that_is_good_under_its_own_bank_alone_is_not_chosen():
    chosen = greedy_selection({"lucky": guesses(0.5, 0.9, 0.9), "steady": guesses(0.55)}, EVEN, max_size=1)
    assert list(chosen.votes) == ["steady"]
    assert len(set(greedy_selection({"lucky": guesses(0.5, 0.8, 0.9)}, EVEN, max_size=1).bank_kl)) == 3


@given(st.integers(0, 999), st.integers(1, 8))
def test_the_ensemble_is_bounded_and_never_worse_than_its_best_candidate(seed, max_size):
    rng = np.random.default_rng(seed)
    truth, *others = rng.dirichlet(np.ones(3), (7, 20)).astype(np.float32)
    chosen = greedy_selection({n: torch.tensor(p)[None] for n, p in enumerate(others)}, torch.tensor(truth), max_size)
    assert 1 <= len(chosen.votes) <= max_size
    average = np.average([others[n] for n in chosen.votes], 0, chosen.shares)
    assert chosen.held_out_kl == pytest.approx(kl(truth, average).mean(), rel=1e-5)
    assert chosen.held_out_kl <= min(kl(truth, p).mean() for p in others) + 1e-6


def test_many_rows_are_sampled_for_the_choice_but_all_are_scored(monkeypatch):
    monkeypatch.setattr(selection, "_MAX_PRODUCTS", 100)
    truth = torch.rand(500, 2, generator=torch.Generator().manual_seed(0)).softmax(1)
    chosen = greedy_selection({"near": truth.lerp(EVEN, 0.2)[None], "far": truth.flip(1)[None]}, truth, max_size=1)
    assert chosen.held_out_kl == pytest.approx(kl(truth.numpy(), truth.lerp(EVEN, 0.2).numpy()).mean(), rel=1e-3)


def test_weighted_rows_choose_and_score_as_repeated_rows_do():
    rng = np.random.default_rng(0)
    truth, *others = torch.tensor(rng.dirichlet(np.ones(3), (7, 20))).float()
    counts, predictions = torch.tensor(rng.choice([1, 30], 20, p=[0.8, 0.2])), dict(enumerate(p[None] for p in others))
    repeated = {n: p.repeat_interleave(counts, 1) for n, p in predictions.items()}
    chosen = greedy_selection(predictions, truth, 3, counts / 4)
    expected = greedy_selection(repeated, truth.repeat_interleave(counts, 0), 3)
    assert (chosen.votes, chosen.bank_kl) == (expected.votes, pytest.approx(expected.bank_kl))
    assert chosen.votes != greedy_selection(predictions, truth, 3).votes


@given(st.integers(0, 999), st.integers(1, 8), st.sampled_from([1, 3]))
def test_a_candidate_that_cannot_improve_the_ensemble_changes_no_selection(seed, max_size, banks):
    rng = np.random.default_rng(seed)
    truth = torch.tensor(rng.dirichlet(np.ones(3), 20)).float()

    def noisy(banks):
        return (truth.log() + torch.tensor(rng.normal(0, rng.uniform(0.2, 2), (banks, 20, 3))).float()).softmax(2)

    pool = {number: noisy(1) for number in range(12)}
    selector = GreedyEnsembleSelector(pool, truth, max_size)
    for candidate in (noisy(banks) for _ in range(4)):
        assert (
            selector.can_improve_ensemble(candidate)
            or GreedyEnsembleSelector(pool | {12: candidate}, truth, max_size).votes == selector.votes
        )
    assert selector.can_improve_ensemble(truth[None])
    assert not selector.can_improve_ensemble(torch.full((1, 20, 3), 1e-9))

"""Does deterministic validation matter? Three ways to score the same trials, and how far each winner's claim holds.

Validation never touches training, so one training of each configuration serves all three. A small part of mnist is
searched on, as a user with few rows would; its other rows give the KL on unseen rows with little sampling error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean, stdev

import numpy as np
import torch

from benchmarks.support import DEVICE, ROOT, Row
from tabmixer.data.dataset import Dataset
from tabmixer.data.loading import load_dataset
from tabmixer.data.splits import fold_rows
from tabmixer.metrics import score
from tabmixer.model.backend import fastest_backend
from tabmixer.model.network import logits
from tabmixer.model.pack import Pack
from tabmixer.search.explore.sampling import Sampler
from tabmixer.spec.space_file import read_settings
from tabmixer.training.cross_validation import CrossValidation
from tabmixer.training.validation import Validation

SEEDS, TRIALS, EPOCHS, FOLDS = 5, 8, 60, 5
SEARCH_ROWS, UNSEEN_ROWS = 1000, 20_000
FRESH, PLAIN, OURS = "fresh noise for every row and score", "one fixed plain draw", "fixed antithetic bank (ours)"


@dataclass(frozen=True)
class Claim:
    kl: float
    pack: Pack


def run() -> Iterator[Row]:
    data = load_dataset("mnist")
    outcomes = [_one_search(data, seed) for seed in range(SEEDS)]
    for way in FRESH, PLAIN, OURS:
        row: Row = {"validation": way}
        for name in outcomes[0][way]:
            values = [outcome[way][name] for outcome in outcomes]
            row[name] = f"{fmean(values):.4f} ± {stdev(values):.4f}"
        yield row


def _one_search(data: Dataset, seed: int) -> dict[str, dict[str, float]]:
    order, backend = np.random.default_rng(seed).permutation(len(data.X)), fastest_backend(DEVICE)
    searched, unseen = order[:SEARCH_ROWS], order[SEARCH_ROWS : SEARCH_ROWS + UNSEEN_ROWS]
    X, D = data.X[searched], data.D[searched]
    fold_of, noise = fold_rows(X, FOLDS, seed), torch.Generator(DEVICE).manual_seed(seed)
    cv, space = CrossValidation(X, D, fold_of, backend), read_settings(ROOT / "search_spaces" / "digits.yaml").space
    held_out = Scorer(data, [searched[fold_of == fold] for fold in range(FOLDS)], noise)
    best: dict[str, Claim] = {}
    for trial in range(TRIALS):
        # With two copies: a single one is scored without noise.
        params = Sampler(space, []).propose(100 * seed + trial, {"aug_width": 2})
        training = cv.training(space.hyperparameters(params), seed)
        plain = torch.randn(training.pack.bank.shape, generator=noise, device=DEVICE)
        for _ in range(EPOCHS):
            pack = training.run(1)
            for way, scored in {FRESH: pack, PLAIN: replace(pack, bank=plain), OURS: pack}.items():
                kl = held_out.kl(scored, fresh=way == FRESH)
                if way not in best or kl < best[way].kl:
                    best[way] = Claim(kl, replace(scored, weights=pack.weights.clone()))
    later, outcomes = Scorer(data, [unseen] * FOLDS, noise), {}
    for way, claim in best.items():
        kl = later.kl(claim.pack, fresh=way == FRESH)
        outcomes[way] = {
            "claimed KL": claim.kl,
            "KL on unseen rows": kl,
            "unseen minus claimed": kl - claim.kl,
            "the same rows scored again, minus claimed": held_out.kl(claim.pack, fresh=way == FRESH) - claim.kl,
            "mean predictor on unseen rows": score(data.D[unseen], np.tile(D.mean(0), (len(unseen), 1)))["kl"],
        }
    return outcomes


class Scorer:
    """Each member on its own rows, and then the mean over members, as a trial is scored."""

    def __init__(self, data: Dataset, rows: list[np.ndarray], noise: torch.Generator) -> None:
        self._backend, self._noise = fastest_backend(DEVICE).for_scoring(), noise
        self._validation = Validation(data.D, rows, self._backend)
        self._X = torch.tensor(data.X[np.stack([np.resize(r, max(map(len, rows))) for r in rows])], device=DEVICE)

    @torch.no_grad()
    def kl(self, pack: Pack, fresh: bool) -> float:
        noise, x = pack.bank, pack.scaler(self._X)
        if fresh:
            noise = torch.randn(*x.shape[:2], *pack.bank.shape[2:], generator=self._noise, device=DEVICE)
        scores = logits(pack.architecture, pack.weights, pack.bins, x, noise, self._backend)
        return fmean(self._validation.fold_kl(scores.log_softmax(-1, torch.float64)))

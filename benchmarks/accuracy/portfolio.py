"""Chooses the portfolio that every search begins with, and writes it into the package.

Candidates are cross-validated on the training rows of TABMIXER_TABLES, and on those rows of the public sets that
`searched` never tests on. Each round's are variations of the portfolio so far. The portfolio grows by the candidate
that most improves the tables' ensembles for its time. The suite resumes from results/portfolio-runs/.
"""

import json
import math
import os
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache
from hashlib import sha256
from multiprocessing import get_context
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
import torch

from benchmarks.accuracy.searched import SEEDS
from benchmarks.support import ROOT, Row
from benchmarks.table_folder import tables
from tabmixer.config import Hyperparameters
from tabmixer.data.builtin.catalog import locate
from tabmixer.data.loading import load_dataset
from tabmixer.data.splits import fold_rows, split_rows
from tabmixer.data.tables.encoding import Encoding
from tabmixer.metrics import kl
from tabmixer.model.backend import CPU, fastest_backend
from tabmixer.search.selection import greedy_selection
from tabmixer.spec.general import PORTFOLIO_FILE, general_asha, general_space
from tabmixer.spec.space import Choices, Dimension, Params
from tabmixer.training.cross_validation import CrossValidation, EarlyStopping
from tabmixer.training.curve import Curve
from tabmixer.training.validation import Diverged
from tabmixer.workers.ray.runtime import KEEP_FREED_MEMORY

RUNS = ROOT / "results" / "portfolio-runs"
PUBLIC = "digits", "yeast_alpha", "yeast_diau", "SJAFFE.mat", "Painting.mat", "Movie.mat"
SIZE, ROUNDS, CANDIDATES_IN_A_ROUND, CHANGED_SHARE = 8, 4, 10, 0.3
SPACE = general_space(rows=3000)
DEFAULT = {name: getattr(Hyperparameters(), name) for name in SPACE} | {"aug_scale": 0.03}
FIRST_ROUND = [
    DEFAULT | changes
    for changes in (
        {},
        {"aug_scale": 0.4, "bins": 0, "weight_decay": 0.3, "alpha": 0.0},
        {"aug_scale": 0.4, "swap_rate": 0.3, "mixup": 0.5, "scaling": "common", "bins": 0},
        {"aug_scale": 0.1, "scaling": "robust", "ema_decay": 0.997, "weight_decay": 0.3},
        {"aug_scale": 0.0, "bins": 48, "depth": 3, "alpha": 0.0},
        {"aug_scale": 0.2, "swap_rate": 0.1, "alpha": 1.0, "frequency_scale": 0.1},
    )
]
"""The default, and a start in each direction that some table is known to favour."""


def run() -> Iterator[Row]:
    names, random, candidates = write_folds(), Random(0), list(FIRST_ROUND)
    os.environ.update(KEEP_FREED_MEMORY, OMP_NUM_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for number in range(ROUNDS + 1):
            list(pool.map(held_out, *zip(*((name, one) for one in candidates for name in names), strict=True)))
            chosen = choose(names, candidates)
            (ROOT / "tabmixer" / "spec" / PORTFOLIO_FILE).write_text(
                "[\n" + ",\n".join(map(json.dumps, chosen)) + "\n]\n"
            )
            if number < ROUNDS:
                candidates += [varied(chosen[i % len(chosen)], random) for i in range(CANDIDATES_IN_A_ROUND)]
    for name in names:
        sizes = {f"the first {size}": f"{ensemble_kl(name, chosen[:size]):.4g}" for size in (1, 2, 4, SIZE)}
        everything = {f"all {len(candidates)} candidates": f"{ensemble_kl(name, candidates):.4g}"}
        yield {"held-out KL": name, "mean predictor": f"{mean_kl(name):.4g}", **sizes, **everything}


def write_folds() -> list[str]:
    sets = {table.name: load_dataset(table.source) for table in tables(RUNS)}
    rows = {name: np.arange(len(data.X)) for name, data in sets.items()}
    for given in PUBLIC:
        data = sets[Path(given).stem] = load_dataset(locate(given, Path(os.environ.get("TABMIXER_DATA", ""))))
        tested = np.concatenate([split_rows(data.X, 5, 0.2, seed).test_rows for seed in SEEDS])
        rows[Path(given).stem] = np.setdiff1d(np.arange(len(data.X)), tested)
    for name, data in sets.items():
        own, groups = rows[name], None if data.groups is None else data.groups[rows[name]]
        X = Encoding.fit(data, own).of_dataset(data.X[own])
        np.savez(RUNS / f"{name}.npz", X=X, D=data.D[own], fold_of=fold_rows(X, 5, 0, groups))
    return list(sets)


def varied(parent: Params, random: Random) -> Params:
    def drawn(dimension: Dimension) -> object:
        if isinstance(dimension, Choices) or dimension.spacing:
            return random.choice(dimension.grid())
        low, high, share = dimension.low, dimension.high, random.random()
        return float(f"{low * (high / low) ** share if dimension.log else low + (high - low) * share:.2g}")

    return {name: drawn(SPACE[name]) if random.random() < CHANGED_SHARE else value for name, value in parent.items()}


def held_out(name: str, params: Params) -> tuple[np.ndarray, float]:
    """The out-of-fold predictions, and the CPU seconds that they took."""
    path = RUNS / f"{name}-{sha256(json.dumps(params).encode()).hexdigest()[:12]}.npz"
    if not path.exists():
        with np.load(RUNS / f"{name}.npz") as data:
            folds, asha = CrossValidation(*data.values(), fastest_backend(CPU)), general_asha(len(data["D"]))
        started, predicted = time.process_time(), np.broadcast_to(truth(name).mean(0), truth(name).shape)
        with suppress(Diverged):
            training = folds.training(Hyperparameters(**params), 0)
            best = EarlyStopping(training, folds.validation, Curve()).run(asha["max_epochs"], asha["patience"])
            predicted = np.concatenate(folds.validation.by_fold(folds.validation.predict(best, training.scaled)))
        np.savez(path, predicted=predicted.astype(np.float32), seconds=time.process_time() - started)
    with np.load(path) as arrays:
        return arrays["predicted"], float(arrays["seconds"])


@cache
def truth(name: str) -> np.ndarray:
    with np.load(RUNS / f"{name}.npz") as data:
        return data["D"][np.argsort(data["fold_of"], kind="stable")]


def mean_kl(name: str) -> float:
    return float(kl(truth(name), truth(name).mean(0)).mean())


def ensemble_kl(name: str, members: list[Params]) -> float:
    predictions = {number: torch.tensor(held_out(name, one)[0])[None] for number, one in enumerate(members)}

    return greedy_selection(predictions, torch.tensor(truth(name)).float(), max_size=SIZE).held_out_kl


def choose(names: list[str], candidates: list[Params]) -> list[Params]:
    floor = {name: ensemble_kl(name, candidates) for name in names}

    def regret(members: list[Params]) -> float:
        # Where there is little to learn, a small share of the KL is a large share of what can be won.
        stakes = {name: min(kl, max(mean_kl(name) - kl, kl / 10)) for name, kl in floor.items()}
        return fmean(math.log1p(max(0, ensemble_kl(name, members) - floor[name]) / stakes[name]) for name in names)

    def worth(one: Params) -> float:
        return (before - regret([*chosen, one])) / math.sqrt(sum(held_out(name, one)[1] for name in names))

    chosen = [DEFAULT]
    while len(chosen) < min(SIZE, len(candidates)):
        before = regret(chosen)
        chosen.append(max((one for one in candidates if one not in chosen), key=worth))
    return chosen

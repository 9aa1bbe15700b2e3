"""The plain model under stock Ray Tune: OptunaSearch, ASHAScheduler and reused actors, on a tabmixer space file.

Usage: python -m benchmarks.peers.stock SPACE SCORES. Appends every reported KL to SCORES.
It starts Ray quietly, which is a little faster than stock Ray's start, and has our allocator settings.
"""

import os
import secrets
import sys
import tempfile
from pathlib import Path
from statistics import fmean
from typing import Any

import optuna
import torch

from benchmarks.peers.plain import PlainFold
from tabmixer.data.dataset import Array
from tabmixer.data.loading import load_dataset
from tabmixer.data.splits import Indices, split_rows
from tabmixer.model.backend import resolve_device
from tabmixer.search.explore.sampling import Sampler, distributions, get_initial_configurations
from tabmixer.search.rows import SearchRows, SplitData
from tabmixer.spec.general import Defaults, portfolio
from tabmixer.spec.settings import Settings
from tabmixer.spec.space_file import read_settings
from tabmixer.training.streams import derived_seed
from tabmixer.workers.ray.runtime import KEEP_FREED_MEMORY, quiet_ray

TRIALS_PER_GPU = 4
"""The plain model leaves a GPU idle between launches. Whether four is the best number has not been measured."""


def trial(params: dict[str, Any], settings: Settings, X: Array, D: Array, fold_of: Indices) -> None:
    from ray import tune

    torch.manual_seed(settings.seed)
    hyper, device, folds = settings.space.hyperparameters(params), resolve_device("auto"), []
    for number in range(settings.validation.folds):
        held = fold_of == number
        # Scored under the same noise as our trials, so that both searches lower the same function.
        fold = PlainFold(X[~held], D[~held], hyper, device, derived_seed(settings.seed, number))
        folds.append((fold, fold.scaled(X[held]), torch.tensor(D[held], dtype=torch.float32, device=device)))
    best, best_epoch = float("inf"), hyper.pretrain_epochs
    for epoch in range(1, settings.asha.max_epochs + 1):
        for fold, *_ in folds:
            list(fold.epoch())
        if epoch > hyper.pretrain_epochs:
            best, best_epoch = min((best, best_epoch), (fmean(f.held_out_kl(x, d) for f, x, d in folds), epoch))
            tune.report({"kl": best, "epoch": epoch})
        if epoch - best_epoch >= settings.asha.patience:
            return


def search_rows(settings: Settings) -> SearchRows:
    """Those of our search."""
    data, validation = load_dataset(settings.data), settings.validation
    split = split_rows(
        data.comparable_rows(), validation.folds, validation.test_fraction, settings.seed, None, data.groups
    )
    return SplitData.of(data, split, None).rows


def main(settings: Settings, scores: Path, scratch: str) -> None:
    import ray
    from ray import tune
    from ray.tune.schedulers import ASHAScheduler
    from ray.tune.search.optuna import OptunaSearch

    class Log(tune.Callback):
        def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
            with scores.open("a") as file:
                print(result["kl"], file=file)

    data = search_rows(settings)
    settings = Defaults.current(len(data.X)).completing(settings)
    asha, space, rows = settings.asha, settings.space, {"X": data.X, "D": data.D, "fold_of": data.fold_of}
    # A finite space is a list of fixed trials. Otherwise stock also starts from the portfolio.
    first = get_initial_configurations(space, [vars(space.base)], portfolio(len(data.X)))
    completing = Sampler(space, [])
    starts = list(space.grid()) or [completing.propose(seed, params) for seed, (_, params) in enumerate(first)]

    sampler = optuna.samplers.TPESampler(seed=settings.seed)
    searcher = OptunaSearch(distributions(space), "kl", "min", points_to_evaluate=starts, sampler=sampler)
    scheduler = ASHAScheduler("epoch", "kl", "min", asha.max_epochs, asha.min_epochs, asha.reduction)
    os.environ.update(KEEP_FREED_MEMORY)
    ray.init(address="local", include_dashboard=False, _temp_dir=scratch)
    slot = {"gpu": 1 / TRIALS_PER_GPU} if torch.cuda.is_available() else {"cpu": 1}
    results = tune.Tuner(
        tune.with_resources(tune.with_parameters(trial, settings=settings, **rows), slot),
        tune_config=tune.TuneConfig(
            search_alg=searcher, scheduler=scheduler, num_samples=settings.trials, reuse_actors=True
        ),
        run_config=tune.RunConfig(storage_path=scratch, verbose=0, callbacks=[Log()]),
    ).fit()
    assert not results.errors, results.errors


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temp, quiet_ray(secrets.token_hex(32)):
        main(read_settings(Path(sys.argv[1])), Path(sys.argv[2]), temp)

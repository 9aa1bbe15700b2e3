"""How long a model takes to predict."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from statistics import median
from timeit import Timer

import numpy as np
import torch

from tabmixer.evaluation.protocol import Protocol
from tabmixer.model.backend import CPU, Backend, device_name
from tabmixer.model.ensemble import predict
from tabmixer.training.final import Recipe
from tabmixer.training.fit import Training
from tabmixer.training.folds import Folds

Timing = tuple[str, int, float]
"""The device, the number of rows and the seconds."""


def inference_times(recipe: Recipe, protocol: Protocol, backend: Backend) -> list[Timing]:
    """For one row and for one test fold, from array to array, on the CPU and on the backend's GPU.

    The time does not depend on the weights' values, so the model is not trained.
    """
    data, rows = protocol.dataset, np.flatnonzero(protocol.fold_of(0) == 0)
    X = protocol.encoding().of_dataset(data.X[rows])
    folds = Folds(X, data.D[rows], [np.arange(len(X))] * recipe.members, CPU)
    pack = Training(folds, replace(recipe.hyper, batch_size=1), range(recipe.members), Backend()).pack
    timings = []
    for device in dict.fromkeys([CPU, backend.device]):
        threads = f", {torch.get_num_threads()} thread(s)" if device == CPU else ""
        for count in 1, len(X):
            work = partial(predict, [pack.to(device)], [1.0], X[:count], device)
            timings.append(
                (f"{'CPU' if device == CPU else 'GPU'}: {device_name(device)}{threads}", count, _seconds(work))
            )
    return timings


def _seconds(work: Callable[[], object]) -> float:
    """The median of three rounds of at least 0.2 s, after one to warm up."""
    timer = Timer(work)
    calls, _ = timer.autorange()
    return median(timer.repeat(3, calls)) / calls

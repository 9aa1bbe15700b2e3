"""A warm worker over 200 different configurations: the wait for each, and whether its memory grows."""

import gc
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import median

import numpy as np
import psutil
import torch

from benchmarks.peers.plain import PlainFold
from benchmarks.speed.shapes import PAPER, drawn
from benchmarks.speed.steps import FOLDS, stepper
from benchmarks.support import DEVICE, ON_GPU, Row, random_data, seconds
from tabmixer.config import Hyperparameters
from tabmixer.model.backend import fastest_backend
from tabmixer.model.threads import torch_threads
from tabmixer.training.cross_validation import CrossValidation

CONFIGURATIONS = 200
STEPS = 3
"""Enough to warm up and capture a graph."""


def run() -> Iterator[Row]:
    with torch_threads(1):
        yield from _measure()


def _measure() -> Iterator[Row]:
    gc.freeze()  # As a worker does.
    X, D = random_data(15_000, 36, 68)
    cv = CrossValidation(X, D, np.arange(len(X)) % FOLDS, fastest_backend(DEVICE))
    waits, held = [], []
    for seed in range(CONFIGURATIONS + 1):
        hyper = drawn("human_gene", seed).hyper
        # A CPU's steps are long, and would hide the wait in their jitter.
        waits.append(_wait_seconds(cv, hyper if ON_GPU else replace(hyper, batch_size=4)))
        held.append(torch.cuda.memory_reserved() if ON_GPU else psutil.Process().memory_info().rss)
    yield {"what": "wait for a new configuration, median", "value": median(waits[1:]), "unit": "s"}
    yield {"what": "wait for a new configuration, longest", "value": max(waits[1:]), "unit": "s"}
    for first in range(1, CONFIGURATIONS, 50):
        most = max(held[first : first + 50]) / 2**20
        yield {"what": f"most memory held after trials {first} to {first + 49}", "value": most, "unit": "MiB"}
    if ON_GPU:
        ours = _peak_gpu_bytes(lambda: stepper(cv.training(PAPER, 0))) / FOLDS
        plain = _peak_gpu_bytes(lambda: stepper(PlainFold(X, D, PAPER, DEVICE)))
        yield {"what": "memory per fold, paper's model", "value": ours / 2**20, "unit": "MiB"}
        yield {"what": "the plain model's over ours", "value": plain / ours, "unit": "x"}


def _wait_seconds(cv: CrossValidation, hyper: Hyperparameters) -> float:
    """From dropping the last trial to the end of the first steps, less what later steps take."""
    steppers = []

    def begin() -> None:
        torch.cuda.empty_cache()
        steppers.append(stepper(cv.training(hyper, 0)))

    return seconds(begin) + STEPS * (seconds(steppers[0], STEPS) - seconds(steppers[0], STEPS))


def _peak_gpu_bytes(build: Callable[[], Callable[[], None]]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    seconds(build(), STEPS + 1)
    return torch.cuda.max_memory_allocated() - before

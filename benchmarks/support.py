"""Random data of a given shape, and a clock."""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
from scipy.io import savemat

from tabmixer.data.dataset import Array
from tabmixer.model.backend import resolve_device

ROOT = Path(__file__).resolve().parent.parent
DEVICE = resolve_device("auto")
ON_GPU = DEVICE.type == "cuda"

Row = dict[str, Any]
"""A line of a benchmark's table."""


def random_data(rows: int, features: int, labels: int) -> tuple[Array, Array]:
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, features)), rng.dirichlet(np.ones(labels), rows)


def write_random_data(path: Path, rows: int, features: int, labels: int) -> Path:
    X, D = random_data(rows, features, labels)
    savemat(path, {"features": X, "labels": D})
    return path


def seconds(work: Callable[[], object], calls: int = 1) -> float:
    """For one call, including what it leaves queued on the GPU."""
    if ON_GPU:
        torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(calls):
        work()
    if ON_GPU:
        torch.cuda.synchronize()
    return (time.perf_counter() - started) / calls


def seconds_in_turn(*works: Callable[[], object]) -> list[float]:
    """For each, the median of rounds of at least 0.2 s, once warm. They take turns: a machine's speed drifts."""
    once = [min(seconds(work) for _ in range(4 if ON_GPU else 2)) for work in works]
    calls = [max(1, round(0.2 / each)) for each in once]
    rounds = [list(map(seconds, works, calls)) for _ in range(3 if ON_GPU or sum(once) > 2 else 7)]
    return [median(times) for times in zip(*rounds, strict=True)]

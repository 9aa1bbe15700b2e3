"""Milliseconds per optimiser step and fold: ours with five folds, plain, and our torch path under torch.compile.

Every step includes drawing its batch and its noise. On a CPU, all have one thread and the allocator settings of a slot.
"""

import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, count, tee
from statistics import geometric_mean
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.peers.plain import PlainFold
from benchmarks.speed.shapes import Shape, all_shapes
from benchmarks.support import DEVICE, ON_GPU, Row, random_data, seconds, seconds_in_turn
from tabmixer.model import block
from tabmixer.model.backend import Backend, fastest_backend
from tabmixer.training.fit import Training
from tabmixer.training.folds import Folds
from tabmixer.training.steps import step
from tabmixer.workers.ray.runtime import KEEP_FREED_MEMORY

FOLDS = 5
COMPILE_LIMIT_SECONDS = 300 if ON_GPU else 1200
ONLY_AVX2 = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def run() -> Iterator[Row]:
    shapes = all_shapes()
    if ON_GPU:
        yield from _with_means(_measured(shapes, compiling=True))
        return
    drawn = [shape for shape in shapes if shape.group == "random"]
    # Compiling takes a minute for each shape on a small CPU.
    yield from _measured([shape for shape in shapes if shape not in drawn], compiling=False)
    yield from _with_means(_measured(drawn, compiling=True))
    if torch.backends.cpu.get_cpu_capability() == "AVX512":
        with patch.dict(os.environ, ONLY_AVX2):
            yield from (row | {"group": "random, AVX2"} for row in _with_means(_measured(drawn, compiling=False)))


def _measured(shapes: list[Shape], compiling: bool) -> Iterator[Row]:
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as cold_cache,
        patch.dict(
            os.environ, KEEP_FREED_MEMORY, TORCHINDUCTOR_CACHE_DIR=cold_cache, TORCHINDUCTOR_COMPILE_THREADS="1"
        ),
        context.Manager() as manager,
        ProcessPoolExecutor(len(shapes) if compiling else 1, context) as pool,
    ):
        # All shapes compile at once. They are timed in turn, once all are ready.
        turns = (manager.Barrier(len(shapes)), manager.Lock()) if compiling else ()
        for job in [pool.submit(measure, shape, *turns) for shape in shapes]:
            yield job.result()


def _with_means(rows: Iterator[Row]) -> Iterator[Row]:
    rows, again = tee(rows)
    yield from rows
    drawn = [row for row in again if row["group"] == "random"]
    means = {key: geometric_mean(row[key] for row in drawn) for key in drawn[0] if key.startswith("x ")}
    yield {"group": "random", "shape": "geometric mean", **means}


def measure(shape: Shape, all_compiled: Any = None, turn: Any = None) -> Row:
    torch.set_num_threads(1)
    X, D = random_data(shape.rows or 12 * shape.hyper.batch_size, shape.features, shape.labels)
    folds, fastest = Folds(X, D, [np.arange(len(X))] * FOLDS, DEVICE), fastest_backend(DEVICE)

    def ours(backend: Backend) -> Callable[[], None]:
        return stepper(Training(folds, shape.hyper, range(FOLDS), backend))

    compiled = _compiled(ours(replace(fastest, kernels=None))) if ON_GPU or all_compiled else None
    try:
        if compiled:
            seconds(compiled, calls=4)
    finally:
        if all_compiled:
            all_compiled.wait(COMPILE_LIMIT_SECONDS)
    with turn or nullcontext():
        works = {"ours": ours(fastest), "plain": stepper(PlainFold(X, D, shape.hyper, DEVICE))}
        if not ON_GPU and "NUMBA_CPU_NAME" not in os.environ:
            works["fp32"] = ours(replace(fastest, matmul_dtype=torch.float32))
        works |= {"compiled": compiled} if compiled else {}
        each = dict(zip(works, seconds_in_turn(*works.values()), strict=True))
    fast, plain = 1000 * each["ours"] / FOLDS, 1000 * each["plain"]
    row = {"group": shape.group, "shape": str(shape), "ours, ms": fast, "plain, ms": plain, "x plain": plain / fast}
    if "fp32" in works:
        row["x plain without bf16"] = FOLDS * each["plain"] / each["fp32"]
    if compiled:
        row["x compiled"] = each["compiled"] / each["ours"]
    return row


def stepper(training: Training | PlainFold) -> Callable[[], None]:
    return chain.from_iterable(training.epoch() for _ in count()).__next__


def _compiled(take_step: Callable[[], None]) -> Callable[[], None]:
    """On a GPU, our own step captures the compiled forward and backward passes and AdamW as one CUDA graph."""
    network = torch.compile(step.logits, dynamic=False, fullgraph=True)

    def compiled_step() -> None:
        with patch.object(step, "logits", network), patch.object(block, "conv3x3", _conv_as_shifts):
            take_step()

    return compiled_step


def _conv_as_shifts(x: Tensor, taps: Tensor, bias: Tensor) -> Tensor:
    """The form of the convolution that the compiler can fuse with its neighbours."""
    padded, (copies, features) = F.pad(x, (1, 1, 1, 1)), x.shape[2:]
    windows = (padded[:, :, i // 3 : i // 3 + copies, i % 3 : i % 3 + features] for i in range(9))
    return sum((taps[:, i, None, None, None] * window for i, window in enumerate(windows)), bias[:, None, None])

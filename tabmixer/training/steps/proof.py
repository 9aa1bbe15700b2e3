"""Before a process trains on a GPU or with the CPU kernels, a few tiny steps must agree with plain torch on the CPU."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import FAILED_CHECK, STAND_INS, Backend
from tabmixer.model.cuda_errors import UnusableGpu, is_device_busy, is_out_of_memory
from tabmixer.model.kernel_check import (
    CPU_TOLERANCE,
    NUMBA,
    compute_relative_errors,
    describe_error,
    describe_mismatch,
    verify_cpu_kernels,
)
from tabmixer.model.pack import Pack
from tabmixer.model.weights import Weights, initial_weights
from tabmixer.training.folds import Folds
from tabmixer.training.steps.step import STEPS_BEFORE_CAPTURE, get_step_class
from tabmixer.training.streams import noise_banks

_ROWS, _FEATURES, _LABELS = 12, 3, 5
_HYPER = Hyperparameters(
    width=24, bins=4, aug_width=3, aug_scale=0.5, aug_floor=0.5, learning_rate=1e-3, batch_size=_ROWS, ema_decay=0.5
)
_MOVING = [(0, 1)] * (STEPS_BEFORE_CAPTURE + 1) + [(1,), (0, 1)]
"""The last three steps replay the graph."""
_CHANNELS_FOR_TORCH = 16
_TOLERANCE = 0.2
"""Five times bf16's usual error, and well below what a wrong index, sign or mask does."""
_SEEDS = 3
"""A fault shows with every seed. With a few, rounding takes a value across a ReLU's or a ramp's kink."""
_CPU_HYPER = replace(_HYPER, channels=8, alpha=0.7, beta=1.3, learning_rate=0.01, weight_decay=1.0, scaling="robust")
"""No factor is 1, and the steps are large beside the rounding of the weights."""


class _Case(NamedTuple):
    hyper: Hyperparameters
    moving: Sequence[Sequence[int]]
    """The members of each step."""
    tolerance: float
    has_absent_labels: bool = False


def select_training_backend(backend: Backend, channels: int) -> Backend:
    """The path that serves `channels` and has passed its check."""
    if backend.device.type == "cuda":
        return proven(backend.serving(channels), channels)
    verify_cpu_kernels(backend, _check_cpu_step)
    return backend.serving(channels)


def proven(backend: Backend, channels: int) -> Backend:
    """`backend`, or else the first plainer path that passes, which `Backend.serving` gives from then on."""
    path, failures = backend, []
    # Triton compiles anew for each number of channels.
    while fault := _fault(path, channels if path.kernels else _CHANNELS_FOR_TORCH):
        failures.append(f"{path} {FAILED_CHECK}: {fault}")
        if (plainer := path.plainer()) is None:
            # The first failure may have left CUDA unusable for the others.
            raise UnusableGpu.because("; ".join(failures))
        path = plainer
    if failures:
        path = STAND_INS[backend] = replace(path, failure="; ".join(failures))
        warnings.warn(f"Training with {path}", RuntimeWarning, stacklevel=2)
    return path


@cache
def _fault(path: Backend, channels: int) -> str:
    return _find_fault(path, _Case(replace(_HYPER, channels=channels), _MOVING, _TOLERANCE))


def _check_cpu_step() -> str:
    # An edit to the loss may concern only the labels that are 0.
    return _find_fault(NUMBA, _Case(_CPU_HYPER, [(0, 1)] * 2, CPU_TOLERANCE, has_absent_labels=True))


def _find_fault(path: Backend, case: _Case) -> str:
    """What is wrong, if anything."""
    for seed in range(_SEEDS):
        expected = _outcome(Backend(), case, seed)
        try:
            found = _outcome(path, case, seed)
        except Exception as error:
            if isinstance(error, MemoryError) or is_out_of_memory(error) or is_device_busy(error):
                raise  # That says nothing about the backend.
            return describe_error(error)
        errors = compute_relative_errors(found, expected)
        fault = describe_mismatch(errors, case.tolerance)
        if not fault or not all(map(math.isfinite, errors.values())):
            break
    return fault


def _outcome(path: Backend, case: _Case, seed: int) -> Weights:
    """Each layer's running mean of gradients, and how far the model has moved. No global random state is touched."""
    hyper = case.hyper
    rng, draws = np.random.default_rng(seed), torch.Generator().manual_seed(seed)
    X, D = rng.normal(size=(2 * _ROWS, _FEATURES)), rng.dirichlet(np.ones(_LABELS), 2 * _ROWS)
    if case.has_absent_labels:
        D[::4] = np.eye(_LABELS)[0]
    folds = Folds(X, D, [np.arange(_ROWS), np.arange(2 * _ROWS)], path.device)
    architecture = folds.architecture(hyper)
    start = torch.cat([initial_weights(architecture, hyper, mean, draws) for mean in folds.mean_degrees])
    # Some weights start at 0, and would hide the gradients before them.
    start += 0.1 * torch.empty_like(start).normal_(generator=draws)
    scaler, bins = folds.scaled(hyper.scaling).scaler, folds.bins(hyper.scaling, architecture)
    pack = Pack(architecture, start.clone(), scaler, bins, noise_banks(architecture, [0, 1])).to(path.device)
    step = get_step_class(path)(pack, folds, hyper, path, [(slice(0, 2), slice(0, _ROWS))])
    for members in case.moving:
        step.rows.copy_(torch.randint(2 * _ROWS, step.rows.shape, generator=draws))
        step.shares.copy_(torch.rand(step.shares.shape, generator=draws, dtype=torch.float32))
        step.noise.copy_(torch.randn(step.noise.shape, generator=draws, dtype=torch.float32))
        step(members)
    gradients = architecture.unpack(step.get_momentum().cpu())
    named = {f"the gradient of {name}": gradient for name, gradient in gradients.items()}
    return named | {"the change in the weights": pack.weights.cpu() - start}

"""The step on the Numba kernels. `step.Step` is its reference."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import Backend
from tabmixer.model.cpu.kernels import adamw
from tabmixer.model.cpu.network import Gradient
from tabmixer.model.memory import Pass
from tabmixer.model.pack import Pack
from tabmixer.model.threads import sharing_cores, side_by_side
from tabmixer.training.folds import Folds
from tabmixer.training.steps.inputs import StepInputs
from tabmixer.training.steps.optimiser import BETA1, BETA2, EPSILON


class CpuStep(StepInputs):
    """A thread takes some members through their whole steps, or, where threads are plenty, some rows of one member."""

    def __init__(
        self, pack: Pack, folds: Folds, hyper: Hyperparameters, backend: Backend, passes: Sequence[Pass]
    ) -> None:
        super().__init__(pack, folds, hyper, passes)
        self._hyper, self._backend, self._bins = hyper, backend, pack.bins.contiguous().numpy()
        self._parts = [rows for members, rows in passes if members.start == 0]
        self._gradients = [
            [Gradient(pack.architecture, hyper.alpha, hyper.beta, backend.matmul_dtype) for _ in self._parts]
            for _ in range(len(passes) // len(self._parts))
        ]
        self._average = pack.weights.numpy()
        self._weights, (self._momentum, self._variance) = self._average.copy(), np.zeros((2, *pack.weights.shape), "f")
        self._steps = [0] * len(pack)

    def __call__(self, members: Sequence[int]) -> None:
        teams = [(members[at :: len(self._gradients)], own) for at, own in enumerate(self._gradients[: len(members)])]
        with sharing_cores(self._backend, len(teams) * len(self._parts)):
            x, truth = self.batch()
            batch = [tensor.numpy() for tensor in (x, self.noise, truth, self.shares[..., None])]
            if len(self._parts) == 1:
                jobs = [partial(self._step_each, batch, team, gradient) for team, (gradient,) in teams]
            else:
                shares = [(member, *share) for (member,), own in teams for share in zip(self._parts, own, strict=True)]
                list(side_by_side(lambda share: self._add(batch, *share), shares, self._backend))
                jobs = [partial(self._update, member, *own) for (member,), own in teams]
            list(side_by_side(lambda job: job(), jobs, self._backend))

    def get_momentum(self) -> Tensor:
        return torch.from_numpy(self._momentum)

    def _step_each(self, batch: list[np.ndarray], members: Sequence[int], gradient: Gradient) -> None:
        for member in members:
            self._add(batch, member, self._parts[0], gradient)
            self._update(member, gradient)

    def _add(self, batch: list[np.ndarray], member: int, rows: slice, gradient: Gradient) -> None:
        gradient.add(self._weights[member], self._bins[member], *(array[member, rows] for array in batch))

    def _update(self, member: int, gradient: Gradient, *others: Gradient) -> None:
        for other in others:
            gradient.sum += other.sum
            other.sum.fill(0)
        self._steps[member] += 1
        steps, rate, decay = self._steps[member], self._hyper.learning_rate, self._hyper.ema_decay
        kept, newest = 1 - rate * self._hyper.weight_decay, (1 - decay) / (1 - decay**steps)
        numbers = (
            kept,
            rate / (1 - BETA1**steps),
            1 / math.sqrt(1 - BETA2**steps),
            newest,
            1 - BETA1,
            1 - BETA2,
            EPSILON,
        )
        state = self._momentum[member], self._variance[member], self._average[member]
        adamw(self._weights[member], gradient.sum, *state, numbers)

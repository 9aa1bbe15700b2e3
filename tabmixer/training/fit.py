"""The training loop."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import ClassVar, Self

import numpy as np
import torch

from tabmixer.config import Hyperparameters
from tabmixer.data.dataset import Array
from tabmixer.model.backend import Backend
from tabmixer.model.memory import plan_passes, training_bytes
from tabmixer.model.pack import Pack
from tabmixer.model.weights import initial_weights
from tabmixer.training.batches import Batches
from tabmixer.training.folds import Folds
from tabmixer.training.steps.proof import select_training_backend
from tabmixer.training.steps.step import get_step_class
from tabmixer.training.streams import Stream, generator, noise_banks
from tabmixer.training.tempering import temper_weights


class Training:
    """One member per fold, each with its own seed. `pack` is the model as it stands."""

    total_step_count: ClassVar[int] = 0
    """Of all instances in this process. Another thread can read it to see that training advances."""

    def __init__(self, folds: Folds, hyper: Hyperparameters, seeds: Sequence[int], backend: Backend) -> None:
        architecture = folds.architecture(hyper)
        backend = select_training_backend(backend, architecture.channels)
        self.hyper, self._device = hyper, backend.device
        self._batches = Batches(folds.train_rows, hyper.batch_size, seeds, folds.train_weights)
        shape = len(folds), max(self._batches.sizes)
        passes = plan_passes(architecture, backend, *shape, held=training_bytes(architecture, *shape))
        weights = [
            initial_weights(architecture, hyper, mean_degrees, generator(seed, Stream.WEIGHTS))
            for seed, mean_degrees in zip(seeds, folds.mean_degrees, strict=True)
        ]
        self.scaled, bins = folds.scaled(hyper.scaling), folds.bins(hyper.scaling, architecture)
        pack = Pack(architecture, torch.cat(weights), self.scaled.scaler, bins, noise_banks(architecture, seeds))
        self.pack = pack.to(self._device)
        self.epochs_done = self._steps_done = 0
        self._steps_per_epoch = max(self._batches.counts)
        self._step = get_step_class(backend)(self.pack, folds, hyper, backend, passes)
        self._noise_streams = [generator(seed, Stream.NOISE, self._device) for seed in seeds]

    @classmethod
    def on_all_rows(
        cls,
        X: Array,
        D: Array,
        hyper: Hyperparameters,
        seeds: Sequence[int],
        backend: Backend,
        weights: Array | None = None,
    ) -> Self:
        """`weights` are the user's, and are tempered here."""
        folds = Folds(X, D, [np.arange(len(X))] * len(seeds), backend.device, temper_weights(X, D, weights))
        return cls(folds, hyper, seeds, backend)

    @property
    def progress(self) -> float:
        """In epochs, with the part of the current one."""
        return self._steps_done / self._steps_per_epoch

    def epoch(self) -> Iterator[None]:
        """Train for one more epoch, yielding after each step so that a caller can report meanwhile."""
        batches = (tensor.to(self._device) for tensor in self._batches.shuffled())
        for index, (rows, shares) in enumerate(zip(*batches, strict=True)):
            members = [member for member, count in enumerate(self._batches.counts) if index < count]
            self._step.rows.copy_(rows)
            self._step.shares.copy_(shares)
            if self.epochs_done >= self.hyper.pretrain_epochs:
                self._draw(members)
            self._step(members)
            self._steps_done += 1
            Training.total_step_count += 1
            yield
        self.epochs_done += 1

    def steps(self, epochs: float) -> Iterator[None]:
        """Train for so many more epochs, yielding after each step. A part of an epoch can only come last."""
        for _ in range(int(epochs)):
            yield from self.epoch()
        yield from islice(self.epoch(), math.ceil(round(epochs % 1 * self._steps_per_epoch, 6)))

    def run(self, epochs: float) -> Pack:
        for _ in self.steps(epochs):
            pass
        return self.pack

    def _draw(self, members: Sequence[int]) -> None:
        # Only as much as the member would draw alone.
        for member in members:
            batch, stream = (member, slice(self._batches.sizes[member])), self._noise_streams[member]
            if self.pack.architecture.aug_scale:
                self._step.noise[batch].normal_(generator=stream)
            if self.hyper.swap_rate or self.hyper.mixup:
                self._step.draws[batch].uniform_(generator=stream)

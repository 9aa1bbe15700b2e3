"""AdamW, and an exponential average of its steps in which the starting weights have no part.

Which members move is read from the device, so that one CUDA graph serves every step of an epoch.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from tabmixer.config import Hyperparameters

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8


class _Optimiser:
    def __init__(self, average: Tensor, hyper: Hyperparameters) -> None:
        """`average`, (members, parameters), holds the starting weights, and is updated in place."""
        self.weights = average.clone()
        self._average, self._hyper = average, hyper
        self.momentum, self._variance = torch.zeros_like(average), torch.zeros_like(average)
        self._resting, self._moving = average.new_zeros(len(average)), tuple(range(len(average)))
        self._masks: dict[tuple[int, ...], Tensor] = {}

    def move_only(self, members: Sequence[int]) -> None:
        """From the next step on. All members take the first."""
        if (moving := tuple(members)) != self._moving:
            # Kept, because sending a mask to a GPU waits for all earlier steps.
            if moving not in self._masks:
                self._masks[moving] = self._resting.new_tensor([m not in moving for m in range(len(self.weights))])
            self._resting.copy_(self._masks[moving])
            self._moving = moving


class TorchOptimiser(_Optimiser):
    def __init__(self, average: Tensor, hyper: Hyperparameters, batch_counts: Sequence[int]) -> None:
        """Members with equally many batches in an epoch rest together, and so share a call."""
        super().__init__(average, hyper)
        self._groups = [[m for m, own in enumerate(batch_counts) if own == count] for count in set(batch_counts)]
        self._steps, self._steps_averaged = torch.zeros_like(self._resting), torch.zeros_like(self._resting)

    def step(self, gradient: Tensor) -> None:
        for group in self._groups:
            weights, gradients, momenta, variances, steps = (
                [state[member] for member in group]
                for state in (self.weights, gradient, self.momentum, self._variance, self._steps)
            )
            adamw(
                weights,
                gradients,
                momenta,
                variances,
                [],
                steps,
                fused=True,
                capturable=gradient.is_cuda,
                found_inf=self._resting[group[0]],  # Torch's own way to skip a step without asking the device.
                lr=self._hyper.learning_rate,
                weight_decay=self._hyper.weight_decay,
                beta1=BETA1,
                beta2=BETA2,
                eps=EPSILON,
                amsgrad=False,
                maximize=False,
            )
        moves = 1 - self._resting
        self._steps_averaged.lerp_(self._steps_averaged * self._hyper.ema_decay + 1, moves)
        self._average.lerp_(self.weights, (moves / self._steps_averaged)[:, None])


class TritonOptimiser(_Optimiser):
    def __init__(self, average: Tensor, hyper: Hyperparameters) -> None:
        from tabmixer.model.gpu.adamw import PLACES, update

        super().__init__(average, hyper)
        programs = -(-average.shape[1] // PLACES)
        self._update, self._filled = update[programs, len(average)], average.new_zeros(len(average), programs, 3)
        decay, rates = hyper.learning_rate * hyper.weight_decay, (1 - BETA1, 1 - BETA2, 1.0 - hyper.ema_decay)
        self._settings = average.shape[1], float(hyper.learning_rate), 1.0 - decay, *rates, EPSILON, PLACES

    def step(self, gradient: Tensor) -> None:
        state = self.momentum, self._variance, self._filled, self._resting
        self._update(self.weights, self._average, gradient, *state, *self._settings)

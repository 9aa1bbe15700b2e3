"""What a step reads, in buffers that never move, so that a GPU can replay the step as a graph."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from tabmixer.config import Hyperparameters
from tabmixer.model.memory import Pass
from tabmixer.model.pack import Pack
from tabmixer.training.folds import Folds, take
from tabmixer.training.steps.mixing import DRAWS_BESIDE_FEATURES, Mixing


class StepInputs(ABC):
    """Fill `rows`, `shares`, `noise` and `draws`, then call. `pack.weights` follows the trained weights' average."""

    def __init__(self, pack: Pack, folds: Folds, hyper: Hyperparameters, passes: Sequence[Pass]) -> None:
        batch, device = (len(pack), max(rows.stop for _, rows in passes)), pack.weights.device
        self.rows = torch.zeros(batch, dtype=torch.int64, device=device)
        self.shares = pack.weights.new_zeros(batch)
        self.noise = pack.weights.new_zeros(*batch, *pack.bank.shape[2:])
        self.draws = pack.weights.new_zeros(*batch, DRAWS_BESIDE_FEATURES + folds.features * (hyper.swap_rate > 0))
        self._scaled, self._D = folds.scaled(hyper.scaling), folds.D
        self._mixing = Mixing(folds, self._scaled, hyper)

    @abstractmethod
    def __call__(self, members: Sequence[int]) -> None:
        """Update `members`. The others have had all their batches of this epoch, and must not move."""

    @abstractmethod
    def get_momentum(self) -> Tensor:
        """AdamW's running mean of the gradients, (members, parameters)."""

    def batch(self) -> tuple[Tensor, Tensor]:
        """The features and the true degrees, (members, rows, ...)."""
        return self._mixing(self._scaled[self.rows], take(self._D, self.rows), self.draws)

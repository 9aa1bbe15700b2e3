"""Shuffled batches of one fixed shape for members with different numbers of rows."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices
from tabmixer.data.weights import normalised
from tabmixer.training.streams import Stream, derived_seed

_HEAVIEST = 2
"""In mean weights. An epoch then has at most half as many places again as rows."""


def spread_out(rows: Indices, weights: Array) -> tuple[Indices, Array]:
    """An epoch's rows and their weights, with a heavy row cut into light copies that fall into different batches.

    The loss is the same. Whole, a city among villages would decide its step alone, and Adam would damp it.
    """
    weights = normalised(weights)
    copies = np.ceil(weights / _HEAVIEST).astype(np.intp)
    return rows.repeat(copies), normalised((weights / copies).repeat(copies))


class Batches:
    """Each member deals its rows evenly into the fewest batches allowed. Padding has no share of the loss."""

    def __init__(
        self, train_rows: Sequence[Indices], batch_size: int, seeds: Sequence[int], weights: Sequence[Array] = ()
    ) -> None:
        """`weights` go with `train_rows`, and have a mean of 1 for each member."""
        self._train_rows, self._weights = train_rows, weights
        self._shufflers = [np.random.default_rng(derived_seed(seed, Stream.ORDER)) for seed in seeds]
        self.counts = [-(-len(rows) // batch_size) for rows in train_rows]
        """Batches per epoch, by member."""
        self.sizes = [-(-len(rows) // count) for rows, count in zip(train_rows, self.counts, strict=True)]
        """Rows in the largest batch, by member."""
        self._dealt = np.zeros((len(train_rows), max(self.counts), max(self.sizes)), bool)
        self._numbers = np.empty(self._dealt.shape, np.int64)
        for member, (rows, count) in enumerate(zip(train_rows, self.counts, strict=True)):
            sizes = len(rows) // count + (np.arange(count) < len(rows) % count)
            self._dealt[member, :count] = np.arange(max(self.sizes)) < sizes[:, None]
            self._numbers[member] = rows[0]
        self._even_shares = self._dealt / self._dealt.sum(2, keepdims=True).clip(min=1)
        self._shares = self._even_shares.astype(np.float32)

    def shuffled(self) -> tuple[Tensor, Tensor]:
        """The next epoch's row numbers and their shares of their batch's loss, each (steps, members, rows).

        They are overwritten by the next call.
        """
        for member, (rows, dealt) in enumerate(zip(self._train_rows, self._dealt, strict=True)):
            order = self._shufflers[member].permutation(len(rows))
            self._numbers[member][dealt] = rows[order]
            if self._weights:
                # Not over the batch's own weight, which would let light rows count more in each other's company.
                self._shares[member][dealt] = self._even_shares[member][dealt] * self._weights[member][order]
        return torch.from_numpy(self._numbers).transpose(0, 1), torch.from_numpy(self._shares).transpose(0, 1)

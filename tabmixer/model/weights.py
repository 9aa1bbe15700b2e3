"""The model's shape, and its weights as one flat row per member.

Flat rows make an optimiser step, a weight average or a snapshot one operation, whatever the depth.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from tabmixer.config import Hyperparameters

Weights = dict[str, Tensor]

MOST_EMBEDDINGS = 1024
"""Of each kind, over all numeric features. A table with more features than this has no embeddings."""


class Slot(NamedTuple):
    shape: tuple[int, ...]
    fan_in: float = 0
    """Drawn from ±1/√fan_in, as in PyTorch's layers; without one, filled with `constant`."""
    constant: float = 0.0


@dataclass(frozen=True)
class Architecture:
    features: int
    labels: int
    depth: int
    width: int
    aug_width: int
    aug_scale: float
    aug_floor: float
    flags: int = 0
    """The last so many features have two values at most, and get neither noise nor embeddings."""
    stem_channels: int = 0
    """0 without a stem."""
    frequencies: int = 0
    bins: int = 0

    @classmethod
    def of(cls, hyper: Hyperparameters, features: int, labels: int, flags: int = 0) -> "Architecture":
        """From the data's shape alone it is an upper bound. `Folds.architecture` gives the one that is trained."""
        copies = features if hyper.aug_width == "features" else hyper.aug_width
        noise = 1.0 if hyper.aug_scale == "auto" else hyper.aug_scale
        plain = cls(features, labels, hyper.depth, hyper.width, copies, noise, hyper.aug_floor, flags)
        if hyper.channels == "features":
            return plain
        most = MOST_EMBEDDINGS // plain.numeric if plain.numeric else 0
        return replace(
            plain, stem_channels=hyper.channels, frequencies=min(hyper.frequencies, most), bins=min(hyper.bins, most)
        )

    @property
    def numeric(self) -> int:
        return self.features - self.flags

    @property
    def channels(self) -> int:
        """Columns of the grid in the blocks."""
        return self.stem_channels or self.features

    @property
    def stem_inputs(self) -> int:
        """For each copy of a row."""
        return self.numeric * (1 + self.frequencies + self.bins) if self.stem_channels else 0

    @property
    def has_learner(self) -> bool:
        return self.aug_scale > 0 and self.aug_floor < 1 and self.numeric > 0

    @cached_property
    def layout(self) -> dict[str, Slot]:
        n, width, depth = self.channels, self.width, self.depth
        learner = _linear("learner.0", self.features, width) | _linear("learner.1", width, width)
        return {
            **(learner | _linear("learner.2", width, self.numeric) if self.has_learner else {}),
            **(self._stem_layout() if self.stem_channels else {}),
            **_linear("attention", n, n),
            "block.norm.weight": Slot((depth, n), constant=1.0),
            "block.norm.bias": Slot((depth, n)),
            **_linear("block.up", n, width, depth),
            **_linear("block.down", width, n, depth),
            "block.conv.weight": Slot((depth, 9), 9),
            "block.conv.bias": Slot((depth, 1), 9),
            **_linear("squeeze", n, self.labels),
        }

    def _stem_layout(self) -> dict[str, Slot]:
        # A third of the usual fan-in keeps the features' variance. Flags begin at 0, so that a rare one adds no noise.
        n, waves, fan_in = self.channels, self.numeric * self.frequencies, self.features / 3
        optional = {
            "flags.weight": Slot((self.flags, n)),
            "waves.frequency": Slot((waves,)),
            "waves.phase": Slot((waves,), math.pi**-2),
            "waves.weight": Slot((waves, n), waves),
            "ramps.weight": Slot((self.numeric * self.bins, n)),
        }
        always = {"stem.weight": Slot((self.numeric, n), fan_in), "stem.bias": Slot((n,), 3)}
        return always | {name: slot for name, slot in optional.items() if slot.shape[0]}

    @cached_property
    def sizes(self) -> list[int]:
        return [math.prod(slot.shape) for slot in self.layout.values()]

    @property
    def parameter_count(self) -> int:
        return sum(self.sizes)

    def unpack(self, flat: Tensor) -> Weights:
        """(members, parameters) -> views of shape (members, ...), by name."""
        pieces = zip(self.layout.items(), flat.split(self.sizes, 1), strict=True)
        return {name: piece.view(len(flat), *slot.shape) for (name, slot), piece in pieces}

    def flatten(self, weights: Weights) -> Tensor:
        return torch.cat([weights[name].flatten(1) for name in self.layout], 1)


def initial_weights(
    architecture: Architecture, hyper: Hyperparameters, mean_degrees: Tensor, generator: torch.Generator
) -> Tensor:
    """One member's weights, (1, parameters)."""
    flat = torch.empty(1, architecture.parameter_count, dtype=torch.float32)
    weights = architecture.unpack(flat)
    for name, slot in architecture.layout.items():
        if slot.fan_in:
            weights[name].uniform_(-(slot.fan_in**-0.5), slot.fan_in**-0.5, generator=generator)
        else:
            weights[name].fill_(slot.constant)
    if architecture.frequencies:
        weights["waves.frequency"].normal_(std=2 * math.pi * hyper.frequency_scale, generator=generator)
    if hyper.init == "mean":
        weights["squeeze.weight"].zero_()
        weights["squeeze.bias"].copy_(mean_degrees.clamp(min=1e-12).log())
        weights["block.conv.bias"].fill_(1.0)
    return flat


def _linear(name: str, inputs: int, outputs: int, *stack: int) -> dict[str, Slot]:
    return {f"{name}.weight": Slot((*stack, inputs, outputs), inputs), f"{name}.bias": Slot((*stack, outputs), inputs)}

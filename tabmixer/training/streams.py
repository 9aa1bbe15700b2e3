"""Random streams: each member has its own, so it trains the same in any pack, and scoring uses none of training's."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import torch
from torch import Tensor

from tabmixer.model.augmentation import antithetic_bank
from tabmixer.model.backend import CPU
from tabmixer.model.weights import Architecture


class Stream(IntEnum):
    WEIGHTS = 1
    ORDER = 2
    NOISE = 3
    BANK = 4


def derived_seed(*path: int) -> int:
    # The length tells (1,) from (1, 0), which SeedSequence would pad to the same state.
    return int(np.random.SeedSequence([len(path), *path]).generate_state(1)[0])


def generator(seed: int, stream: Stream, device: torch.device = CPU) -> torch.Generator:
    return torch.Generator(device).manual_seed(derived_seed(seed, stream))


def noise_banks(architecture: Architecture, seeds: Sequence[int]) -> Tensor:
    """(members, 1, copies, numeric)"""
    shape = architecture.aug_width, architecture.numeric
    return torch.stack([antithetic_bank(*shape, generator(seed, Stream.BANK)) for seed in seeds])[:, None]

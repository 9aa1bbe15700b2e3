"""Where the kernels find each weight in a member's flat row, and each intermediate value in their workspace.

They take LANES rows through the whole network at a time. A value is held as a tile, (features, LANES), with a row
in each lane: any number of features fits without padding, and a row's result does not depend on its company.
"""

import math
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabmixer.model.cpu.vectors import LANES
from tabmixer.model.weights import Architecture

_LAYERS = (
    "learner.0 learner.1 learner.2 stem flags waves ramps attention block.norm block.up block.down block.conv squeeze"
)
_WEIGHTS = [
    *(f"{layer}.{part}" for layer in _LAYERS.split() for part in ("weight", "bias")),
    *("waves.frequency", "waves.phase"),
]
# A layer's weight has this place, and its bias the next.
LEARNER_0, LEARNER_1, LEARNER_2, STEM, FLAGS, WAVES, RAMPS, ATTENTION, NORM, UP, DOWN, CONV, SQUEEZE, ANGLE = range(
    0, 28, 2
)
# The tiles, which `places` describes. D stands for the loss's gradient.
(
    X, NOISE, FIRST, SECOND, LEARNED, GRID, COSINES, STEPS, FLAGGED, LIFTED, OPEN, STREAM, NORMALISED, Z, GELU, SLOPE,
    GATE, MLP, POOLED, LOGITS, TRUTH, SHARES, DSTREAM, DCONV, DLIFTED, DGRID, DSIGMA, DHIDDEN, DWIDE, SPARE, TURNED,
    PAIRS, END,
) = range(28, 61)  # fmt: skip

_MOST_KEPT_HIDDEN_VALUES = 2**20
"""Beyond this, computing the hidden layers again in the backward pass is faster than fetching them."""


@lru_cache(64)
def places(shape: Architecture, training: bool) -> NDArray[np.int64]:
    """A row for each weight and tile: its start, its rows and columns, and how many of it are used in turn."""
    table = np.zeros((END + 1, 4), np.int64)
    table[:, 3] = 1
    for (name, slot), start in zip(shape.layout.items(), accumulate(shape.sizes, initial=0), strict=False):
        count, matrix = (shape.depth, slot.shape[1:]) if name.startswith("block.") else (1, slot.shape)
        table[_WEIGHTS.index(name)] = start, math.prod(matrix[:-1]), matrix[-1], count
    start = 0
    for tile, (count, rows) in _tiles(shape, training).items():
        table[tile] = start, rows, LANES, count
        start += count * rows * LANES
    table[END, 0] = start
    return table


def workspace(table: NDArray[np.int64]) -> NDArray[Any]:
    """It starts on a cache line."""
    flat = np.empty(table[END, 0] + 16, np.float32)
    return flat[-flat.ctypes.data % 64 // 4 :]


def _tiles(shape: Architecture, training: bool) -> dict[int, tuple[int, int]]:
    """How many of each, and their rows. Only training keeps them for every block and copy."""
    n, numeric, width, copies = shape.channels, shape.numeric, shape.width, shape.aug_width
    by_copy, by_block = (copies, shape.depth * copies) if training else (1, 1)
    hidden = by_block if 2 * by_block * width * LANES <= _MOST_KEPT_HIDDEN_VALUES else 1
    return {
        X: (1, shape.features),
        NOISE: (copies, numeric),
        **dict.fromkeys([FIRST, SECOND], (1, width * shape.has_learner)),
        **dict.fromkeys([LEARNED, DGRID, DSIGMA], (1, numeric * shape.has_learner)),
        GRID: (by_copy, numeric),
        COSINES: (by_copy, numeric * shape.frequencies),
        STEPS: (by_copy, numeric * shape.bins),
        **dict.fromkeys([LIFTED, OPEN, DSTREAM, DCONV], (by_copy, n)),
        STREAM: (max(by_block, copies) + copies, n),
        **dict.fromkeys([GELU, SLOPE], (hidden, width)),
        **dict.fromkeys([GATE, MLP], (by_block, n)),
        **dict.fromkeys([FLAGGED, NORMALISED, Z, POOLED, DLIFTED, SPARE], (1, n)),
        **dict.fromkeys([LOGITS, TRUTH], (1, shape.labels)),
        SHARES: (1, 1),
        DHIDDEN: (1, width),
        DWIDE: (1, max(width, numeric * shape.frequencies, numeric * shape.bins)),
        # Last, since transposing a tile reads a few rows beyond it.
        TURNED: (1, LANES),
        PAIRS: (1, 2 * LANES),
    }

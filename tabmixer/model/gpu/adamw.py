"""AdamW and the weight average as one kernel. `training.optimiser` launches it, and has the reference."""

import triton
import triton.language as tl

from tabmixer.model.gpu.compiling import for_any_shape

PLACES = 1024
"""Weights to a program."""


@triton.jit
def _towards(start, end, share):
    return start + share * (end - start)


@for_any_shape
def update(
    WEIGHTS, AVERAGE, GRADIENT, MOMENTUM, VARIANCE, FILLED, RESTING, count,
    learning_rate, kept, momentum_rate, variance_rate, average_rate, epsilon, PLACES: tl.constexpr,
):  # fmt: skip
    """A rate is 1 − decay. FILLED, (members, programs, 3), is 1 − decay^steps for each of the three averages.

    Each program has a copy of its own, so that none needs another to have counted the step.
    """
    member = tl.program_id(1).to(tl.int64)
    if tl.load(RESTING + member) == 0:
        FILLED += (member * tl.num_programs(0) + tl.program_id(0)) * 3
        momentum_filled = _towards(tl.load(FILLED), 1.0, momentum_rate)
        variance_filled = _towards(tl.load(FILLED + 1), 1.0, variance_rate)
        average_filled = _towards(tl.load(FILLED + 2), 1.0, average_rate)

        place = tl.program_id(0) * PLACES + tl.arange(0, PLACES)
        at, live = member * count + place, place < count
        gradient = tl.load(GRADIENT + at, live, 0.0)
        momentum = _towards(tl.load(MOMENTUM + at, live, 0.0), gradient, momentum_rate)
        variance = _towards(tl.load(VARIANCE + at, live, 0.0), gradient * gradient, variance_rate)
        direction = momentum / momentum_filled / (tl.sqrt(variance / variance_filled) + epsilon)
        weight = kept * tl.load(WEIGHTS + at, live, 0.0) - learning_rate * direction
        average = _towards(tl.load(AVERAGE + at, live, 0.0), weight, average_rate / average_filled)
        tl.store(MOMENTUM + at, momentum, live)
        tl.store(VARIANCE + at, variance, live)
        tl.store(WEIGHTS + at, weight, live)
        tl.store(AVERAGE + at, average, live)

        # Every warp must have read these before one writes them.
        tl.debug_barrier()
        tl.store(FILLED, momentum_filled)
        tl.store(FILLED + 1, variance_filled)
        tl.store(FILLED + 2, average_filled)

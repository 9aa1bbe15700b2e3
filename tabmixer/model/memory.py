"""Cutting a batch into passes that fit a CPU's cache or a GPU's memory. The result does not depend on the cut."""

from functools import cache
from itertools import pairwise

import torch

from tabmixer import machine
from tabmixer.model.backend import Backend, Kernels
from tabmixer.model.weights import Architecture

Pass = tuple[slice, slice]
"""Members and rows."""

_FLOAT = 4
_WEIGHT_COPIES = 9
"""Weights, average, two moments, gradient, and the casts and partial gradients of a pass."""
_BATCH_COPIES = 5
"""Beside its noise: the uniform draws, the rows, their partners and donors, and the result."""
_USABLE_SHARE = 0.6
"""Leaves room for data, the allocator's fragments and validation beside a captured graph."""
_CACHED_VALUES_PER_THREAD = 2**20
_PRODUCTS_WORTH_A_THREAD = 2**23
_NUMBA_ROWS = 64
"""The most that a tile of Numba's kernels holds."""
_MOST_GRID_VALUES = 2**29
"""The kernels index a member's padded grid with 32 bits."""


def training_bytes(architecture: Architecture, members: int, batch_rows: int) -> int:
    """What training holds however small its passes are."""
    batch = batch_rows * (architecture.aug_width + _BATCH_COPIES) * architecture.features
    return members * _FLOAT * (_WEIGHT_COPIES * architecture.parameter_count + batch)


def row_bytes(architecture: Architecture, kernels: Kernels) -> int:
    """An upper estimate of the activations that one row of one member keeps for the backward pass."""
    n, width = architecture.channels, architecture.width
    kept_by_block, transient = {
        "Triton": (4 * n + 16, 12 * n + 32),
        "Numba": (3 * n + 2 * width, 12 * n + 2 * (architecture.features + architecture.labels)),
        None: (6 * n + 2 * width, 24 * n + 2 * width),
    }[kernels]
    per_copy = architecture.depth * kept_by_block + transient + 3 * architecture.stem_inputs
    return _FLOAT * (architecture.aug_width * per_copy + 6 * width + architecture.features)


def estimate_training_bytes(architecture: Architecture, backend: Backend, member_count: int, row_count: int) -> int:
    """The peak memory of training with the whole batch of `row_count` rows in one pass."""
    activation_bytes = row_bytes(architecture, backend.serving(architecture.channels).kernels)
    return training_bytes(architecture, member_count, row_count) + member_count * row_count * activation_bytes


def plan_passes(architecture: Architecture, backend: Backend, members: int, rows: int, held: int = 0) -> list[Pass]:
    """Passes that cover every member and row once, beside `held` bytes. Raises MemoryError if one row is too much."""
    budget, per_row = get_budget_bytes(backend), row_bytes(architecture, backend.kernels)
    least = per_row * (_NUMBA_ROWS if backend.kernels == "Numba" else 1)
    if held + least > budget:
        raise MemoryError(f"needs about {(held + least) / 2**30:.1f} GiB, and {budget / 2**30:.1f} GiB can be used")
    if backend.kernels == "Numba":
        return _one_per_thread(architecture, min(backend.threads, (budget - held) // least), members, rows)
    grid_values = architecture.aug_width * architecture.channels
    most_rows = (budget - held) // per_row
    most_rows = min(most_rows, _MOST_GRID_VALUES // max(grid_values, 16 * architecture.aug_width))
    if backend.device.type == "cpu":
        most_rows = min(most_rows, _cached_rows(architecture))
    most_rows = max(1, most_rows)
    # Members first: each pass over part of a member's rows pays for that member's whole gradient.
    most_members = min(max(1, most_rows // rows), backend.members_per_pass or members)
    member_parts, row_parts = _even_parts(members, most_members), _even_parts(rows, most_rows)
    return [(some_members, some_rows) for some_members in member_parts for some_rows in row_parts]


def _one_per_thread(architecture: Architecture, threads: int, members: int, rows: int) -> list[Pass]:
    """Numba's kernels take a few rows of one member at a time, however large the pass."""
    products = members * rows * architecture.aug_width * architecture.parameter_count
    threads = max(1, min(threads, products // _PRODUCTS_WORTH_A_THREAD))
    tiles = -(-rows // _NUMBA_ROWS)
    row_parts = [
        slice(part.start * _NUMBA_ROWS, min(rows, part.stop * _NUMBA_ROWS))
        for part in _even_parts(tiles, -(-tiles // max(1, threads // members)))
    ]
    return [(some, part) for some in _even_parts(members, -(-members // threads)) for part in row_parts]


def _cached_rows(architecture: Architecture) -> int:
    values = max(4 * architecture.channels + architecture.stem_inputs, architecture.width)
    return _CACHED_VALUES_PER_THREAD * torch.get_num_threads() // (architecture.aug_width * values)


def get_budget_bytes(backend: Backend) -> int:
    return int(_total_bytes(backend.device) * backend.share * _USABLE_SHARE)


@cache
def _total_bytes(device: torch.device) -> int:
    """Total, not free: the plan, and so the rounding, must not depend on what else is running."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return machine.memory()


def _even_parts(count: int, largest: int) -> list[slice]:
    parts = -(-count // largest)
    return [slice(start, stop) for start, stop in pairwise(count * part // parts for part in range(parts + 1))]

"""The LMResidual blocks on the Triton kernels: tile sizes, launches and autograd."""

from typing import Any

import torch
from torch import Tensor
from triton import cdiv

from tabmixer.model.gpu import gates, kernels, padding
from tabmixer.model.weights import Weights

_UNITS = 64
"""The hidden layer is padded to a multiple of this."""
_PLACES_TO_PAD, _PLACES_TO_COLLECT = 512, 64
_GATES, _GATES_BACKWARD = {"PLACES": 512, "num_warps": 4}, {"PLACES": 256, "num_warps": 4}
_WEIGHT_PROGRAMS = 396
"""Three for each multiprocessor of an H100. Fixed, so that the order of summation is the same on every GPU."""


def _tiles(tokens: int, units: int, warps: int, stages: int) -> dict[str, int]:
    return {"TOKENS": tokens, "UNITS": units, "num_warps": warps, "num_stages": stages}


_TILES = {
    16: (_tiles(64, 64, 4, 3), _tiles(64, 64, 4, 3), _tiles(64, 64, 4, 3)),
    32: (_tiles(64, 64, 4, 3), _tiles(64, 64, 4, 3), _tiles(64, 64, 4, 3)),
    64: (_tiles(64, 64, 4, 3), _tiles(64, 32, 4, 3), _tiles(32, 64, 4, 3)),
    128: (_tiles(32, 64, 8, 2), _tiles(32, 64, 8, 2), _tiles(32, 64, 8, 2)),
}
"""By padded columns, for `forward`, `backward_tokens` and `backward_weights`. A test holds them free of spills."""


def lm_residuals(weights: Weights, x: Tensor, dtype: torch.dtype) -> Tensor:
    """The same function as `block.lm_residuals`."""
    stored = torch.cat([weights[f"block.{name}"].flatten(1) for name in padding.STORED], 1)
    with torch.cuda.device_of(x):
        return _FusedBlocks.apply(
            x.contiguous(), stored, *weights["block.up.bias"].shape[1:], dtype, torch.is_grad_enabled()
        )


class _FusedBlocks(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, stored: Tensor, depth: int, width: int, dtype: torch.dtype, will_train: bool
    ) -> Tensor:
        members, rows, copies, n = x.shape
        tokens, columns, hidden = rows * copies, max(16, 1 << (n - 1).bit_length()), cdiv(width, _UNITS) * _UNITS
        size, tiles = 4 * columns + hidden * (1 + 2 * columns), _TILES[columns][0]
        padded, rounded = x.new_empty(members, depth, size), x.new_empty(members, depth, size, dtype=dtype)
        padding.pad[cdiv(size, _PLACES_TO_PAD), depth, members](
            stored, padded, rounded, stored.shape[1], size, n, width, hidden, columns, _PLACES_TO_PAD
        )
        kept = []
        for block in range(depth):
            y, gate, mlp = (torch.empty_like(x) for _ in range(3))
            z = rounded.new_empty(members, tokens, columns)
            gates.open_gates[cdiv(tokens * n, _GATES["PLACES"]), members](
                x, gate, padded[:, block], depth * size, tokens, copies, n, columns, **_GATES
            )
            kernels.forward[cdiv(tokens, tiles["TOKENS"]), members](
                x, y, gate, mlp, z, padded[:, block], rounded[:, block], depth * size, tokens, hidden,
                n, columns, **tiles,
            )  # fmt: skip
            if will_train:
                kept += [x, gate, mlp, z]
            x = y
        ctx.save_for_backward(padded, rounded, *kept)
        ctx.sizes = stored.shape[1], width, hidden, columns
        return x

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        (padded, rounded, *kept), (count, width, hidden, columns) = ctx.saved_tensors, ctx.sizes
        dy, (_, by_token, by_unit) = grads[0].contiguous(), _TILES[columns]
        (members, rows, copies, n), (_, depth, size) = dy.shape, padded.shape
        tokens, unit_tiles = rows * copies, hidden // by_unit["UNITS"]
        tiles, tiles_to_share = cdiv(tokens, by_token["TOKENS"]), cdiv(tokens, by_unit["TOKENS"])
        parts = min(tiles_to_share, max(1, _WEIGHT_PROGRAMS // (members * unit_tiles)))
        dstored, dm = dy.new_empty(members, count), rounded.new_empty(members, tokens, columns)
        all_dvectors = dy.new_empty(depth, members, tiles, 4 * columns)
        all_dmlp = dy.new_empty(depth, members, parts, size - 4 * columns)
        for block in reversed(range(depth)):
            (x, gate, mlp, z), dx = kept[4 * block : 4 * block + 4], torch.empty_like(dy)
            weights = padded[:, block], rounded[:, block], depth * size
            dvectors, dmlp = all_dvectors[block], all_dmlp[block]
            gates.backward_gates[tiles, members](
                x, dy, mlp, dx, dvectors, padded[:, block], depth * size, tokens, copies, n, columns,
                by_token["TOKENS"], **_GATES_BACKWARD,
            )  # fmt: skip
            kernels.backward_tokens[tiles, members](
                x, dy, gate, z, dx, dm, dvectors, *weights, tokens, hidden, n, columns, **by_token
            )
            kernels.backward_weights[unit_tiles, parts, members](
                z, dm, dmlp, *weights, tokens, cdiv(tiles_to_share, parts), hidden, columns, **by_unit
            )
            dy = dx
        padding.collect[size // _PLACES_TO_COLLECT, depth, members](
            dstored, all_dvectors, all_dmlp, count, tiles, parts, n, width, hidden,
            columns, ROWS=16, PLACES=_PLACES_TO_COLLECT,
        )  # fmt: skip
        return dy, dstored, None, None, None, None

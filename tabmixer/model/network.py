"""TabMixer from scaled features to a label distribution."""

from torch import Tensor

from tabmixer.model import block, stem
from tabmixer.model.augmentation import attention, augment
from tabmixer.model.backend import Backend
from tabmixer.model.layers import linear
from tabmixer.model.scaler import Scaler
from tabmixer.model.weights import Architecture, Weights


def scale_rows(scaler: Scaler, rows: Tensor, backend: Backend) -> Tensor:
    """(rows, features) in float64 -> (members, rows, features) in fp32."""
    if backend.kernels != "Numba":
        return scaler(rows[None])
    from tabmixer.model.cpu.scaling import scaled  # Late: no other backend uses Numba.

    return scaled(scaler, rows)


def squeeze(weights: Weights, grid: Tensor) -> Tensor:
    """Linear(mean over copies). Never in bf16: on some sets, trials differ by 0.00002 in KL."""
    return linear(weights, "squeeze", grid.mean(2) if grid.shape[2] > 1 else grid.squeeze(2), grid.dtype)


def logits(
    architecture: Architecture, flat: Tensor, bins: Tensor, x: Tensor, noise: Tensor, backend: Backend
) -> Tensor:
    """All but the softmax, (members, rows, labels).

    flat: (members, parameters). x: (members, rows, features). noise: (members, rows or 1, copies, numeric).
    Numba's kernel is outside autograd; `training.steps.cpu_step` has its gradient.
    """
    # Kernels are imported late: Triton may be absent, and a GPU's worker has no use for Numba.
    if backend.kernels == "Numba":
        from tabmixer.model.cpu import network

        return network.logits(architecture, flat, bins, x, noise)
    lift, lm_residuals = stem.stem, block.lm_residuals
    if backend.kernels == "Triton":
        from tabmixer.model.gpu import blocks as fused_blocks
        from tabmixer.model.gpu import stem as fused_stem

        lift, lm_residuals = fused_stem.stem, fused_blocks.lm_residuals
    weights, dtype = architecture.unpack(flat), backend.matmul_dtype
    grid, flags = augment(architecture, weights, x, noise, dtype), x[..., architecture.numeric :]
    grid = lift(architecture, weights, bins, grid, flags, dtype)
    too_small_to_pay_for_casts = backend.kernels == "Triton" and architecture.aug_width == 1
    grid = attention(weights, grid, grid.dtype if too_small_to_pay_for_casts else dtype)
    return squeeze(weights, lm_residuals(weights, grid, dtype))

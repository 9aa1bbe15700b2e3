"""The CPU kernels run only while they agree with the torch reference, so that an edit to the reference takes effect."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from types import CodeType

import torch
from torch import Tensor

from tabmixer.model import augmentation, block, layers, loss, network, scaler, stem
from tabmixer.model.backend import FAILED_CHECK, KERNEL_FAULTS, Backend
from tabmixer.model.scaler import Scaler
from tabmixer.model.torch_state import isolate_torch_state
from tabmixer.model.weights import Architecture, Weights

Check = Callable[[], str]
"""Returns a description of the fault, or an empty string."""

NUMBA = Backend(kernels="Numba")
CPU_TOLERANCE = 1e-4
"""The kernels are checked in fp32, where rounding causes a relative error of about 3e-6."""
_REFERENCE_MODULES = augmentation, block, layers, loss, network, scaler, stem
_ROW_COUNT = 8
_WITH_STEM = Architecture(4, 5, 2, 8, 3, 0.5, 0.5, flags=1, stem_channels=6, frequencies=2, bins=2)
_WITHOUT_STEM = replace(_WITH_STEM, aug_width=1, aug_floor=1.0, stem_channels=0, frequencies=0, bins=0)


def verify_cpu_kernels(backend: Backend, *training_checks: Check) -> None:
    """After a failed check, `Backend.serving` replaces Numba with torch.

    Each check runs once per process, and again when a function of the reference has been replaced or reloaded.
    """
    if backend.kernels != "Numba":
        return
    completed_checks = _get_completed_checks(_get_reference_code())
    for check in _check_prediction, *training_checks:
        if check in completed_checks or "Numba" in KERNEL_FAULTS:
            continue
        # oneDNN may round to bf16 after `torch.set_float32_matmul_precision`, and it is slow to start.
        with isolate_torch_state(), torch.backends.mkldnn.flags(False, None, None, None):
            fault = check()
        completed_checks.add(check)
        if fault:
            KERNEL_FAULTS["Numba"] = f"{NUMBA} {FAILED_CHECK}: {fault}"
            warnings.warn(f"Training and predicting with {backend.serving(1)}", RuntimeWarning, stacklevel=2)


def compute_relative_errors(found: Weights, expected: Weights) -> dict[str, float]:
    # The floor is for gradients that are 0 but for rounding.
    return {
        name: _compute_rms(found[name] - exact) / max(_compute_rms(exact), 1e-5) for name, exact in expected.items()
    }


def describe_mismatch(errors: dict[str, float], tolerance: float) -> str:
    """The first error that is above `tolerance` or NaN, or an empty string."""
    mismatches = (
        f"{name} is {error:.{0 if error >= 0.1 else 2}%} off plain torch's"
        for name, error in errors.items()
        if not error <= tolerance
    )
    return next(mismatches, "")


def describe_error(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"


def _compute_rms(values: Tensor) -> float:
    return float(values.square().mean().sqrt())


def _get_reference_code() -> tuple[CodeType | type, ...]:
    values = (value for module in _REFERENCE_MODULES for value in vars(module).values() if callable(value))
    return tuple(getattr(value, "__code__", type(value)) for value in values)


@lru_cache(1)
def _get_completed_checks(reference_code: tuple[CodeType | type, ...]) -> set[Check]:
    """A cache miss means that the reference has changed, which voids every earlier result."""
    KERNEL_FAULTS.pop("Numba", None)
    return set()


def _check_prediction() -> str:
    expected = _compute_outputs(Backend())
    try:
        found = _compute_outputs(NUMBA)
    except Exception as error:
        return describe_error(error)
    return describe_mismatch(compute_relative_errors(found, expected), CPU_TOLERANCE)


def _compute_outputs(backend: Backend) -> Weights:
    """The scaler's and the network's outputs for fixed random inputs. No global random state is touched."""
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator, dtype=torch.float32)

    shift = draw(1, 1, 2).double()
    knots, levels = draw(2, 1, 1, 5).sort().values
    example = Scaler(
        torch.tensor([[1, 0]]), shift - 4, shift + 4, shift, shift.exp(), torch.tensor([[[False, True]]]), knots, levels
    )
    outputs = {"the scaler's output": network.scale_rows(example, 3 * draw(4 * _ROW_COUNT, 2).double(), backend)}
    for name, shape in {"the network's output": _WITH_STEM, "the output without a stem": _WITHOUT_STEM}.items():
        weights = 0.5 * draw(1, shape.parameter_count)
        # A closed gate would hide the rest of its block.
        shape.unpack(weights)["block.conv.bias"].fill_(0.5)
        bins = 0.1 * draw(1, 2, shape.bins * shape.numeric)
        x = 2 * draw(1, _ROW_COUNT, shape.features)
        noise = draw(1, 1, shape.aug_width, shape.numeric)
        outputs[name] = network.logits(shape, weights, bins, x, noise, backend)
    return outputs

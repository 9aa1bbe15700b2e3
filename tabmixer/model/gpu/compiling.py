"""Kernels that every configuration shares."""

from collections.abc import Callable
from inspect import signature
from typing import Any

import triton
import triton.language as tl


def for_any_shape(function: Callable[..., None]) -> Any:
    """`triton.jit`, which would otherwise compile again for a size of 1, a multiple of 16 or another alignment."""
    at_run_time = [name for name, one in signature(function).parameters.items() if one.annotation is not tl.constexpr]
    return triton.jit(function, do_not_specialize=at_run_time)

"""The decorators of compiled code. A kernel is compiled at its first call, and kept on disk for later processes."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable


class _OnlyLinked(JITCodeLibrary):
    """Numba would optimise and assemble a helper again with each of its callers, which takes most of the time."""

    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _HelperCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _OnlyLinked(target.codegen(), "helper"), *others)


# Nothing allocates, so no array needs its references counted.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
helper = register_jitable(**_OPTIONS, pipeline_class=_HelperCompiler)
inlined = register_jitable(**_OPTIONS, pipeline_class=_HelperCompiler, forceinline=True)
"""Numba compiles a helper once for each kind of caller, so these call little else."""


def kernel(function: Callable[..., None]) -> Any:
    # Numba files its cache by name, and would notice a change only in the kernel's own file.
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    function.__qualname__ += f"_{sha256(sources).hexdigest()[:8]}"
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):  # No folder can be written to.
        compiled.enable_caching()
    return compiled

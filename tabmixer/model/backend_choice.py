"""The user's choice of backend, which applies to all training and prediction within `use_backend`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from tabmixer.config import checked

BackendName = Literal["auto", "torch"]
"""`auto` uses the fused kernels where they run. `torch` uses the reference implementation on every device."""

_backend_name: ContextVar[BackendName] = ContextVar("backend_name", default="auto")


@contextmanager
def use_backend(name: str) -> Iterator[None]:
    """Applies to the calling thread only."""
    token = _backend_name.set(checked("backend", name, BackendName))
    try:
        yield
    finally:
        _backend_name.reset(token)


def get_backend_name() -> BackendName:
    return _backend_name.get()

"""Running passes side by side on a CPU, one to a thread."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import TypeVar

import torch

from tabmixer.model.backend import Backend, usable_threads

Item = TypeVar("Item")
Result = TypeVar("Result")

# OpenMP's threads do not survive a fork, and a child that used them would wait for ever.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def sharing_cores(backend: Backend, items: int) -> AbstractContextManager[None]:
    """Goes around `side_by_side` and the work near it. Torch's idle threads spin, on the cores that ours need."""
    threads = 1 if min(backend.threads, items) > 1 else usable_threads()
    return nullcontext() if threads == torch.get_num_threads() else torch_threads(threads)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], backend: Backend) -> Iterator[Result]:
    """The results in the order of `items`, whichever thread ends first."""
    if min(backend.threads, len(items)) <= 1:
        return map(work, items)
    return _pool(backend.threads, os.getpid()).map(work, items)


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """By process, because a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "tabmixer", initializer=torch.set_num_threads, initargs=(1,))

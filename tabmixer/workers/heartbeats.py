"""Heartbeats for work that is one blocking call, and so cannot yield its own."""

from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from threading import Thread
from time import monotonic, process_time
from typing import TypeVar

from tabmixer.workers.jobs import Reports

Result = TypeVar("Result")
Probe = Callable[[], bool]
"""Returns whether the work has advanced since the last call that returned True."""

_POLL_INTERVAL_SECONDS = 0.2
_MIN_CPU_UTILIZATION = 0.05
"""Of one core. Ray's own threads use less in a worker that is blocked."""


def run_with_heartbeats(
    work: Callable[[], Result], probe: Probe, is_heartbeat_due: Callable[[], bool]
) -> Reports[Result | None]:
    """Runs `work` on a thread. Yields None for each heartbeat that `probe` allows, and then the result."""
    future: Future[Result] = Future()

    def run_work() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    # A daemon, so that work which hangs cannot keep the process alive.
    Thread(target=copy_context().run, args=(run_work,), daemon=True).start()
    while not wait([future], _POLL_INTERVAL_SECONDS).done:
        if is_heartbeat_due() and probe():
            yield None
    yield future.result()


def create_counter_probe(get_count: Callable[[], int]) -> Probe:
    previous_count = get_count()

    def has_increased() -> bool:
        nonlocal previous_count
        start_count = previous_count
        previous_count = get_count()
        return previous_count > start_count

    return has_increased


def create_cpu_probe() -> Probe:
    """It notices a process that is blocked, but not one in an infinite loop."""
    start_cpu_time = process_time()
    start_time = monotonic()

    def is_computing() -> bool:
        nonlocal start_cpu_time, start_time
        # Averaged since the last heartbeat, so that a short burst of a background thread does not count.
        if process_time() - start_cpu_time <= _MIN_CPU_UTILIZATION * (monotonic() - start_time):
            return False
        start_cpu_time = process_time()
        start_time = monotonic()
        return True

    return is_computing

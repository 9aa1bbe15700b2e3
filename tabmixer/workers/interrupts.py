"""Ctrl-C, SIGTERM and a closed terminal all end a search the same way: with KeyboardInterrupt."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]
"""Windows has no SIGHUP."""
_interrupted, _deferring = threading.Event(), threading.Event()


@contextmanager
def handle_interrupts() -> Iterator[None]:
    _interrupted.clear()
    # Under nohup, a hangup is meant to be ignored.
    numbers = [n for n in _SIGNALS if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, _handle_signal) for number in numbers}
    try:
        yield
    except (Exception, SystemExit):
        # A library may have turned the interrupt into an error of its own.
        raise_if_interrupted()
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


@contextmanager
def restore_sigterm_handler() -> Iterator[None]:
    """For ray.init, which installs a handler that exits."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    except SystemExit:
        _interrupted.set()
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGTERM, handler)


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Holds an interrupt back until the end. One raised inside a transaction can leave the study locked."""
    _deferring.set()
    try:
        yield
    finally:
        _deferring.clear()
    raise_if_interrupted()


def raise_if_interrupted() -> None:
    """An exception raised inside a finalizer or a library's callback can be swallowed, so loops also ask."""
    if _interrupted.is_set():
        raise KeyboardInterrupt


def _handle_signal(number: int, frame: FrameType | None) -> None:
    # Only once: make, timeout and shells pass a signal on, and the second would cut the clean-up short.
    if not _interrupted.is_set():
        _interrupted.set()
        if not _deferring.is_set():
            raise KeyboardInterrupt

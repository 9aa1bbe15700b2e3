"""A running search on the console: a live line on a terminal, plain lines elsewhere."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

from tabmixer.cli.output import forgiving
from tabmixer.workers.progress import ProgressReporter, Status

_PLAIN_STATUS_SECONDS = 30


@contextmanager
def progress_display() -> Iterator[ProgressReporter]:
    # A descriptor of its own, since the search sends standard output to its log.
    stream = forgiving(os.dup(sys.stdout.fileno()), closes=True)
    console = Console(file=stream, markup=False, highlight=False, emoji=False, soft_wrap=True)
    try:
        if stream.isatty() and not console.is_dumb_terminal:
            columns = SpinnerColumn(), BarColumn(bar_width=16), TextColumn("{task.description}", markup=False)
            with Progress(
                *columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False
            ) as bar:
                yield _Live(bar)
        else:
            yield _Plain(console)
    finally:
        stream.close()


class _Plain:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._shown: tuple[str, float] = "", 0.0

    def log_info(self, text: str) -> None:
        self._console.print(text)

    log_debug = log_info

    def update_status(self, status: Status) -> None:
        activity, when = self._shown
        if status.activity != activity or monotonic() - when > _PLAIN_STATUS_SECONDS:
            self._shown = status.activity, monotonic()
            self.log_info(_status_line(status))


class _Live:
    def __init__(self, bar: Progress) -> None:
        self._bar, self._task = bar, bar.add_task("starting", total=None)

    def log_info(self, text: str) -> None:
        self._bar.console.print(text)

    def log_debug(self, text: str) -> None:
        """The live line says enough."""

    def update_status(self, status: Status) -> None:
        self._bar.update(
            self._task, completed=status.done_count, total=status.total_count, description=_status_line(status)
        )


def _status_line(status: Status) -> str:
    parts = [
        f"{status.done_count}/{status.total_count} {status.activity}",
        status.best_kl is not None and f"best KL {status.best_kl:.5g}",
        status.remaining_seconds is not None and f"{timedelta(seconds=round(status.remaining_seconds))} left",
        status.running_count and f"{status.running_count} running",
        status.waiting_count and f"{status.waiting_count} waiting for a worker",
        status.background_activity or None,
    ]
    return ", ".join(part for part in parts if isinstance(part, str))

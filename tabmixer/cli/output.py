"""A command's exit code, and its output, which never ends it by being closed, cut off or not in UTF-8."""

import atexit
import errno
import gc
import io
import os
import sqlite3
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

from tabmixer.errors import InputError, RunError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class _Forgiving(io.FileIO):
    def write(self, content: Any) -> int:
        with suppress(OSError):
            return super().write(content) or len(content)
        return len(content)


def forgiving(descriptor: int, closes: bool = False) -> TextIO:
    file = io.BufferedWriter(_Forgiving(descriptor, "w", closefd=closes))
    return io.TextIOWrapper(file, getattr(sys.stdout, "encoding", None), "replace", line_buffering=True)


def prepare_process() -> None:
    # Python would spend seconds on collecting torch's and Ray's objects as it ends.
    atexit.register(gc.freeze)
    # The next file to be opened would get a closed stream's number, and with it all that is printed.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    # A Windows console takes Unicode only through Python's own streams.
    if not (os.name == "nt" and os.isatty(1)):
        sys.stdout, sys.stderr = forgiving(1), forgiving(2)


def exit_code(work: Callable[[], None], resumes: bool) -> int:
    try:
        work()
    except InputError as error:
        return _fail(f"error: {error}", BAD_INPUT)
    except (RunError, OSError, MemoryError) as error:
        return _fail(f"error: {error}", FAILED)
    except KeyboardInterrupt:
        advice = " Finished work is kept: run the same command again to resume." if resumes else ""
        return _fail(f"Interrupted.{advice}", INTERRUPTED)
    except Exception as error:
        if not (message := _describe_disk_error(error)):
            raise
        return _fail(f"error: {message}", FAILED)
    return 0


def _describe_disk_error(error: BaseException | None) -> str:
    """Empty unless `error` or one of its causes is a failed write. Ray and Optuna wrap those in their own types."""
    if error is None:
        return ""
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return str(error)
    # The low byte is the primary result code. SQLite reports a full disk as either.
    if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return f"cannot write study.db: {error}. Check that its disk has free space."
    return _describe_disk_error(error.__cause__ or error.__context__)


def _fail(message: str, code: int) -> int:
    print(message, file=sys.stderr)
    return code

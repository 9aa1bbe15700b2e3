"""A temporary directory that is removed, with every Ray process that uses it, even if the driver is killed.

Ray ends most of its processes itself, but after a SIGKILL its agents spend a minute calling the dead head.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tabmixer.children import child_path, python_command

_MAX_TEMP_PATH_LENGTH = 20
"""Ray's sockets lie some 80 characters further down, and a socket's whole path is limited to 103."""
_MAX_KILL_ROUNDS = 30


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    temp = tempfile.gettempdir()
    directory = tempfile.mkdtemp(prefix="tabmixer-", dir=temp if len(temp) <= _MAX_TEMP_PATH_LENGTH else "/tmp")
    # The clean-up process acts when its input closes: on leaving this block, or when this process dies.
    command, environment = [*python_command(__name__), directory], os.environ | child_path()
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, start_new_session=True):
        yield Path(directory)


def _remove_directory(directory: Path) -> None:
    # Again until none is found, since a process may start another just before it is killed.
    for _ in range(_MAX_KILL_ROUNDS):
        processes = [process for process in psutil.process_iter() if _is_ray_process_in(directory, process)]
        if not processes:
            break
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.1)
    shutil.rmtree(directory, ignore_errors=True)


def _is_ray_process_in(directory: Path, process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        command = process.cmdline()
        # A worker or an agent replaces its arguments with a title, but has its log open.
        if command and command[0].startswith("ray::"):
            return any(Path(file.path).is_relative_to(directory.resolve()) for file in process.open_files())
        return any(argument.startswith("--") and f"={directory}/session_" in argument for argument in command)
    return False


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _remove_directory(Path(sys.argv[1]))

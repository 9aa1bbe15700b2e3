"""A process that imports all that a worker needs, once and while the driver does its own imports.

Each worker of a private Ray is then a fork of it, and starts at once. It ends with the process that started it.
"""

import atexit
import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

from tabmixer.children import python_command
from tabmixer.workers.ray.local.fork_request import SOCKET_VARIABLE

_MODULES = "ray._private.workers.setup_worker", "tabmixer.workers.ray.actor"


@cache
def start() -> socket.socket:
    """In the present environment, which must already be the one that Ray is to read. Later calls do nothing."""
    driver_socket, server_socket = socket.socketpair()
    with server_socket:
        # One thread, as Ray gives a worker: OpenMP's threads do not survive a fork.
        server = subprocess.Popen(
            python_command(__name__),
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            stdin=server_socket.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    atexit.register(server.wait)
    atexit.register(server.kill)
    return driver_socket


def listen_in(directory: Path) -> dict[str, str]:
    """The variable with which `fork_request` finds the server. Only the directory's owner can reach it."""
    with socket.socket(socket.AF_UNIX) as listener, suppress(BrokenPipeError):
        listener.bind(str(directory / "fork"))
        listener.listen(socket.SOMAXCONN)
        socket.send_fds(start(), [b"\n"], [listener.fileno()])
    return {SOCKET_VARIABLE: str(directory / "fork")}


def _preload_modules() -> None:
    # Collecting garbage would take a quarter of the imports' time, and in a fork it would copy every page.
    gc.disable()
    for name in _MODULES:
        import_module(name)
    if not Path("/dev/nvidiactl").exists():
        import_module("tabmixer.model.cpu.network").load_kernels()
    gc.freeze()
    gc.enable()


def _fork_on_request() -> socket.socket:
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    driver = socket.socket(fileno=0)
    listeners: list[socket.socket] = []
    while True:
        ready = select.select([driver, *listeners], [], [])[0][0]
        if ready is driver:
            _, descriptors, *_ = socket.recv_fds(driver, 1, 1)
            listeners = [socket.socket(fileno=descriptors[0])] if descriptors else sys.exit()
            continue
        request, _ = ready.accept()
        if os.fork() == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), driver.detach())
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            os.setsid()
            return request
        request.close()


def _become_worker(request: socket.socket) -> None:
    """What Ray's `setup_worker` does, without starting Python again."""
    import ray
    from ray._private.runtime_env.context import RuntimeEnvContext
    from ray._private.workers.setup_worker import parser

    with request, request.makefile("rb") as stream:
        for target, source in zip((1, 2), socket.recv_fds(request, 1, 2)[1], strict=True):
            os.dup2(source, target)
            os.close(source)
        arguments, environment = json.load(stream)
        request.sendall(b"\n")
    options, sys.argv = parser.parse_known_args(arguments)
    os.environ.update(
        environment | RuntimeEnvContext.deserialize(options.serialized_runtime_env_context or "{}").env_vars
    )
    ray._config.initialize("")  # Reads the environment again.
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _preload_modules()
    _become_worker(_fork_on_request())

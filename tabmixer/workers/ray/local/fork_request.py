"""Ray runs this file to start a worker. It asks the fork server for one, or else starts it as Ray would have."""

import json
import os
import socket
import sys

SOCKET_VARIABLE = "TABMIXER_FORK_SERVER"


def _request_fork() -> bool:
    # A worker watches its parent, unless it is told which process is the raylet.
    environment = {**os.environ, "RAY_RAYLET_PID": str(os.getppid())}
    try:
        with socket.socket(socket.AF_UNIX) as server:
            server.connect(os.environ[SOCKET_VARIABLE])
            socket.send_fds(server, [b"\n"], [1, 2])
            server.sendall(json.dumps([sys.argv[1:], environment]).encode())
            server.shutdown(socket.SHUT_WR)
            return bool(server.recv(1))
    except OSError:
        return False


if __name__ == "__main__" and not _request_fork():
    os.execv(sys.executable, [sys.executable, "-P", "-m", "ray._private.workers.setup_worker", *sys.argv[1:]])

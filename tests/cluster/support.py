"""A real Ray cluster of several nodes on loopback, whose GPUs are logical."""

import json
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress

import psutil


@contextmanager
def start_cluster(search):
    """Yields a function that sends a command to `nodes.py`, and returns the GPUs that are requested but absent."""
    # Not under the test's directory, whose path is too long for a socket.
    with tempfile.TemporaryDirectory() as temporary_directory:
        del search.environment["RAY_ADDRESS"]
        search.environment |= {
            "RAY_TMPDIR": temporary_directory,
            "RAY_AUTH_TOKEN": secrets.token_hex(16),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "CUDA_VISIBLE_DEVICES": "99",
            "RAY_preload_python_modules": "tests.cluster.logical_gpus",
        }
        inject_faults(search, {})
        pipes = {"cwd": search.folder, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        with subprocess.Popen([sys.executable, "-m", "tests.cluster.nodes"], env=search.environment, **pipes) as nodes:

            def send_command(command):
                print(command, file=nodes.stdin)
                return float(nodes.stdout.readline())

            send_command.address = nodes.stdout.readline().strip()
            yield send_command
        for process in search.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()


def inject_faults(search, faults):
    """`faults` maps GPU ids, which count from 100, to the names in `logical_gpus.py`."""
    (search.folder / "home" / "gpu_faults.json").write_text(json.dumps(faults))
    (search.folder / "home" / "gpu_failures").write_text("")

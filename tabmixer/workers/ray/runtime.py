"""Starting a private Ray that speaks only on loopback, or joining a cluster.

Ray reads its environment when it is first imported, so nothing may import it before `start_ray` is entered.
"""

import logging
import os
import secrets
import shutil
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from pathlib import Path
from time import monotonic, sleep
from typing import Any
from unittest.mock import patch

import psutil

from tabmixer import machine
from tabmixer.children import child_path
from tabmixer.errors import InputError, RunError
from tabmixer.workers.interrupts import raise_if_interrupted, restore_sigterm_handler
from tabmixer.workers.ray.local import fork_request, fork_server
from tabmixer.workers.ray.local.cleanup import create_temporary_directory

_COMMON_ENVIRONMENT = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Would upload the working directory.
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1e9",
    "TUNE_MAX_PENDING_TRIALS_PG": "100000",  # The job queue sets the limit.
}
KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * 2**20), "MALLOC_TRIM_THRESHOLD_": str(256 * 2**20)}
"""Otherwise glibc hands a CPU step's tensors back to the system, and the next step faults them in again."""
_NO_PRESTART = {
    # Tune's actors have an environment of their own, and so cannot use the workers that Ray would start ahead.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
}
_INHERIT_NICENESS = {"RAY_worker_niceness": "0"}
"""Otherwise Ray sets every worker's to 15."""
_CAN_FORK = sys.platform == "linux"
"""The system libraries of macOS do not survive a fork."""
_CONNECT_TIMEOUT_SECONDS = 5
MAX_START_ATTEMPTS = 3
_MIN_FREE_TEMP_BYTES = 2**20
_TOKEN = secrets.token_hex(32)
"""One for this process, since Ray keeps the first that it reads, and a nested evaluation starts Ray again."""


class _StartError(Exception):
    """A private Ray did not start. Its timeouts are fixed, and a busy machine can exceed them."""


def get_cluster_address(requested: str | None) -> str | None:
    """The cluster to join: the one given, the one in RAY_ADDRESS, or the user's own on this machine."""
    address = requested or os.environ.get("RAY_ADDRESS")
    if address == "local":
        return None
    if address not in (None, "", "auto"):
        return address
    running = _find_local_cluster()
    if address == "auto" and running is None:
        raise InputError("the address is 'auto', but no Ray cluster of yours is running on this machine")
    return running


def prepare_workers(address: str | None) -> None:
    """Called before the driver's own imports, it lets a private Ray's workers do theirs meanwhile."""
    if _CAN_FORK and not get_cluster_address(address):
        with patch.dict(
            os.environ, _COMMON_ENVIRONMENT | _get_loopback_environment(_TOKEN) | _get_worker_environment()
        ):
            fork_server.start()


@contextmanager
def start_ray(address: str | None, gpu_count: int, log_retry: Callable[[str], None] = print) -> Iterator[Path]:
    """Yields a temporary directory. A private Ray offers `gpu_count`, and is gone afterwards."""
    with ExitStack() as stack:
        for attempt in range(1, MAX_START_ATTEMPTS + 1):
            try:
                directory = stack.enter_context(_attempt_start(address, gpu_count))
                break
            except _StartError as error:
                raise_if_interrupted()
                if attempt == MAX_START_ATTEMPTS:
                    raise RunError(
                        f"Ray did not start in {attempt} attempts: {error}. "
                        "If the machine is overloaded, run the same command again later."
                    ) from None
                log_retry(f"Ray did not start: {error}. Trying again ({attempt + 1} of {MAX_START_ATTEMPTS}).")
        yield directory


@contextmanager
def _attempt_start(address: str | None, gpu_count: int) -> Iterator[Path]:
    """Each attempt has its own directory, whose removal ends the processes that a failed one has left."""
    with (
        create_temporary_directory() as directory,
        patch.dict(os.environ, _COMMON_ENVIRONMENT),
        _join_cluster(address) if address else _start_private_ray(directory, gpu_count),
    ):
        yield directory


@contextmanager
def quiet_ray(token: str) -> Iterator[None]:
    """Ray nodes started within listen on loopback only, ask for `token`, and contact nothing."""
    with patch.dict(os.environ, _get_loopback_environment(token)):
        from ray._private import node, ray_constants

        if ray_constants.ENABLE_RAY_CLUSTER:
            raise RunError("Ray was imported before the search began, and can no longer be kept to loopback")
        # The API server probes cloud metadata addresses, even with the dashboard and usage reports off.
        with patch.object(node.Node, "start_api_server"):
            yield


def _get_loopback_environment(token: str) -> dict[str, str]:
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this binds to loopback on Linux too.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": token,
    }


def _get_worker_environment() -> dict[str, str]:
    return KEEP_FREED_MEMORY | _NO_PRESTART | _INHERIT_NICENESS | child_path()


@contextmanager
def _start_private_ray(directory: Path, gpu_count: int) -> Iterator[None]:
    # Ray would only time out.
    if shutil.disk_usage(directory).free < _MIN_FREE_TEMP_BYTES:
        raise RunError(f"Ray cannot start, because the disk of {directory.parent} is full. Free space, or set TMPDIR.")
    prepare_workers("local")
    forking = fork_server.listen_in(directory) if _CAN_FORK else {}
    with quiet_ray(_TOKEN), patch.dict(os.environ, _get_worker_environment() | forking):
        import ray

        try:
            _initialize_private_ray(directory, gpu_count)
            yield
        finally:
            ray.shutdown()


def _initialize_private_ray(directory: Path, gpu_count: int) -> None:
    import ray

    resources: dict[str, Any] = {"num_cpus": machine.cores(), "num_gpus": gpu_count}
    try:
        with restore_sigterm_handler(), _patch_startup():
            ray.init(
                "local", include_dashboard=False, job_config=_create_job_config(), _temp_dir=str(directory), **resources
            )
    except Exception as error:  # Ray's timeouts have several types, including Exception itself.
        first_sentence = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise _StartError(first_sentence or type(error).__name__) from error


@contextmanager
def _patch_startup() -> Iterator[None]:
    from ray._private import node, services, utils

    start_raylet = node.Node.start_ray_processes

    def start_raylet_and_wait(self: node.Node) -> None:
        if _CAN_FORK:
            self._ray_params.setup_worker_path = fork_request.__file__
        start_raylet(self)
        # Ray would now find the raylet not yet there, and sleep for a whole second.
        import_module("ray.tune")
        deadline = monotonic() + _CONNECT_TIMEOUT_SECONDS
        while monotonic() < deadline and not self.get_gcs_client().get_all_node_info(timeout=_CONNECT_TIMEOUT_SECONDS):
            sleep(0.02)

    with (
        patch.object(node.Node, "start_ray_processes", start_raylet_and_wait),
        patch.object(node.Node, "start_monitor"),  # The autoscaler.
        # The raylet waits for its agent, which would first load all that a dashboard needs.
        patch.object(utils, "get_dashboard_dependency_error", ImportError),
        # A signal to our whole process group would end Ray first, and our next call to it would hang for a minute.
        patch.object(services, "ConsolePopen", partial(services.ConsolePopen, process_group=0)),
    ):
        yield


@contextmanager
def _join_cluster(address: str) -> Iterator[None]:
    _check_listener(address)
    import ray

    try:
        with restore_sigterm_handler():
            ray.init(address, job_config=_create_job_config(), logging_level=logging.WARNING)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise RunError(f"cannot join the Ray cluster at {address}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def _create_job_config() -> Any:
    """Ray puts the driver's working directory on its workers' path, and has no setting against that."""
    from ray.job_config import JobConfig

    class WithoutWorkingDirectory(JobConfig):
        def _serialize(self) -> str:
            self._py_driver_sys_path.clear()
            return super()._serialize()

    return WithoutWorkingDirectory()


def _check_listener(address: str) -> None:
    """Ray would retry for minutes."""
    host, _, port = address.rpartition(":")
    if "/" in address or not host or not port.isdecimal() or int(port) > 65_535:
        raise InputError(f"the address must be HOST:PORT, 'auto' or 'local', not {address!r}")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=_CONNECT_TIMEOUT_SECONDS).close()
    except OSError as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from None


def _find_local_cluster() -> str | None:
    """`ray start` leaves its address in a file, which outlives a crash; so a running raylet must confirm it."""
    temp = os.environ.get("RAY_TMPDIR") or (sys.platform == "linux" and os.environ.get("TMPDIR")) or "/tmp"
    try:
        address = Path(temp, "ray", "ray_current_cluster").read_text().strip()
    except OSError:
        return None
    # On a shared node, that Ray may be someone else's.
    processes = (process.info for process in psutil.process_iter(["cmdline", "uids"]))
    commands = (info["cmdline"] or [] for info in processes if info["uids"] and info["uids"].real == os.getuid())
    return address if any(f"--gcs-address={address}" in command for command in commands) else None

"""What the machine offers this process: POSIX, and cores and memory, which may be fewer than the machine has."""

import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

from tabmixer.errors import RunError

_MEMBERSHIPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def require_posix(command: str) -> None:
    """Starting and stopping workers relies on POSIX signals and processes."""
    if not (hasattr(signal, "SIGHUP") and hasattr(os, "fork")):
        raise RunError(f"{command} needs Linux or macOS, so on Windows run it in WSL (https://aka.ms/wsl).")


@cache
def cores() -> int:
    """The least of the affinity mask (`taskset`), a container's quota and Slurm's share."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return max(1, int(min([visible, *(quota / period for quota, period in quotas), _slurm_cores() or visible])))


@cache
def memory() -> int:
    """In bytes: the least of the machine's, a container's limit and Slurm's share."""
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    slurm = 2**20 * (_slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm_cores())
    total = psutil.virtual_memory().total
    return min([total, *(limit for (limit,) in limits), slurm or total])


def _slurm_cores() -> int:
    return _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")


def _slurm(name: str) -> int:
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def _limits(controller: str, *files: str) -> Iterator[list[int]]:
    """The numbers in `files`, for this process's control group and each one above it that sets a limit.

    Ray and joblib read only the topmost group, where Slurm and systemd set nothing.
    """
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        # Version 2 has one hierarchy, without a name.
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            for folder in (_CGROUPS / (controllers and controller) / above for above in (group, *group.parents)):
                # No limit is written as `max`, as -1 or not at all.
                with suppress(OSError, ValueError):
                    numbers = [int(word) for name in files for word in (folder / name).read_text().split()]
                    if min(numbers) > 0:
                        yield numbers

"""How many workers there can be, and how many jobs each runs at once. A slot is room for one job."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import torch

from tabmixer.errors import counted
from tabmixer.model.backend import CPU, fastest_backend

REFRESH_INTERVAL_SECONDS = 1.0


@dataclass
class Resources:
    """A worker has one whole GPU, or `thread_count` cores."""

    uses_gpu: bool
    count_devices: Callable[[], int]
    """The GPUs, or else the cores, that Ray has at present."""
    is_cluster: bool = False
    launchable_worker_count: int = 0
    slot_limit: int | None = None
    capacity: int = 1
    """Slots per worker."""
    thread_count: int = 1
    channel_count: int = 0
    """Of the widest model, whose backend is the one described."""
    _worker_count: int = 0
    _refresh_time: float = -math.inf

    def get_available_worker_count(self) -> int:
        # A private Ray never changes. Asking it again would hang if a job scheduler has just signalled every process.
        may_change = self.is_cluster or not self._worker_count
        if may_change and monotonic() - self._refresh_time >= REFRESH_INTERVAL_SECONDS:
            self._worker_count = self.count_devices() // self.thread_count
            self._refresh_time = monotonic()
        return self._worker_count

    def get_max_worker_count(self) -> int:
        """Requests beyond the available workers wait in Ray, which makes the autoscaler launch nodes."""
        return max(1, self.get_available_worker_count(), self.launchable_worker_count)

    def get_available_slot_count(self) -> int:
        return self._count_slots(self.get_available_worker_count())

    def get_max_slot_count(self) -> int:
        return self._count_slots(self.get_max_worker_count())

    def describe(self) -> str:
        """The devices, the slots and the backend, for the first line of a command."""
        slots = counted(self.get_max_slot_count(), "slot")
        if self.is_cluster:
            worker_type = "GPU" if self.uses_gpu else "CPU (no GPU is used)"
            available_count = self.get_available_slot_count()
            return f"{worker_type} workers | up to {slots}, {available_count} now | path: chosen by each worker"
        devices = f"× {torch.cuda.get_device_name()}" if self.uses_gpu else "CPU cores"
        backend = fastest_backend(torch.device("cuda") if self.uses_gpu else CPU).serving(self.channel_count)
        return f"{self.count_devices()} {devices} | {slots} | path: {backend}"

    def _count_slots(self, worker_count: int) -> int:
        slot_count = worker_count * self.capacity
        return min(slot_count, self.slot_limit or slot_count)

"""A worker's device: its backend, its health check, and the classification of errors raised on it."""

import traceback
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from tabmixer import machine
from tabmixer.model.backend import CPU, Backend, device_name, fastest_backend
from tabmixer.model.backend_choice import BackendName, use_backend
from tabmixer.model.cuda_errors import UnusableGpu, is_device_busy, is_out_of_memory, require_cuda
from tabmixer.workers.jobs import DeviceId, DeviceReady, Failure, FailureType

_MAX_FOREIGN_MEMORY_FRACTION = 0.2
"""Of a GPU that counts as free. It covers our own CUDA context and a desktop."""
MAX_DETAIL_LENGTH = 2000


@dataclass(frozen=True)
class WorkerSettings:
    channel_count: int
    """Of the widest model, whose backend is the one described."""
    thread_count: int
    members_per_pass: int | None
    heartbeat_seconds: float
    backend_name: BackendName = "auto"


class Device:
    def __init__(self, device_id: DeviceId, settings: WorkerSettings) -> None:
        self.id = device_id
        self.settings = settings

    @cached_property
    def backend(self) -> Backend:
        thread_count = self.settings.thread_count
        torch.set_num_threads(thread_count)
        with use_backend(self.settings.backend_name):
            backend = fastest_backend(self.open())
        memory_fraction = min(1, thread_count / machine.cores()) if backend.device == CPU else 1.0
        return replace(backend, share=memory_fraction, members_per_pass=self.settings.members_per_pass)

    def open(self) -> torch.device:
        """Raises unless the device can run a kernel."""
        if self.id.gpu_id is None:
            return CPU
        require_cuda()
        torch.ones(1, device="cuda").add_(1).item()
        return torch.device("cuda")

    def get_foreign_memory_fraction(self) -> float:
        """The fraction of the GPU's memory that is in use outside this process's allocator."""
        if self.id.gpu_id is None:
            return 0.0
        free_bytes, total_bytes = torch.cuda.mem_get_info()
        return 1 - (free_bytes + torch.cuda.memory_reserved()) / total_bytes

    def describe(self) -> DeviceReady:
        backend = self.backend.serving(self.settings.channel_count)
        name = device_name(backend.device)
        hardware = f"CPU ({name})" if backend.device == CPU else name
        return DeviceReady(f"{self.id.hostname}: {hardware}, {backend}", is_fallback=bool(backend.failure))

    def check(self) -> Failure | None:
        """The health check of a new process. Its failure is never a job's fault."""
        try:
            self.describe()
        except Exception as error:
            if is_out_of_memory(error) or is_device_busy(error):
                return Failure(FailureType.DEVICE_BUSY, _get_first_line(error))
            unusable = error if isinstance(error, UnusableGpu) else UnusableGpu.because(_get_first_line(error))
            return Failure(FailureType.DEVICE_UNUSABLE, str(unusable))
        return None

    def classify_error(self, error: Exception) -> Failure:
        """For an exception that a job raised. `WORKER_LOST` means that it left the CUDA context unusable."""
        if isinstance(error, UnusableGpu):
            return Failure(FailureType.DEVICE_UNUSABLE, str(error))
        detail = "".join(traceback.format_exception(error)).strip()[-MAX_DETAIL_LENGTH:]
        try:
            if is_device_busy(error) or (
                is_out_of_memory(error) and self.get_foreign_memory_fraction() > _MAX_FOREIGN_MEMORY_FRACTION
            ):
                return Failure(FailureType.DEVICE_BUSY, _get_first_line(error))
            if is_out_of_memory(error):
                return Failure(FailureType.OUT_OF_MEMORY, _get_first_line(error))
            self.open()
        except RuntimeError:
            return Failure(FailureType.WORKER_LOST, detail)
        return Failure(FailureType.ERROR, detail)


def _get_first_line(error: Exception) -> str:
    """CUDA's messages continue with several lines of debugging advice."""
    return str(error).strip().partition("\n")[0]

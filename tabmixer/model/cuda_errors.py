"""Tells a GPU that torch cannot use from one that is only full or busy."""

import os
import platform
import re
from pathlib import Path

import torch

from tabmixer.errors import RunError

_DEVICE_FILES = Path("/dev")
# The CUDA runtime, cuBLAS, cuDNN and Triton report these as RuntimeError, with no type of their own.
_OUT_OF_MEMORY = re.compile(r"CUDA.*out of memory|_STATUS_ALLOC_FAILED|CUBLAS_STATUS_NOT_INITIALIZED")
_DEVICE_BUSY = re.compile(r"busy or unavailable")


class UnusableGpu(RunError):
    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))

    @classmethod
    def because(cls, cause: str) -> "UnusableGpu":
        return cls(
            f"torch {torch.__version__} cannot use the GPU of {platform.node()}: {cause.rstrip('.')}. "
            "Install a build of torch that suits the GPU and its driver (https://pytorch.org/get-started/locally/), or "
            "update the driver; builds for CUDA 13 need version 580 or later. To train on the CPU, pass --device cpu, "
            'or device="cpu" in Python.'
        )


def is_out_of_memory(error: BaseException | None) -> bool:
    """Also true for an error raised while handling one, as happens when a graph capture is aborted."""
    if error is None:
        return False
    is_match = isinstance(error, torch.OutOfMemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))
    return is_match or is_out_of_memory(error.__context__)


def is_device_busy(error: BaseException) -> bool:
    """Whether another process holds a GPU that is in `Exclusive_Process` mode."""
    return bool(_DEVICE_BUSY.search(str(error)))


def require_cuda() -> None:
    """For a process that is known to have a GPU."""
    if not torch.cuda.is_available():
        try:
            torch.cuda.init()
        except (AssertionError, RuntimeError) as error:
            raise UnusableGpu.because(str(error)) from None


def refuse_an_unusable_gpu() -> None:
    """A GPU that this process has been given is never passed over in silence."""
    count = sum(os.access(file, os.R_OK | os.W_OK) for file in _DEVICE_FILES.glob("nvidia[0-9]*"))
    first_visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]
    if count and (first_visible.startswith(("GPU-", "MIG-")) or first_visible in map(str, range(count))):
        require_cuda()

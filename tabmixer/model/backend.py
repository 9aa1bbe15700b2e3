"""Which device, precision and block implementation a model runs on."""

import platform
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import torch

from tabmixer import machine
from tabmixer.errors import InputError
from tabmixer.model.backend_choice import get_backend_name
from tabmixer.model.cuda_errors import refuse_an_unusable_gpu

MOST_CHANNELS = {"Triton": 128, "Numba": 1024}
"""Triton's kernels keep whole rows in shared memory. Past Numba's limit, torch uses threads better."""

Kernels = Literal["Triton", "Numba"] | None

CPU = torch.device("cpu")

FAILED_CHECK = "failed its check"
"""In the description of a path that stands in for another."""

STAND_INS: dict["Backend", "Backend"] = {}
"""For each GPU path that has failed `training.steps.proof` in this process, the one that is taken in its place."""

KERNEL_FAULTS: dict[Kernels, str] = {}
"""How the CPU kernels differ from the reference, if `model.kernel_check` has found that they do."""


@dataclass(frozen=True)
class Backend:
    device: torch.device = CPU
    matmul_dtype: torch.dtype = torch.float32
    """For the products inside the network; weights, the residual stream and the head stay in fp32."""
    kernels: Kernels = None
    """What runs the network in place of torch."""
    why_not_fused: str = ""
    threads: int = 1
    """Passes that run side by side. Without Numba's kernels there is one, and torch divides its work."""
    share: float = 1.0
    """The part of the device's memory that this process may plan with."""
    members_per_pass: int | None = None
    """The user's cap, under whatever memory allows."""
    graph: bool = True
    """Whether a GPU replays the step as a CUDA graph."""
    failure: str = ""
    """Of the faster path that this one stands in for."""

    def serving(self, channels: int) -> "Backend":
        """For a grid of so many columns."""
        if self in STAND_INS:
            return STAND_INS[self].serving(channels)
        if fault := KERNEL_FAULTS.get(self.kernels):
            return replace(self, matmul_dtype=torch.float32, kernels=None, threads=1, failure=fault)
        if self.kernels is None or channels <= MOST_CHANNELS[self.kernels]:
            return self
        reason = f"more than {MOST_CHANNELS[self.kernels]} channels"
        return replace(self, kernels=None, threads=1, why_not_fused=reason).serving(channels)

    def plainer(self) -> "Backend | None":
        """The path to try if this one fails."""
        if self.kernels:
            return replace(self, kernels=None)
        return replace(self, matmul_dtype=torch.float32, graph=False) if self.graph else None

    def for_scoring(self) -> "Backend":
        """Full precision, unless that would mean leaving Triton's kernels."""
        return self if self.kernels == "Triton" else replace(self, matmul_dtype=torch.float32)

    def __str__(self) -> str:
        precision = "bf16" if self.matmul_dtype == torch.bfloat16 else "fp32"
        graph = ", CUDA graph" if self.device.type == "cuda" and self.graph else ""
        reason = f" (not fused: {self.why_not_fused})" if self.why_not_fused else ""
        blocks = {"Triton": "fused Triton", "Numba": "fused Numba", None: "torch"}[self.kernels]
        return f"{blocks} {precision}{graph}{reason}{f' ({self.failure})' if self.failure else ''}"


def usable_threads() -> int:
    """Torch's own number knows nothing of a container's quota or of Slurm."""
    return min(torch.get_num_threads(), machine.cores())


def fastest_backend(device: torch.device) -> Backend:
    """Of those that `use_backend` allows."""
    is_reference_required = get_backend_name() == "torch"
    if device.type == "cpu":
        if is_reference_required:
            return Backend(device)
        # Only AMD has the second. Intel's bf16 dot products run at half the rate of fp32's, and so gain nothing.
        dtype = torch.bfloat16 if {"avx512_bf16", "sse4a"} <= set(_about_cpu("flags").split()) else torch.float32
        return Backend(device, dtype, "Numba", threads=usable_threads())
    if torch.cuda.get_device_capability(device) < (8, 0):
        return Backend(device, why_not_fused="this GPU has no bf16")
    if is_reference_required:
        return Backend(device, torch.bfloat16)
    if find_spec("triton") is None:
        return Backend(device, torch.bfloat16, why_not_fused="Triton is not installed")
    return Backend(device, torch.bfloat16, "Triton")


def prediction_backend(device: torch.device) -> Backend:
    """Always fp32, so that devices agree."""
    return fastest_backend(device).for_scoring() if device.type == "cpu" else Backend(device)


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return _about_cpu("model name") or platform.machine()


@cache
def _about_cpu(field: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.partition(": ")[2] for line in lines if line.startswith(field)), "")


def training_device(name: str) -> torch.device:
    if name != "cpu":
        refuse_an_unusable_gpu()
    return resolve_device(name)


def resolve_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda") if torch.cuda.is_available() else CPU
    if name == "cpu":
        return CPU
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    choices = ["auto", "cpu", *(["cuda", *gpus] if gpus else [])]
    if name not in choices:
        raise InputError(f"on this machine, device must be one of {', '.join(choices)}, not {name!r}")
    return torch.device(name)

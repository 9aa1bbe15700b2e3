"""Imported by each worker of the loopback cluster. A logical GPU trains on the CPU, and has the fault that a test set.

The errors are those that torch raises on a real GPU, when a process opens it or when training first allocates on it.
"""

import json
import os
import signal
import time
from collections import Counter
from pathlib import Path

import ray
import torch

from tabmixer.model.backend import CPU
from tabmixer.model.cuda_errors import UnusableGpu
from tabmixer.training.fit import Training
from tabmixer.workers.device import Device
from tabmixer.workers.health import MAX_DEVICE_FAULTS

FAILURE_LOG = Path.home() / "gpu_failures"

OPEN_ERRORS = {
    "full": "CUDA error: out of memory",
    "exclusive": "CUDA error: CUDA-capable device(s) is/are busy or unavailable",
    "too old": "CUDA error: no kernel image is available for execution on the device",
}
TRAINING_ERRORS = {
    "crowded": torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB"),
    "failing its self-test": UnusableGpu.because("the gradient of stem.weight is 90% off"),
    "broken": RuntimeError("CUDA error: uncorrectable ECC error encountered"),
}
UNCERTAIN_FAULTS = "broken", "crashing"
"""The driver cannot tell one such failure from a fault of the job."""
open_real_device, create_training, describe_device = Device.open, Training.__init__, Device.describe


def read_faults():
    return json.loads((Path.home() / "gpu_faults.json").read_text())


def get_fault():
    return next((read_faults().get(str(gpu_id)) for gpu_id in ray.get_gpu_ids()), None)


def record_failure():
    with FAILURE_LOG.open("a") as file:
        print(*ray.get_gpu_ids(), file=file)


def open_device(device):
    if (fault := get_fault()) in OPEN_ERRORS:
        record_failure()
        raise RuntimeError(OPEN_ERRORS[fault])
    return open_real_device(device) if fault == "absent" else CPU


def create_faulty_training(*arguments):
    fault = get_fault()
    if fault in TRAINING_ERRORS or fault == "crashing":
        record_failure()
        raise TRAINING_ERRORS.get(fault) or os.kill(os.getpid(), signal.SIGKILL)
    # A tiny search could end before a process has been restarted, so healthy GPUs are slow until the fault has shown.
    failure_counts = Counter(FAILURE_LOG.read_text().split())
    required_counts = {
        gpu_id: MAX_DEVICE_FAULTS if name in UNCERTAIN_FAULTS else 1 for gpu_id, name in read_faults().items()
    }
    if Counter(required_counts) - failure_counts:
        time.sleep(2)
    create_training(*arguments)


def describe_with_gpu_id(device):
    ready = describe_device(device)
    return type(ready)(f"{ready.description} #{device.id.gpu_id}", ready.is_fallback)


Device.open = open_device
Device.describe = describe_with_gpu_id
Device.get_foreign_memory_fraction = lambda device: 0.97 * (get_fault() == "crowded")
Training.__init__ = create_faulty_training

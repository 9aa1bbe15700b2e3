"""Chooses between GPUs and cores, and sizes the workers, from the options and from what Ray has or can launch."""

import math
from functools import partial
from time import sleep

import ray

from tabmixer.errors import InputError
from tabmixer.model.cuda_errors import refuse_an_unusable_gpu
from tabmixer.spec.settings import Options
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.interrupts import raise_if_interrupted
from tabmixer.workers.progress import ProgressReporter, Status
from tabmixer.workers.ray.autoscaler import AutoscalerCapacity, get_autoscaler_capacity
from tabmixer.workers.resources import REFRESH_INTERVAL_SECONDS, Resources

DEFAULT_TRIALS_PER_GPU = 2
"""One trial computes while the other waits for the driver's decision."""


def plan_resources(
    channel_count: int | None, options: Options, is_cluster: bool, budget: TimeBudget, reporter: ProgressReporter
) -> Resources:
    autoscaler = get_autoscaler_capacity() if is_cluster else AutoscalerCapacity()
    may_use_gpu = channel_count is not None and options.device != "cpu"
    if may_use_gpu:
        if not is_cluster:
            refuse_an_unusable_gpu()
        _wait_for_unknown_nodes(autoscaler, budget, reporter)
    gpu_count = max(_get_total("GPU"), autoscaler.gpu_count)
    cpu_count = max(_get_total("CPU"), autoscaler.cpu_count)
    hardware = f"{'the cluster' if is_cluster else 'this machine'} has {gpu_count} GPUs and {cpu_count} cores"
    hardware += ", counting all it can grow to" * (autoscaler != AutoscalerCapacity())
    if options.device == "gpu" and not gpu_count:
        raise InputError(f"--device gpu asks for a GPU, but {hardware}")
    uses_gpu = may_use_gpu and gpu_count > 0
    launchable_count = autoscaler.gpu_count if uses_gpu else autoscaler.cpu_count
    count_devices = partial(_get_total, "GPU" if uses_gpu else "CPU")
    resources = Resources(uses_gpu, count_devices, is_cluster, launchable_count, options.slots)
    resources.channel_count = channel_count or 0
    if uses_gpu:
        max_capacity = options.trials_per_gpu or DEFAULT_TRIALS_PER_GPU
        max_slot_count = gpu_count * max_capacity
        # No GPU gets a second slot while another has none.
        resources.capacity = min(max_capacity, math.ceil((options.slots or max_slot_count) / gpu_count))
    else:
        max_slot_count = cpu_count
        # Fewer slots than cores divide the cores among them, unless those lie on several nodes.
        resources.thread_count = 1 if is_cluster else max(1, cpu_count // (options.slots or cpu_count))
    if (options.slots or 1) > max_slot_count and not _count_missing_nodes(autoscaler):
        raise InputError(f"{options.slots or 1} slots are asked for, but {hardware}, which makes {max_slot_count}")
    return resources


def _wait_for_unknown_nodes(autoscaler: AutoscalerCapacity, budget: TimeBudget, reporter: ProgressReporter) -> None:
    """Waits until a GPU or every expected node has joined, so that CPUs never take the trials by joining first."""
    while not (autoscaler.gpu_count or _get_total("GPU")) and (missing_count := _count_missing_nodes(autoscaler)):
        expected_count = autoscaler.unknown_node_count
        activity = "workers joined (--device cpu starts without them)"
        reporter.update_status(Status(activity, expected_count - missing_count, expected_count))
        raise_if_interrupted()
        budget.check_time_to_wait()
        sleep(REFRESH_INTERVAL_SECONDS)


def _count_missing_nodes(autoscaler: AutoscalerCapacity) -> int:
    return max(0, autoscaler.unknown_node_count - (sum(node["Alive"] for node in ray.nodes()) - 1))


def _get_total(resource: str) -> int:
    return int(ray.cluster_resources().get(resource, 0))

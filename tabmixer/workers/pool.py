"""The workers of one command: Ray is started or joined, and then given phases of jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import torch

from tabmixer.model.backend_choice import use_backend
from tabmixer.spec.settings import Options
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.device import WorkerSettings
from tabmixer.workers.jobs import JobData
from tabmixer.workers.progress import ProgressReporter
from tabmixer.workers.queue import JobQueue
from tabmixer.workers.ray.logs import redirect_output
from tabmixer.workers.ray.runtime import get_cluster_address, start_ray
from tabmixer.workers.resources import Resources
from tabmixer.workers.sources import BackgroundSource, Phase


@dataclass(frozen=True)
class WorkerPool:
    """Its methods import lazily, because Ray reads its environment when it is imported."""

    options: Options
    is_cluster: bool
    temporary_directory: Path
    budget: TimeBudget
    reporter: ProgressReporter

    def plan_resources(self, channel_count: int | None) -> Resources:
        """`channel_count` is that of the widest model to train. None plans for jobs that need only a CPU."""
        from tabmixer.workers.ray.planning import plan_resources

        return plan_resources(channel_count, self.options, self.is_cluster, self.budget, self.reporter)

    def run_phases(
        self,
        phases: Iterator[Phase[Any]],
        data: JobData,
        resources: Resources,
        background: BackgroundSource[Any] | None = None,
    ) -> None:
        from tabmixer.workers.ray.adapters import run_queue

        timeout = self.options.trial_timeout
        settings = WorkerSettings(
            channel_count=resources.channel_count,
            thread_count=resources.thread_count,
            members_per_pass=self.options.folds_per_pass,
            heartbeat_seconds=self.budget.get_heartbeat_seconds(timeout),
            backend_name=self.options.backend,
        )
        queue = JobQueue(phases, background, resources, timeout, self.budget, self.reporter)
        if not queue.is_finished:
            run_queue(queue, data, settings, Path(mkdtemp(dir=self.temporary_directory)))


@contextmanager
def open_worker_pool(
    options: Options, log_path: Path, budget: TimeBudget, reporter: ProgressReporter
) -> Iterator[WorkerPool]:
    address = get_cluster_address(options.address)
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    with (
        use_backend(options.backend),
        redirect_output(log_path),
        start_ray(address, gpu_count, reporter.log_info) as temporary_directory,
    ):
        if address:
            reporter.log_info(f"Joined the Ray cluster at {address}.")
        yield WorkerPool(options, bool(address), temporary_directory, budget, reporter)

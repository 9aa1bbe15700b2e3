from dataclasses import replace

import pytest
import torch

from tabmixer.model.backend import STAND_INS
from tabmixer.model.cuda_errors import is_out_of_memory
from tabmixer.model.memory import get_budget_bytes
from tabmixer.search.trial import TrialJob
from tabmixer.workers.executor import Executor
from tabmixer.workers.jobs import (
    CheckDevice,
    DecideJob,
    DeviceFailed,
    FailureType,
    JobDecision,
    JobFailed,
    JobReported,
    SubmitJob,
)
from tests.search.driving import CV, HYPER, SETTINGS
from tests.workers.simulation import CountingJob, SimulatedDevice, SimulatedGpu, Simulation, create_source


@pytest.fixture
def device():
    return SimulatedDevice("0", SimulatedGpu())


@pytest.fixture
def executor(device):
    executor = Executor(device, device)
    executor.apply([CheckDevice()])
    (ready,) = executor.advance()
    assert ready.description.startswith("host: CPU")
    return executor


def submit_jobs(executor, *jobs):
    executor.apply(SubmitJob(index, job, is_background=False) for index, job in enumerate(jobs))


def test_a_job_that_waits_for_its_decision_blocks_no_other(executor):
    submit_jobs(executor, CountingJob("a", step_count=9), CountingJob("b", step_count=9))
    assert [executor.advance() for _ in range(3)] == [[JobReported(0, None)], [JobReported(1, None)], []]
    executor.apply([DecideJob(1, JobDecision.STOP)])
    assert [executor.advance() for _ in range(2)] == [[JobReported(1, "0")], []]


def test_a_job_that_does_not_fit_beside_another_waits_for_it_and_then_runs_however_large(executor, device):
    budget_bytes = get_budget_bytes(device.backend)
    submit_jobs(executor, CountingJob("a", memory_bytes=1), CountingJob("b", memory_bytes=2 * budget_bytes))
    assert [executor.advance() for _ in range(2)] == [[JobReported(0, None)], []]
    executor.apply([DecideJob(0, JobDecision.FINISHED)])
    assert executor.advance() == [JobReported(1, None)]


def test_a_trials_estimate_grows_with_its_batch_and_its_copies():
    variants = HYPER, replace(HYPER, batch_size=32), replace(HYPER, batch_size=32, aug_width=8)
    estimates = [TrialJob(0, variant, 0, SETTINGS.asha, 1).estimate_memory_bytes(CV) for variant in variants]
    assert 0 < estimates[0] < estimates[1] < estimates[2]


def test_an_exception_fails_only_its_job_unless_it_leaves_the_device_unusable(executor, device):
    error = RuntimeError("CUDA error: an illegal memory access was encountered")
    submit_jobs(executor, CountingJob("a", error=KeyError("a bug")), CountingJob("b"), CountingJob("c", error=error))
    ((failed,), reported) = executor.advance(), executor.advance()
    assert (type(failed), failed.failure.last_line, reported) == (
        JobFailed,
        "KeyError: 'a bug'",
        [JobReported(1, None)],
    )
    device.gpu.open_error = error
    (fatal,) = executor.advance()
    assert (type(fatal), fatal.failure.type) == (DeviceFailed, FailureType.WORKER_LOST)
    executor.apply([DecideJob(1, JobDecision.CONTINUE)])
    assert executor.advance() == []


def test_running_out_of_memory_during_a_graph_capture_is_recognized():
    error = RuntimeError("CUDA error: operation failed due to a previous error during capture")
    assert not is_out_of_memory(error)
    error.__context__ = torch.OutOfMemoryError()
    assert is_out_of_memory(error)


@pytest.mark.parametrize("is_cluster", [False, True])
def test_a_fallback_backend_is_reported_once(monkeypatch, device, is_cluster):
    monkeypatch.setitem(STAND_INS, device.backend, replace(device.backend, kernels=None, failure="no compiler"))
    simulation = Simulation(monkeypatch, [create_source(9)], [SimulatedGpu()] * 3, is_cluster=is_cluster).run()
    (line,) = simulation.reporter
    assert line.startswith("Training on host: CPU")
    assert line.endswith("(no compiler)")

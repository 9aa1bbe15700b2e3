from collections import Counter
from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tabmixer.errors import RunError
from tabmixer.model.cuda_errors import UnusableGpu
from tabmixer.workers.jobs import FailureType
from tabmixer.workers.retries import MAX_ATTEMPTS
from tests.search.driving import Clock
from tests.workers.simulation import (
    BackgroundListSource,
    CountingJob,
    Hang,
    ListSource,
    ProcessDeath,
    SimulatedGpu,
    Simulation,
    create_source,
)

HEALTHY = SimulatedGpu()
OUT_OF_MEMORY = torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 MiB")
BAD_GPUS = {
    "full": SimulatedGpu(open_error=RuntimeError("CUDA error: out of memory\nFor debugging consider")),
    "crowded": SimulatedGpu(job_error=OUT_OF_MEMORY, foreign_memory_fraction=0.97),
    "no room for cuBLAS": SimulatedGpu(
        job_error=RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        foreign_memory_fraction=0.97,
    ),
    "exclusive": SimulatedGpu(open_error=RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable")),
    "too old": SimulatedGpu(open_error=RuntimeError("CUDA error: no kernel image is available for execution")),
    "fails the self-test": SimulatedGpu(job_error=UnusableGpu.because("the gradient is 90% off")),
    "raises": SimulatedGpu(job_error=RuntimeError("CUDA error: uncorrectable ECC error encountered")),
    "crashes": SimulatedGpu(job_error=ProcessDeath()),
    "crashes on opening": SimulatedGpu(open_error=ProcessDeath()),
    "hangs": SimulatedGpu(job_error=Hang()),
    "hangs on opening": SimulatedGpu(open_error=Hang()),
}


def get_warnings(simulation):
    return [line for line in simulation.reporter if line.startswith("Warning")]


@pytest.mark.parametrize("fault", BAD_GPUS)
def test_a_bad_gpu_costs_no_job_and_only_its_share_of_the_time_and_is_named_once(monkeypatch, fault):
    three_gpus = Simulation(monkeypatch, [create_source(400)], [HEALTHY] * 3).run()
    source = create_source(400)
    simulation = Simulation(monkeypatch, [source], [HEALTHY, BAD_GPUS[fault], HEALTHY, HEALTHY]).run()
    assert (sorted(source.results), set(source.results.values())) == (list(range(400)), {"0", "2", "3"})
    (warning,) = get_warnings(simulation)
    assert warning.startswith("Warning: GPU 1 of host is ")
    assert len(source.retried) <= 16
    assert simulation.time < 1.1 * three_gpus.time


@settings(max_examples=40)
@given(
    faults=st.lists(st.sampled_from(sorted(BAD_GPUS)), max_size=5),
    join_times=st.lists(st.integers(0, 15), min_size=8, max_size=8),
    healthy_count=st.integers(1, 3),
    capacity=st.integers(1, 3),
    job_count=st.integers(1, 40),
)
def test_every_job_runs_once_and_in_order_on_any_mix_of_gpus(faults, join_times, healthy_count, capacity, job_count):
    gpus = [BAD_GPUS[fault] for fault in faults] + [HEALTHY] * healthy_count
    gpus = [replace(gpu, join_time=time) for gpu, time in zip(gpus, join_times, strict=False)]
    source = create_source(job_count)
    with pytest.MonkeyPatch.context() as monkeypatch:
        simulation = Simulation(monkeypatch, [source], gpus, capacity=capacity).run()
    assert sorted(source.results) == source.started == list(range(job_count))
    named_gpus = [int(warning.split()[2]) for warning in get_warnings(simulation)]
    assert len(set(named_gpus)) == len(named_gpus)
    assert all(index < len(faults) for index in named_gpus)


@pytest.mark.parametrize("error", [KeyError("a bug"), ProcessDeath(), Hang()], ids=repr)
@pytest.mark.parametrize("gpu_count", [0, 1, 4])
def test_jobs_that_always_fail_cost_no_neighbor_and_retire_no_device(monkeypatch, error, gpu_count):
    source = ListSource([CountingJob(index, error=error if 3 <= index < 9 else None) for index in range(30)])
    simulation = Simulation(monkeypatch, [source], [HEALTHY] * gpu_count).run()
    assert (sorted(source.failures), len(source.results)) == (list(range(3, 9)), 24)
    assert max(Counter(source.retried).values()) <= MAX_ATTEMPTS
    assert min(map(source.retried.count, source.failures)) >= MAX_ATTEMPTS - 1
    assert not get_warnings(simulation)


def test_a_job_is_out_of_memory_only_if_it_fails_alone_on_a_free_gpu(monkeypatch):
    source = ListSource([CountingJob(0, step_count=20), CountingJob(1, error=OUT_OF_MEMORY), CountingJob(2)])
    simulation = Simulation(monkeypatch, [source], [HEALTHY])
    while not source.failures:
        simulation.tick()
    assert (source.failures[1].type, source.retried) == (FailureType.OUT_OF_MEMORY, [1])
    assert list(source.results) == [0], "its retry waited for the neighbor to finish"
    assert not get_warnings(simulation.run())


def test_a_gpu_that_is_freed_is_used_again(monkeypatch):
    source = create_source(200)
    Simulation(monkeypatch, [source], [HEALTHY, replace(BAD_GPUS["full"], recovery_time=20)]).run()
    assert Counter(source.results.values())["1"] > 50


@pytest.mark.parametrize("fault", ["full", "crowded", "exclusive", "too old", "crashes on opening"])
def test_with_no_usable_gpu_left_the_error_names_each_one(monkeypatch, fault):
    source = create_source(50)
    with pytest.raises(
        RunError, match=r"(?s)no usable device is left.*GPU \d of host.*GPU \d of host.*VISIBLE_DEVICES"
    ):
        Simulation(monkeypatch, [source], [BAD_GPUS[fault], BAD_GPUS["too old"]]).run()
    assert not any(failure.type is FailureType.OUT_OF_MEMORY for failure in source.failures.values())


def test_a_bad_gpu_ends_nothing_while_the_autoscaler_can_launch_another(monkeypatch):
    source = create_source(5)
    Simulation(monkeypatch, [source], [BAD_GPUS["too old"], SimulatedGpu(join_time=300)]).run()
    assert list(source.results.values()) == ["1"] * 5


def test_workers_that_cannot_start_are_an_error(monkeypatch):
    queue = Simulation(monkeypatch, [create_source(5)], cpu_count=1).queue
    for worker_id in range(MAX_ATTEMPTS - 1):
        queue.on_worker_lost(queue.request_worker(worker_id).worker_id, "ModuleNotFoundError: tabmixer")
    with pytest.raises(RunError, match=r"(?s)no worker could be started.*ModuleNotFoundError"):
        queue.on_worker_lost(queue.request_worker("last").worker_id, "ModuleNotFoundError: tabmixer")


def test_jobs_start_in_order_and_only_on_workers_that_exist(monkeypatch):
    source = create_source(12)
    simulation = Simulation(monkeypatch, [source], [HEALTHY] * 2, launchable_worker_count=4)
    for _ in range(4):
        simulation.tick()
    assert (source.started, simulation.reporter.status.waiting_count) == ([0, 1, 2, 3], 4)
    simulation.run()
    assert sorted(source.results) == list(range(12))


@pytest.mark.parametrize(("slot_limit", "capacity"), [(4, 1), (6, 2)])
def test_a_limit_on_slots_holds_and_leaves_no_gpu_idle(monkeypatch, slot_limit, capacity):
    source = create_source(60)
    simulation = Simulation(monkeypatch, [source], [HEALTHY] * 4, slot_limit=slot_limit, capacity=capacity).run()
    assert simulation.max_running_count == slot_limit
    assert min(map(list(source.results.values()).count, "0123")) >= 10


def test_no_more_workers_are_requested_than_there_are_jobs(monkeypatch):
    simulation = Simulation(monkeypatch, [create_source(2)], [HEALTHY] * 4)
    simulation.tick()
    assert len(simulation.workers) == 2


@pytest.mark.parametrize(("gpus", "expected"), [([], "cpu"), ([HEALTHY], "0")])
def test_a_phase_waits_for_the_last_one_but_not_for_background_jobs_which_take_no_gpu(monkeypatch, gpus, expected):
    first, second = create_source(3), create_source(1)
    background = create_source(1, BackgroundListSource, step_count=99)
    simulation = Simulation(monkeypatch, [first, second], gpus, background)
    while not second.started:
        simulation.tick()
    assert (list(first.results.values()), background.started, background.results) == ([expected] * 3, [0], {})
    simulation.run()
    assert background.results == {0: "cpu"}


def test_the_first_job_is_a_phases(monkeypatch):
    source, background = create_source(2), create_source(1, BackgroundListSource)
    simulation = Simulation(monkeypatch, [source], background=background, cpu_count=1)
    while not background.started:
        simulation.tick()
    assert list(source.results) == source.started == [0]


def test_a_late_job_is_cancelled_and_its_neighbor_is_retried(monkeypatch):
    source, cancelled = ListSource([CountingJob(0, step_count=10**6), CountingJob(1, step_count=30)]), []
    simulation = Simulation(monkeypatch, [source], [HEALTHY])
    source.should_cancel = lambda job, is_running: job.name == 0 and simulation.time > 5
    source.on_cancel = lambda job, is_running: cancelled.append((job.name, is_running))
    simulation.run()
    assert (cancelled, source.retried, list(source.results)) == ([(0, True)], [1], [1])


def test_a_required_phase_without_a_usable_gpu_ends_with_the_budget(monkeypatch):
    monkeypatch.setattr(ListSource, "is_required", True)
    clock = Clock(10)
    simulation = Simulation(monkeypatch, [create_source(1)], [BAD_GPUS["full"]], budget=clock)
    for _ in range(10):
        simulation.tick()
    clock.elapsed_seconds = 11
    with pytest.raises(RunError, match="no worker became available"):
        simulation.run()

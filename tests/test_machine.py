import os

import pytest

from tabmixer import machine

GIB = 2**30


@pytest.fixture
def limits(tmp_path, monkeypatch):
    """Cores and memory on a machine with 64 of one and its own of the other, given the files of its control groups."""
    monkeypatch.setattr(machine, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def limits(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        return machine.cores.__wrapped__(), machine.memory.__wrapped__()

    return limits


def test_the_tightest_limit_above_the_process_counts(limits):
    files = {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000", "job/memory.max": GIB}
    assert limits({"own": "0::/job/step", "job/step/memory.max": "max", "memory.max": 2 * GIB, **files}) == (2, GIB)


def test_version_1_is_read_where_a_container_sees_only_its_own_group(limits):
    files = {"cpu/cpu.cfs_quota_us": 50_000, "cpu/cpu.cfs_period_us": 100_000, "memory/memory.limit_in_bytes": GIB}
    assert limits({"own": "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a", **files}) == (1, GIB)
    assert limits({"cpu/cpu.cfs_quota_us": -1})[0] == 64


def test_slurms_share_counts_where_nothing_enforces_it(limits, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "256")
    assert limits({}) == (4, GIB)

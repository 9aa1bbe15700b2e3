from threading import Event
from time import monotonic, sleep

import pytest

from tabmixer.workers import heartbeats
from tabmixer.workers.heartbeats import create_counter_probe, create_cpu_probe, run_with_heartbeats


@pytest.fixture(autouse=True)
def _poll_quickly(monkeypatch):
    monkeypatch.setattr(heartbeats, "_POLL_INTERVAL_SECONDS", 0.001)


def test_work_sends_heartbeats_only_while_it_advances():
    steps, was_reported = [], Event()

    def work():
        for step in range(3):
            steps.append(step)
            was_reported.wait()
            was_reported.clear()
        sleep(0.05)
        return "result"

    reports = []
    for report in run_with_heartbeats(work, create_counter_probe(steps.__len__), lambda: True):
        reports.append(report)
        was_reported.set()
    assert reports == [None, None, None, "result"]


def test_an_error_is_raised_in_the_job():
    with pytest.raises(ZeroDivisionError):
        list(run_with_heartbeats(lambda: 1 / 0, lambda: False, lambda: True))


def test_the_cpu_probe_tells_computing_from_a_blocked_process_with_bursts(monkeypatch):
    clocks = {"process_time": 0.0, "monotonic": monotonic()}
    for name in clocks:
        monkeypatch.setattr(heartbeats, name, lambda name=name: clocks[name])
    probe = create_cpu_probe()
    results = []
    for cpu_seconds, seconds in (2, 10), (0.1, 10), (0.1, 0.2), (5, 5):
        clocks["process_time"] += cpu_seconds
        clocks["monotonic"] += seconds
        results.append(probe())
    assert results == [True, False, False, True]

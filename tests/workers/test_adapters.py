"""Jobs on the real Ray Tune, in a process of their own, with sources that the test writes."""

import subprocess
import sys

import pytest

from tests.search.support import PATIENCE_SECONDS, Search

pytestmark = pytest.mark.slow

PRELUDE = """
import torch
from pathlib import Path
from types import SimpleNamespace
from tabmixer.spec.settings import Options
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.jobs import Job, JobDecision
from tabmixer.workers.pool import open_worker_pool
from tests.workers.simulation import ListSource, RecordingReporter

def run_phases(*phases):
    options = Options(Path(), device="cpu", slots=1)
    with open_worker_pool(options, Path("log"), TimeBudget(None), RecordingReporter()) as pool:
        pool.run_phases(iter(phases), SimpleNamespace(to_device=id), pool.plan_resources(None))
"""

STOPPED_EARLY = """
from tabmixer.workers.queue import JobQueue

source, request_worker = ListSource(["a job"]), JobQueue.request_worker

def request_and_withdraw(*arguments):
    worker = request_worker(*arguments)
    source.pending.clear()
    return worker

JobQueue.request_worker = request_and_withdraw
run_phases(source)
print(source.started)
"""

JOB_AFTER_JOB = """
class TensorJob(Job):
    def __init__(self, name): self.name = name
    def run(self, data, is_heartbeat_due):
        import ray
        should_stop = yield None
        yield Report(should_stop, torch.full((500, 500), self.name).t(), ray.get_runtime_context().get_actor_id())

class Report:
    def __init__(self, *parts): self.parts = parts
    def __repr__(self): raise AssertionError("formatting a report's weights takes longer than a short trial")

class Source(ListSource):
    def on_report(self, job, report, worker_description):
        if report is None:
            return JobDecision.STOP if job.name == 1 else JobDecision.CONTINUE
        should_stop, tensor, actor = report.parts
        actors.add(actor)
        results.append((bool(should_stop), int(tensor.sum()) // tensor.numel()))
        return JobDecision.FINISHED

results, actors = [], set()
run_phases(Source([TensorJob(1), TensorJob(2)]), Source([TensorJob(3)]))
print(results, len(actors))
"""


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        pytest.param(STOPPED_EARLY, "[]", id="a worker stopped before Tune requests its actor fails nothing"),
        pytest.param(JOB_AFTER_JOB, "[(True, 1), (False, 2), (False, 3)] 1", id="one worker runs each job afresh"),
    ],
)
def test_on_tune(tmp_path, program, expected):
    options = {"cwd": tmp_path, "env": Search(tmp_path).environment, "timeout": PATIENCE_SECONDS}
    result = subprocess.run([sys.executable, "-c", PRELUDE + program], capture_output=True, text=True, **options)
    assert (result.returncode, result.stdout) == (0, f"{expected}\n"), result.stderr

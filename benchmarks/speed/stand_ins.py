"""A real search on the Human Gene space whose trials only wait, in a process of its own.

It runs on this tree or on the last release's, whichever is first on the path.
"""

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

import tabmixer
from tabmixer.config import Hyperparameters
from tabmixer.data.loading import load_dataset
from tabmixer.metrics import METRICS
from tabmixer.runs.candidates import Candidate, judged_rows
from tabmixer.search import trial
from tabmixer.search.driver import run_search
from tabmixer.search.explore import phase
from tabmixer.spec.settings import Options
from tabmixer.spec.space_file import read_settings
from tabmixer.workers import budget

IS_RELEASE = not (Path(tabmixer.__file__).parent / "workers" / "queue.py").exists()
SPACE_FILE = Path(__file__).parents[2] / "search_spaces" / "human_gene.yaml"
_SECONDS_VARIABLE = "STAND_IN_SECONDS"
_EVENTS_VARIABLE = "STAND_IN_EVENTS"


class StandIn(trial.TrialJob):
    """Waits until the first rung. Later epochs take no time, so that every trial lasts the same."""

    def run(self, cv: Any, is_heartbeat_due: Any) -> Iterator[Any]:
        _log_event("start")
        rng = random.Random(self.number)
        level = rng.random()
        report = trial.TrialReport(0, metrics=dict.fromkeys(METRICS, 0.5))
        time.sleep(float(os.environ[_SECONDS_VARIABLE]))
        for epoch in range(1, self.asha.max_epochs + 1):
            report.curve.add(epoch, [level + rng.random() / 10 + 1 / min(epoch, 10)] * 5)
            if epoch in self.asha.rungs():
                _log_event("sent")
                should_stop = yield report
                _log_event("answered")
                if should_stop:
                    break
        is_complete = epoch == self.asha.max_epochs
        candidate = self._create_candidate(cv, report.curve.best_kl, rng)
        _log_event("sent")
        if IS_RELEASE:
            report.ending = trial.Ending("max_epochs" if is_complete else "time_budget")
            report.candidate = candidate
            yield report
        else:
            report.stop_reason = trial.StopReason("max_epochs" if is_complete else "time_budget")
            yield from trial.send_result(report, candidate)

    def _create_candidate(self, cv: Any, kl: float, rng: random.Random) -> Candidate:
        """Its errors are independent and grow with its KL, so that the ensemble has a real choice to make."""
        pack, targets, noise = _prepare_tensors(cv)
        hyperparameters, bank_count = (
            (self.hyper, self.banks) if IS_RELEASE else (self.hyperparameters, self.bank_count)
        )
        architecture = cv.folds.architecture(hyperparameters)
        offset = rng.randrange(targets.numel())
        errors = noise[offset : offset + targets.numel()].view_as(targets)
        predicted = torch.addcmul(targets, targets, errors, value=0.3 + 0.4 * kl)
        held_out = predicted.div_(predicted.sum(1, keepdim=True)).repeat(bank_count, 1, 1)
        weights = torch.ones(len(pack), architecture.parameter_count)
        return Candidate(replace(pack, architecture=architecture, weights=weights), held_out, 0)


@cache
def _prepare_tensors(cv: Any) -> tuple[Any, torch.Tensor, torch.Tensor]:
    targets = torch.tensor(judged_rows(cv.validation._truths)).float()
    noise = torch.rand(2 * targets.numel(), generator=torch.Generator().manual_seed(0)) * 2 - 1
    return cv.training(Hyperparameters(), 0).pack, targets, noise


def _log_event(name: str) -> None:
    with Path(os.environ[_EVENTS_VARIABLE]).open("a") as file:
        print(json.dumps([os.getpid(), time.time(), name]), file=file)


class _MeasurementComplete(Exception):
    pass


class _Recorder:
    """Times `trial_count` trials, from when every slot has a warm worker, and then ends the search."""

    def __init__(self, slot_count: int, trial_count: int) -> None:
        self.end_times: list[tuple[float, float]] = []
        """The clock and this process's CPU time."""
        self._slot_count = slot_count
        self._trial_count = trial_count
        self._warm_up_count: int | None = None

    def log_info(self, text: str) -> None:
        print(text, file=sys.stderr)

    def update_status(self, status: Any) -> None:
        running_count = status.running if IS_RELEASE else status.running_count
        if self._warm_up_count is None and running_count == self._slot_count:
            self._warm_up_count = 5 * self._slot_count

    def log_debug(self, _: object) -> None:
        if self._warm_up_count == 0:
            self.end_times.append((time.time(), time.process_time()))
        elif self._warm_up_count:
            self._warm_up_count -= 1
        if len(self.end_times) > self._trial_count:
            raise _MeasurementComplete

    note, log, status = log_info, log_debug, update_status
    """The release's names."""


def search(data: Path, out: Path, slot_count: int, seconds: float, trial_count: int) -> dict[str, Any]:
    """Starts or resumes the search in `out`."""
    phase.TrialJob = StandIn
    settings = read_settings(SPACE_FILE, data=data)
    settings = replace(settings, trials=10**6, confirm=replace(settings.confirm, finalists=1))
    recorder = _Recorder(slot_count, trial_count)
    options = Options(out, address="local", device="cpu")
    time_budget = (budget.Budget if IS_RELEASE else budget.TimeBudget)(None)
    with tempfile.NamedTemporaryFile("r") as events:
        os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"CPU": slot_count})
        os.environ.update({_SECONDS_VARIABLE: str(seconds), _EVENTS_VARIABLE: events.name})
        with suppress(_MeasurementComplete):
            run_search(load_dataset(settings.data), settings, options, time_budget, recorder, baselines=())
        return {"ends": recorder.end_times, "events": [json.loads(line) for line in events]}

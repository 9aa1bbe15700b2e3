"""One trial, as it runs on a worker."""

from collections.abc import Callable
from dataclasses import dataclass, field
from hashlib import sha256
from time import monotonic
from typing import Self

import numpy as np
import torch
from torch import Tensor

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import CPU
from tabmixer.runs.candidates import Candidate, judged_rows
from tabmixer.runs.stop_reasons import StopReason
from tabmixer.search.selection import sample_screening_rows
from tabmixer.spec.settings import AshaSettings, Settings
from tabmixer.spec.space import Params
from tabmixer.training.cross_validation import CrossValidation, EarlyStopping
from tabmixer.training.curve import Curve
from tabmixer.training.streams import derived_seed
from tabmixer.training.validation import Diverged, some_members
from tabmixer.workers.jobs import Job, Reports


@dataclass
class TrialReport:
    parameter_count: int | None
    """Per member."""
    curve: Curve = field(default_factory=Curve)
    seconds: float = 0.0
    stop_reason: StopReason | None = None
    """Set in the final report, as are the fields below. A trial that the driver stopped says `TIME_BUDGET`."""
    detail: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """At the best epoch."""
    length: float = 0.0
    """In epochs, with the fraction of one that was cut short."""
    best_length: float = 0.0
    screening_predictions: Tensor | None = None
    """A sample of the candidate's out-of-fold predictions, if there is a candidate."""


@dataclass(frozen=True)
class TrialJob(Job):
    number: int
    hyperparameters: Hyperparameters
    seed: int
    asha: AshaSettings
    bank_count: int

    @classmethod
    def from_params(cls, number: int, params: Params, settings: Settings) -> Self:
        """The seed depends on the configuration alone, so a retry repeats the trial and an ensemble's seeds differ."""
        digest = sha256(repr(settings.space.key(params)).encode()).digest()
        seed = derived_seed(settings.seed, *digest[:4])
        return cls(number, settings.space.hyperparameters(params), seed, settings.asha, settings.confirm.banks)

    def estimate_memory_bytes(self, cv: CrossValidation) -> int:
        return cv.estimate_memory_bytes(self.hyperparameters, len(cv.folds))

    def run(self, cv: CrossValidation, is_heartbeat_due: Callable[[], bool]) -> Reports[TrialReport | Candidate]:
        """Reports at each rung, at each heartbeat and at the end. The candidate follows if the driver continues."""
        start_time = monotonic()
        rungs = self.asha.rungs()
        report = TrialReport(cv.folds.architecture(self.hyperparameters).parameter_count)
        candidate = None
        try:
            stopping = EarlyStopping(cv.training(self.hyperparameters, self.seed), cv.validation, report.curve)
            for _ in stopping.steps(self.asha.max_epochs, self.asha.patience):
                if is_heartbeat_due() or (rungs and rungs[0] <= report.curve.last_epoch):
                    rungs = [rung for rung in rungs if rung > report.curve.last_epoch]
                    report.seconds = monotonic() - start_time
                    if (yield report):
                        report.stop_reason = StopReason.TIME_BUDGET
                        break
            candidate = self._complete_report(cv, stopping, report)
        except Diverged as error:
            report.stop_reason = StopReason.DIVERGED
            report.detail = str(error)
        except MemoryError as error:
            report.stop_reason = StopReason.OUT_OF_MEMORY
            report.detail = str(error)
        report.seconds = monotonic() - start_time
        yield from send_result(report, candidate)

    def _complete_report(self, cv: CrossValidation, stopping: EarlyStopping, report: TrialReport) -> Candidate:
        training = stopping.training
        if training.progress > report.curve.last_epoch:
            stopping.score()
        if training.epochs_done == self.asha.max_epochs:
            report.stop_reason = StopReason.MAX_EPOCHS
        report.stop_reason = report.stop_reason or StopReason.NO_IMPROVEMENT
        predictions_by_bank = []
        for log_p in cv.under_banks(stopping.best, training.scaled, self.seed, self.bank_count):
            report.metrics = report.metrics or cv.validation.six_metrics(log_p)
            predictions_by_bank.append(judged_rows(cv.validation.by_fold(log_p)))
        report.length = training.progress
        report.best_length = stopping.best_progress
        pack = stopping.best
        if on_all_rows := len(pack) > len(cv.validation.rows):
            cv.require_fit(training)
            pack = some_members(pack, slice(-1, None))
        return Candidate(pack.to(CPU), torch.tensor(np.stack(predictions_by_bank)).float(), self.seed, on_all_rows)


def send_result(report: TrialReport, candidate: Candidate | None) -> Reports[TrialReport | Candidate]:
    """The final report has enough to screen the candidate, whose megabytes travel only if the pool admits it."""
    if candidate:
        report.screening_predictions = sample_screening_rows(candidate.held_out[:1])
    yield report
    if candidate:
        yield candidate

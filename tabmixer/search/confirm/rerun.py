"""Training a trial's configuration again, on a worker: on folds to confirm it, or on all rows for the saved model.

Both train for exactly the trial's best length. Choosing the epoch again would bring its luck back.
"""

from abc import abstractmethod
from collections.abc import Callable, Generator
from dataclasses import dataclass, field, replace
from statistics import fmean
from time import monotonic

import torch

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import CPU
from tabmixer.model.pack import Pack
from tabmixer.runs.stop_reasons import StopReason
from tabmixer.training.cross_validation import CrossValidation
from tabmixer.training.fit import Training
from tabmixer.training.validation import Diverged, require_convergence
from tabmixer.workers.jobs import Job, Reports

NO_TIME = "there was no time to train it again"


@dataclass(frozen=True)
class RerunReport:
    """The last one. Before it, a heartbeat is None."""

    bank_kl: list[float] = field(default_factory=list)
    """Mean held-out KL under each noise bank."""
    noiseless_kl: float = 0.0
    fold_weights: list[float] | None = None
    """How those means weigh the folds."""
    pack: Pack | None = None
    problem: str = ""
    stop_reason: StopReason | None = None
    """These two say why there is no result."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Rerun(Job):
    number: int
    hyper: Hyperparameters
    epochs: float
    seed: int

    def run(self, cv: CrossValidation, is_heartbeat_due: Callable[[], bool]) -> Reports[RerunReport | None]:
        started = monotonic()
        try:
            cv, training = self._begin(cv)
            report = self._result(cv, training) if (yield from self._train(training, is_heartbeat_due)) else None
        except Diverged as error:
            report = RerunReport(problem=f"diverged with a new seed: {error}", stop_reason=StopReason.DIVERGED)
        except MemoryError as error:
            report = RerunReport(problem=f"ran out of memory: {error}", stop_reason=StopReason.OUT_OF_MEMORY)
        report = report or RerunReport(problem=NO_TIME, stop_reason=StopReason.TIME_BUDGET)
        yield replace(report, seconds=monotonic() - started)

    def _train(self, training: Training, is_heartbeat_due: Callable[[], bool]) -> Generator[None, bool | None, bool]:
        """Returns whether it was let finish."""
        for _ in training.steps(self.epochs):
            if is_heartbeat_due() and (yield None):
                return False
        return True

    @abstractmethod
    def _begin(self, cv: CrossValidation) -> tuple[CrossValidation, Training]: ...

    @abstractmethod
    def _result(self, cv: CrossValidation, training: Training) -> RerunReport: ...


@dataclass(frozen=True)
class ConfirmJob(Rerun):
    folds: int
    """The first so many."""
    banks: int

    def estimate_memory_bytes(self, cv: CrossValidation) -> int:
        return cv.estimate_memory_bytes(self.hyper, self.folds)

    def _begin(self, cv: CrossValidation) -> tuple[CrossValidation, Training]:
        cv = cv.first(self.folds)
        return cv, cv.training(self.hyper, self.seed)

    def _result(self, cv: CrossValidation, training: Training) -> RerunReport:
        pack, scaled, validation = training.pack, training.scaled, cv.validation
        bank_kl = [validation.mean_kl(p) for p in cv.under_banks(pack, scaled, self.seed, self.banks)]
        require_convergence(fmean(bank_kl), training)
        if not pack.is_noisy:
            return RerunReport(bank_kl * self.banks, bank_kl[0], validation.fold_weights)
        noiseless = validation.predict(replace(pack, bank=torch.zeros_like(pack.bank)), scaled)
        return RerunReport(bank_kl, validation.mean_kl(noiseless), validation.fold_weights)


@dataclass(frozen=True)
class RefitJob(Rerun):
    members: int

    def estimate_memory_bytes(self, cv: CrossValidation) -> int:
        return cv.estimate_memory_bytes(self.hyper, self.members)

    def _begin(self, cv: CrossValidation) -> tuple[CrossValidation, Training]:
        return cv, cv.training_on_all_rows(self.hyper, self.seed, self.members)

    def _result(self, cv: CrossValidation, training: Training) -> RerunReport:
        cv.require_fit(training)
        return RerunReport(pack=training.pack.to(CPU))

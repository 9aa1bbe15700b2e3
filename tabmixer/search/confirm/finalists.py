"""What confirmation finds out about the best trials, and which of them wins."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from tabmixer.runs.summary import Finalist
from tabmixer.runs.trial_record import TrialRecord
from tabmixer.search.confirm.rerun import RerunReport


def finalist(trial: TrialRecord, **findings: Any) -> Finalist:
    return Finalist(trial=trial.number, epochs=trial.best_epoch or 0, search_kl=trial.score, **findings)


def judged(trial: TrialRecord, reports: Sequence[RerunReport], folds: int) -> Finalist:
    """From a report for each seed."""
    if problem := next((report.problem for report in reports if report.problem), ""):
        return finalist(trial, problem=problem, seeds=len(reports), folds=folds)
    fold_kl = trial.fold_kl
    on_these_folds = fmean(fold_kl[:folds], reports[0].fold_weights)
    scale = trial.score / on_these_folds if folds < len(fold_kl) and on_these_folds > 0 else 1.0
    by_seed = [scale * fmean(report.bank_kl) for report in reports]
    return finalist(
        trial,
        confirmed_kl=fmean(by_seed),
        seed_spread=stdev(by_seed) if len(by_seed) > 1 else None,
        bank_spread=scale * fmean(stdev(r.bank_kl) for r in reports) if len(reports[0].bank_kl) > 1 else None,
        noiseless_kl=scale * fmean(report.noiseless_kl for report in reports),
        seeds=len(reports),
        folds=folds,
    )


def winner_of(finalists: Sequence[Finalist]) -> Finalist | None:
    """The lowest confirmed score wins. With none, it is the best trial that has not been seen to fail."""
    confirmed = [one for one in finalists if one.confirmed_kl is not None]
    untried = min((one for one in finalists if not one.has_failed), key=lambda one: one.search_kl, default=None)
    return min(confirmed, key=lambda one: (one.confirmed_kl, one.trial), default=untried)

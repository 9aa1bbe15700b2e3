"""The Optuna study in SQLite, which is the only record of a search."""

import json
import math
import sqlite3
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import URL
from sqlalchemy.exc import DatabaseError

from tabmixer.atomic import replacing
from tabmixer.errors import RunError, first_cause
from tabmixer.runs.folder import FORMAT_VERSION
from tabmixer.runs.journal import PatientConnection, begin_logging_ahead, logging_ahead
from tabmixer.runs.stop_reasons import CONFIGURATION_FAILURES, StopReason
from tabmixer.runs.study_file import LOCK_WAIT_SECONDS, STUDY_NAME, quiet_optuna
from tabmixer.runs.trial_record import Origin, TrialRecord
from tabmixer.runs.trial_tables import TrialTables
from tabmixer.search.pruner import AshaPruner
from tabmixer.search.trial import TrialReport
from tabmixer.spec.settings import AshaSettings
from tabmixer.spec.space import Params
from tabmixer.training.curve import Curve

RetrainingType = Literal["recovery", "refit"]

_STATE_BY_STOP_REASON = {
    StopReason.MAX_EPOCHS: TrialState.COMPLETE,
    StopReason.NO_IMPROVEMENT: TrialState.COMPLETE,
    StopReason.TIME_BUDGET: TrialState.COMPLETE,
    # Not FAIL: TPE ignores failed trials, and would be drawn to where they fail.
    StopReason.ASHA: TrialState.PRUNED,
    StopReason.DIVERGED: TrialState.PRUNED,
    StopReason.OUT_OF_MEMORY: TrialState.PRUNED,
}
_CURVE_EPOCHS = frozenset(factor * 2**power for factor in (2, 3) for power in range(17)) | {1}
"""Each point is a row, so the dashboard's curve thins out. The attribute `curve` has every epoch."""


class Study:
    """It is read once and then kept in memory, since a run directory has only one writer.

    Changes to trials are written in one transaction, up to the next `commit`.
    """

    def __init__(self, storage: RDBStorage, database: sqlite3.Connection, asha: AshaSettings) -> None:
        self._storage = storage
        self._id = storage.get_study_id_from_name(STUDY_NAME)
        self._tables = TrialTables(database, self._id)
        self.attributes: dict[str, Any] = storage.get_study_user_attrs(self._id)
        self._optuna_trials = storage.get_all_trials(self._id, deepcopy=False)
        self._records = list(map(TrialRecord.from_optuna, self._optuna_trials))
        self._pruner = AshaPruner(asha, (trial for trial in self._optuna_trials if trial.state != TrialState.FAIL))

    def commit(self) -> None:
        self._tables.commit()

    def set_attribute(self, name: str, value: Any) -> None:
        # Optuna's storage has a connection of its own, which our open transaction would block.
        self.commit()
        self._storage.set_study_user_attr(self._id, name, value)
        self.attributes[name] = json.loads(json.dumps(value))

    def get_trials(self, *states: TrialState) -> list[TrialRecord]:
        return [trial for trial in self._records if not states or trial.state in states]

    def get_trial(self, number: int) -> TrialRecord:
        return self._records[number]

    def get_optuna_trial(self, number: int) -> FrozenTrial:
        return self._optuna_trials[number]

    def get_ranked_trials(self) -> list[TrialRecord]:
        """The trials that may win, best first."""
        return sorted(self.get_trials(TrialState.COMPLETE), key=lambda trial: trial.score)

    def explain_missing_model(self) -> str:
        counts = Counter(trial.stop_reason for trial in self._records)
        reasons = ", ".join(f"{reason}: {count}" for reason, count in counts.items())
        detail = next((trial.detail for trial in reversed(self._records) if trial.detail), "")
        return f"no trial was completed ({reasons}), so there is no model. The last one: {detail}"

    def start_trial(
        self,
        params: Params,
        distributions: dict[str, BaseDistribution],
        origin: Origin = Origin.SAMPLED,
        retry_of: int | None = None,
    ) -> TrialRecord:
        attributes = TrialRecord(len(self._records), params, origin=origin, retry_of=retry_of).to_attributes()
        self._optuna_trials.append(self._tables.begin(params, distributions, attributes))
        self._records.append(TrialRecord.from_optuna(self._optuna_trials[-1]))
        return self._records[-1]

    def should_prune(self, number: int, curve: Curve) -> bool:
        """Records the trial's progress, and lets ASHA decide if it has reached a rung."""
        trial = self._optuna_trials[number]
        should_prune, rungs = self._pruner.evaluate_rungs(trial, curve.last_epoch, curve.best_kl or 0.0)
        # The points of a rerun are written only if its result replaces the recorded one.
        is_running = trial.state == TrialState.RUNNING
        points = _get_points(curve, trial.last_step or 0, includes_last=bool(rungs)) if is_running else {}
        self._tables.advance(trial, points, rungs)
        return should_prune

    def finish_trial(self, number: int, report: TrialReport, worker_description: str) -> TrialRecord:
        """If the trial has already finished, `report` is from a rerun, and replaces its result."""
        assert report.stop_reason
        trial = self._optuna_trials[number]
        previous = self._records[number]
        curve = report.curve
        points = _get_points(curve, 0, includes_last=True) | ({} if previous.is_finished else trial.intermediate_values)
        if has_failed := report.stop_reason in CONFIGURATION_FAILURES:
            # So that its good early epochs do not attract the sampler.
            points[curve.last_epoch + 1] = math.nan
        is_partial = bool(report.length % 1)
        record = replace(
            previous,
            state=_STATE_BY_STOP_REASON[report.stop_reason],
            value=None if has_failed else curve.best_kl,
            stop_reason=report.stop_reason,
            detail=report.detail,
            worker=worker_description,
            best_epoch=curve.best_epoch,
            epoch_count=curve.last_epoch,
            partial_length=report.length if is_partial else None,
            partial_best_length=report.best_length if is_partial else None,
            fold_kl=curve.best_fold_kl,
            metrics=report.metrics,
            curve=[float(f"{kl:.6g}") for kl in curve.kl.values()],
            parameter_count=report.parameter_count,
            seconds=round(report.seconds, 3),
            rerun_count=previous.rerun_count + previous.is_finished,
        )
        return self._write_result(record, points)

    def set_trial_detail(self, number: int, detail: str) -> None:
        record = replace(self._records[number], detail=detail)
        self._write_result(record, dict(self._optuna_trials[number].intermediate_values))

    def fail_trial(
        self, number: int, stop_reason: StopReason, detail: str = "", worker_description: str = ""
    ) -> TrialRecord:
        # Its own retry would compete against it.
        self._pruner.remove_trial(self._optuna_trials[number])
        record = replace(self._records[number], state=TrialState.FAIL, stop_reason=stop_reason)
        return self._write_result(replace(record, detail=detail, worker=worker_description), {})

    def fail_running_trials(self) -> None:
        for trial in self.get_trials(TrialState.RUNNING):
            self.fail_trial(trial.number, StopReason.INTERRUPTED)
        self.commit()

    def get_diverged_trials(self, retraining_type: RetrainingType) -> list[int]:
        """Those whose retraining diverged. Its seed is fixed, so another attempt would diverge too."""
        return [trial for name, trial in self.attributes.get("diverged_retraining", []) if name == retraining_type]

    def add_diverged_trial(self, retraining_type: RetrainingType, number: int) -> None:
        entries = self.attributes.get("diverged_retraining", [])
        self.set_attribute("diverged_retraining", [*entries, [retraining_type, number]])

    def clear_retraining_results(self, number: int) -> None:
        """Drops all that was derived from the trial's result, before a rerun replaces that."""
        self.set_attribute("ensemble", {})
        finalists = self.attributes.get("finalists", [])
        self.set_attribute("finalists", [finalist for finalist in finalists if finalist["trial"] != number])
        if entries := self.attributes.get("diverged_retraining"):
            self.set_attribute("diverged_retraining", [[name, trial] for name, trial in entries if trial != number])

    def _write_result(self, record: TrialRecord, points: dict[int, float]) -> TrialRecord:
        trial = self._optuna_trials[record.number]
        self._tables.end(trial, record.state, record.value, points, record.to_attributes())
        self._records[record.number] = TrialRecord.from_optuna(trial)
        return self._records[record.number]


def _get_points(curve: Curve, after_epoch: int, includes_last: bool) -> dict[int, float]:
    """The best KL so far, at the epochs beyond `after_epoch` that the dashboard shows."""
    last_epoch = curve.last_epoch if includes_last else None
    best_so_far = zip(curve.kl, accumulate(curve.kl.values(), min), strict=True)
    return {
        epoch: kl
        for epoch, kl in best_so_far
        if epoch > after_epoch and (epoch in _CURVE_EPOCHS or epoch == last_epoch)
    }


def create_study(path: Path, attributes: dict[str, Any]) -> None:
    """The file appears whole or not at all."""
    with replacing(path) as draft, _connected(draft) as storage, quiet_optuna():
        study = optuna.create_study(study_name=STUDY_NAME, storage=storage, direction="minimize")
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            study.set_metric_names(["held-out KL"])
        for name, value in {**attributes, "format_version": FORMAT_VERSION}.items():
            study.set_user_attr(name, value)
        # Now, before a reader can hold the change up.
        begin_logging_ahead(draft)


@contextmanager
def open_study(path: Path, asha: AshaSettings) -> Iterator[Study]:
    """For writing. The file must be known to be ours, since Optuna adds its tables to any database."""
    with (
        _connected(path, logging_ahead(path)) as storage,
        closing(sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, factory=PatientConnection)) as database,
    ):
        yield (study := Study(storage, database, asha))
        study.commit()


@contextmanager
def _connected(path: Path, journal: AbstractContextManager[None] | None = None) -> Iterator[RDBStorage]:
    url = URL.create("sqlite", database=str(path.absolute())).render_as_string()
    connecting = {"timeout": LOCK_WAIT_SECONDS, "factory": PatientConnection}
    try:
        with journal or nullcontext():
            storage = RDBStorage(url, engine_kwargs={"connect_args": connecting})
            try:
                yield storage
            finally:
                storage.remove_session()
                storage.engine.dispose()
    except (DatabaseError, sqlite3.DatabaseError, optuna.exceptions.StorageInternalError) as error:
        raise RunError(f"cannot use {path}: {first_cause(error)}") from error

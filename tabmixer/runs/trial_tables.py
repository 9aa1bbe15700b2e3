"""Writing trials into Optuna's tables in study.db, one transaction for each batch of events.

Optuna's own storage takes a transaction, and a millisecond or two, for every single value.
"""

import json
import math
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from time import monotonic
from typing import Any

from optuna.distributions import BaseDistribution, distribution_to_json
from optuna.trial import FrozenTrial, TrialState

SYNC_INTERVAL_SECONDS = 0.25

_COLUMNS = {
    "trial_params": "param_name, param_value, distribution_json",
    "trial_values": "objective, value, value_type",
    "trial_intermediate_values": "step, intermediate_value, intermediate_value_type",
    "trial_user_attributes": "key, value_json",
    "trial_system_attributes": "key, value_json",
}
_encode_distribution = cache(distribution_to_json)
_NOT_FINITE = {"nan": "NAN", "inf": "INF_POS", "-inf": "INF_NEG"}


class TrialTables:
    """Each change is made to the open transaction and to the given trial, which stays as Optuna would read it."""

    def __init__(self, database: sqlite3.Connection, study_id: int) -> None:
        self._database, self._study_id = database, study_id
        self._uses_wal = database.execute("pragma journal_mode").fetchone() == ("wal",)
        database.execute(f"pragma synchronous = {'normal' if self._uses_wal else 'full'}")
        self._has_unsynced_result = False
        self._sync_time = -math.inf
        self._id_of = dict(database.execute("select number, trial_id from trials where study_id = ?", [study_id]))

    def begin(
        self, params: Mapping[str, Any], distributions: dict[str, BaseDistribution], attributes: Mapping[str, Any]
    ) -> FrozenTrial:
        number, now = len(self._id_of), datetime.now(UTC)
        internal = [(name, kind.to_internal_repr(params[name]), kind) for name, kind in distributions.items()]
        with self._rollback_on_error():
            trial_id = self._database.execute(
                "insert into trials (number, study_id, state, datetime_start) values (?, ?, 'RUNNING', ?)",
                [number, self._study_id, _stored_time(now)],
            ).lastrowid
            assert trial_id is not None
            self._id_of[number] = trial_id
            trial = FrozenTrial(
                number=number,
                trial_id=trial_id,
                state=TrialState.RUNNING,
                value=None,
                datetime_start=_local_time(now),
                datetime_complete=None,
                params={name: kind.to_external_repr(value) for name, value, kind in internal},
                distributions=distributions,
                user_attrs={},
                system_attrs={},
                intermediate_values={},
            )
            self._put("trial_params", trial, [(name, at, _encode_distribution(kind)) for name, at, kind in internal])
            self._put_attributes("trial_user_attributes", trial, trial.user_attrs, attributes)
        return trial

    def advance(self, trial: FrozenTrial, points: Mapping[int, float], rungs: Mapping[str, float]) -> None:
        with self._rollback_on_error():
            self._put_points(trial, points)
            self._put_attributes("trial_system_attributes", trial, trial.system_attrs, rungs)

    def end(
        self,
        trial: FrozenTrial,
        state: TrialState,
        value: float | None,
        points: Mapping[int, float],
        attributes: Mapping[str, Any],
    ) -> None:
        """A trial that has already ended loses its earlier result."""
        now = datetime.now(UTC)
        with self._rollback_on_error():
            if trial.state.is_finished():
                self._delete_result(trial)
            self._put_points(trial, points)
            self._put_attributes("trial_user_attributes", trial, trial.user_attrs, attributes)
            self._put("trial_values", trial, [] if value is None else [(0, *_stored_number(value))])
            self._database.execute(
                "update trials set state = ?, datetime_complete = ? where trial_id = ?",
                [state.name, _stored_time(now), self._id_of[trial.number]],
            )
        self._has_unsynced_result = self._uses_wal
        trial.state, trial.value, trial.datetime_complete = state, value, _local_time(now)

    def commit(self) -> None:
        """Every commit survives a kill. Results also survive a power cut after at most `SYNC_INTERVAL_SECONDS`."""
        self._database.commit()
        if self._has_unsynced_result and monotonic() - self._sync_time >= SYNC_INTERVAL_SECONDS:
            self._database.execute("pragma wal_checkpoint(passive)").fetchall()
            self._has_unsynced_result = False
            self._sync_time = monotonic()

    @contextmanager
    def _rollback_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._database.rollback()
            raise

    def _delete_result(self, trial: FrozenTrial) -> None:
        for table in "trial_values", "trial_intermediate_values", "trial_user_attributes":
            self._database.execute(f"delete from {table} where trial_id = ?", [self._id_of[trial.number]])
        trial.intermediate_values.clear()
        trial.user_attrs.clear()

    def _put_points(self, trial: FrozenTrial, points: Mapping[int, float]) -> None:
        self._put("trial_intermediate_values", trial, [(step, *_stored_number(kl)) for step, kl in points.items()])
        trial.intermediate_values.update(points)

    def _put_attributes(self, table: str, trial: FrozenTrial, held: dict[str, Any], new: Mapping[str, Any]) -> None:
        rows = [(name, json.dumps(value)) for name, value in new.items()]
        self._put(table, trial, rows)
        held.update((name, json.loads(text)) for name, text in rows)

    def _put(self, table: str, trial: FrozenTrial, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            self._database.executemany(
                f"insert or replace into {table} (trial_id, {_COLUMNS[table]}) values (?{', ?' * len(rows[0])})",
                [(self._id_of[trial.number], *row) for row in rows],
            )


def _stored_number(value: float) -> tuple[float | None, str]:
    return (value, "FINITE") if math.isfinite(value) else (None, _NOT_FINITE[str(value)])


def _stored_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S.%f}"


def _local_time(time: datetime) -> datetime:
    return time.astimezone().replace(tzinfo=None)

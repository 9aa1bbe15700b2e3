"""Reading study.db without changing it."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.storages import RDBStorage
from sqlalchemy import NullPool

from tabmixer.errors import InputError, first_cause, reading
from tabmixer.runs.folder import RunFolder, require_known_format
from tabmixer.runs.trial_record import TrialRecord

STUDY_NAME = "tabmixer"
LOCK_WAIT_SECONDS = 60


class StudyFile:
    def __init__(self, folder: RunFolder, storage: type[RDBStorage] = RDBStorage) -> None:
        if not folder.study.is_file():
            nearby = " or ".join(map(str, runs_near(folder.path)[:3]))
            hint = f"Did you mean {nearby}?" if nearby else "Give the folder that a search writes to."
            raise InputError(f"{folder.path} is not a run folder: there is no {folder.study}. {hint}")
        self._path = folder.study
        # No pool: each of a dashboard's requests has a thread of its own, which would keep its connection.
        engine = {"creator": self._connect, "poolclass": NullPool}
        with self._reading():
            self.storage = storage("sqlite://", engine, skip_compatibility_check=True, skip_table_creation=True)
            ours = [study for study in self.storage.get_all_studies() if study.study_name == STUDY_NAME]
        if not ours or "format_version" not in ours[0].user_attrs:
            raise InputError(f"{folder.study} was not written by tabmixer")
        self.id, self.attributes = self.storage.get_study_id_from_name(STUDY_NAME), dict[str, Any](ours[0].user_attrs)
        require_known_format(self.attributes["format_version"], folder.study)

    def get_trials(self) -> list[TrialRecord]:
        with self._reading():
            return list(map(TrialRecord.from_optuna, self.storage.get_all_trials(self.id, deepcopy=False)))

    def get_distributions(self) -> dict[str, BaseDistribution]:
        """Those of the first trial, since a study's space never changes."""
        with self._reading():
            return self.storage.get_trial(
                self.storage.get_trial_id_from_study_id_trial_number(self.id, 0)
            ).distributions

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with reading(f"{self._path} cannot be read as a study"):
            try:
                yield
            except optuna.exceptions.StorageInternalError as error:  # Its own message guesses, and wrongly.
                raise first_cause(error) from None

    def _connect(self) -> sqlite3.Connection:
        # Not mode=ro, under which SQLite cannot undo the half-written transaction of a search that was killed.
        address = f"{self._path.absolute().as_uri()}?mode=rw"
        database = sqlite3.connect(address, uri=True, timeout=LOCK_WAIT_SECONDS, check_same_thread=False)
        database.execute("pragma query_only = on")
        return database


@contextmanager
def quiet_optuna() -> Iterator[None]:
    """Optuna announces every study that it creates."""
    level = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(level)


def runs_near(path: Path) -> list[Path]:
    """People give a file in the run's folder, or the folder above it."""
    studies = [RunFolder(path.parent).study, *sorted(path.glob("*/study.db"))] if path.exists() else []
    return [study.parent for study in studies if study.is_file()]

"""Writing to study.db while others read it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from time import sleep

import psutil

_LOCAL_FILE_SYSTEMS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "overlay", "tmpfs", "apfs", "hfs"}
"""A write-ahead log needs memory that all users of the file share, which several hosts do not."""
_RETRY_SECONDS = 0.1


class PatientConnection(sqlite3.Connection):
    """Without a write-ahead log a reader holds up every commit, which then waits for as long as that takes."""

    def commit(self) -> None:
        while True:
            try:
                return super().commit()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                    raise


def begin_logging_ahead(path: Path) -> bool:
    """With a write-ahead log, no reader holds up a write. Returns False if one holds up the change itself."""
    return not _is_local(path) or _set_journal(path, "wal")


@contextmanager
def logging_ahead(path: Path) -> Iterator[None]:
    """Afterwards the study is one file again, which also opens in a read-only folder."""
    while not begin_logging_ahead(path):
        sleep(_RETRY_SECONDS)
    try:
        yield
    finally:
        with suppress(sqlite3.Error):
            _set_journal(path, "delete")


def _set_journal(path: Path, mode: str) -> bool:
    try:
        with closing(sqlite3.connect(path, timeout=1)) as database:
            database.execute(f"pragma journal_mode = {mode}")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            return False
        raise
    return True


def _is_local(path: Path) -> bool:
    mounts = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    return next((mounts[folder] for folder in path.resolve().parents if folder in mounts), "") in _LOCAL_FILE_SYSTEMS

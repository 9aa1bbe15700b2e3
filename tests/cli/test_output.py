import errno
import sqlite3
from contextlib import closing
from unittest.mock import Mock

import pytest

from tabmixer.cli.output import exit_code


def fill_database():
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("pragma max_page_count = 1")
        database.execute("create table trials (number)")


def raise_wrapped_error():
    raise RuntimeError("The Ray Tune run failed.") from OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(("work", "message"), [(fill_database, "disk is full"), (raise_wrapped_error, "No space left")])
def test_a_full_disk_is_one_line(capsys, work, message):
    assert exit_code(work, resumes=True) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_any_other_error_keeps_its_traceback():
    with pytest.raises(KeyError):
        exit_code(Mock(side_effect=KeyError), resumes=True)

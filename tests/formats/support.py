"""Fixtures that released versions of tabmixer wrote."""

import shutil
from pathlib import Path

from tests.search.support import Search

FIXTURES = Path(__file__).parent


def copy_run(name, space_file, tmp_path):
    """A search in `tmp_path` whose output directory is a copy of the run `name`, beside its table."""
    search = Search(tmp_path, (FIXTURES / space_file).read_text())
    shutil.copytree(FIXTURES / name, search.out)
    shutil.copy(FIXTURES / "table.csv", tmp_path)
    return search

import pytest

from tests.search.support import Search


@pytest.fixture
def search(tmp_path):
    return Search(tmp_path)

import pytest

from tests.data.support import read


@pytest.fixture
def read_text(tmp_path):
    def read_text(content, name="d.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read(tmp_path / name, **options)

    return read_text

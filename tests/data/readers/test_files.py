import pytest

from tabmixer.data.readers.files import read_tables
from tabmixer.data.source import DataSource
from tests.data.support import TABLE_FORMATS, mixed_frame, write


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_max_row_count_splits_chunks_without_changing_them(tmp_path, suffix):
    source = DataSource(write(mixed_frame(), tmp_path / f"table.{suffix}"))
    (expected,), chunks = read_tables(source), list(read_tables(source, max_row_count=7))
    assert [len(chunk.rows) for chunk in chunks] == [7, 7, 7, 7, 2]
    assert [row for chunk in chunks for row in chunk.rows] == list(expected.rows)
    assert {chunk.notation for chunk in chunks} == {expected.notation}
    for name, column in expected.columns.items():
        assert [cell for chunk in chunks for cell in chunk.columns[name].to_pylist()] == column.to_pylist()

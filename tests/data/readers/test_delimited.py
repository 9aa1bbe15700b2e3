import weakref
from contextlib import suppress

import pytest

from tabmixer.data.readers import delimited
from tabmixer.data.source import DataSource
from tabmixer.errors import InputError


@pytest.mark.parametrize("last_line", ["", "1,2,3\n"])
@pytest.mark.parametrize("read", [next, list])
def test_arrow_holds_nothing_of_pythons_once_a_file_is_left(tmp_path, monkeypatch, read, last_line):
    """Or it can abort a command that exits just then."""
    (tmp_path / "table.csv").write_text("a,b\n" + "1,2\n" * 9 + last_line)
    handlers, parse_options = [], delimited.arrow_csv.ParseOptions

    def recording(**options):
        handlers.append(weakref.ref(options["invalid_row_handler"]))
        return parse_options(**options)

    monkeypatch.setattr(delimited.arrow_csv, "ParseOptions", recording)
    for _ in range(300):
        with suppress(InputError):
            read(delimited.read_delimited(tmp_path / "table.csv", DataSource(tmp_path / "table.csv")))
        assert handlers[-1]() is None

import openpyxl
import pytest
from openpyxl.styles import Font

from tabmixer import machine
from tabmixer.data.readers.workbook import _NON_EMPTY_CELL
from tabmixer.errors import InputError
from tests.data.support import numeric_frame, read, write


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 10**7)
    return write(numeric_frame(), tmp_path / "table.xlsx")


@pytest.mark.parametrize("cell", ["AMJ1048576", "XFD1048576", "A1048576"])
def test_a_formatted_empty_cell_does_not_extend_the_table(path, cell):
    expected, book = read(path).fingerprint, openpyxl.load_workbook(path)
    book.active[cell].font = book.create_sheet("notes")[cell].font = Font(bold=True)
    book.save(path)
    assert read(path).fingerprint == expected


def test_the_memory_limit_applies_to_the_bounding_box_of_the_values(path):
    book = openpyxl.load_workbook(path)
    book.active["ZZ1"] = book.active["A9000"] = 1
    book.active["AMJ1048576"].font = Font(bold=True)
    book.save(path)
    with pytest.raises(InputError, match="reaches cell ZZ9000 "):
        read(path)


def test_empty_cells_are_recognized_in_each_xml_form():
    empty = b'<c r="A1" s="1"/><c r="A2" s="1" /><c r="A3" s="1"></c><x:c s="1" r="A4">\n</x:c>'
    non_empty = b'<c r="B1"><v>1</v></c><x:c s="1" r="B2">\n<x:v>1</x:v></x:c><c r="B3" t="inlineStr"><is/></c>'
    assert _NON_EMPTY_CELL.findall(empty + non_empty) == [(b"B", b"1"), (b"B", b"2"), (b"B", b"3")]

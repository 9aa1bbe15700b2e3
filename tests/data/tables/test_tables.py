import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import machine
from tabmixer.data.in_memory import checked_dataset
from tabmixer.errors import InputError
from tabmixer.spreadsheet import as_text
from tests.data.support import FORMATS, LABELS, TABLE_FORMATS, mixed_frame, numeric_frame, read, write, write_sheets

NUMERIC, MIXED = numeric_frame(), mixed_frame()
CLEAN = NUMERIC.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
REFERENCE = checked_dataset("frames", NUMERIC.drop(columns=LABELS), NUMERIC[LABELS])


def with_cell(frame, row, column, value):
    frame = frame.astype({column: object}) if isinstance(value, str) else frame.copy()
    frame.loc[row, column] = value
    return frame


@pytest.mark.parametrize("suffix", FORMATS)
def test_the_same_numbers_in_every_format_give_identical_arrays(tmp_path, suffix):
    data = read(write(NUMERIC, tmp_path / f"d.{suffix}"))
    np.testing.assert_array_equal(data.X, NUMERIC.iloc[:, :3])
    np.testing.assert_array_equal(data.D, REFERENCE.D)
    assert data.fingerprint == REFERENCE.fingerprint


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_so_do_text_gaps_and_groups(tmp_path, suffix):
    data = read(write(MIXED, tmp_path / f"d.{suffix}"), group="patient")
    features = MIXED.drop(columns=["id", "patient", *LABELS])
    assert data.fingerprint == checked_dataset("frames", features, MIXED[LABELS], MIXED.patient).fingerprint
    assert data.fingerprint != checked_dataset("frames", features, MIXED[LABELS]).fingerprint
    assert data.columns.categories == {"colour": ("blue, dark", "green", "red")}
    assert (data.columns.ids, data.columns.group, data.groups.tolist()) == (("id",), "patient", [*np.arange(30) // 2])
    np.testing.assert_array_equal(data.X[6:9, :2], [[2, 0], [np.nan, 0], [0, 1]])
    assert "2 missing values" in data.notes[-1]


@given(st.lists(st.floats(-1e30, 1e30), min_size=1, max_size=20), st.sampled_from([",.", ";,", "\t.", ";."]))
def test_any_float_survives_a_text_file_exactly(tmp_path_factory, values, marks):
    frame = pd.DataFrame({"x": values, "label_a": 0.25, "label_b": 0.75})
    frame.to_csv(path := tmp_path_factory.getbasetemp() / "any.csv", index=False, sep=marks[0], decimal=marks[1])
    assert read(path).X[:, 0].tolist() == values


VARIANTS = {
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(-?\d)\.(\d+)", r'"\1,\2"', CLEAN),
    "byte-order mark and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "title": 'Survey, spring\n"second\nline"\n\n' + CLEAN,
    "padded title": "Survey,,,,,\n,,,,,\n" + CLEAN,
    "headings over the header": "who,,what,how,felt,\n" + CLEAN,
    "spaces and case": HEADER.upper().replace(",", " , ").replace("_", " ") + "\n" + BODY.replace(",", ", "),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "an index": NUMERIC.to_csv(),
    "minus signs": CLEAN.replace("-", "\N{MINUS SIGN}"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_file_as_people_save_it_gives_the_clean_result(read_text, variant):
    assert read_text(VARIANTS[variant]).fingerprint == REFERENCE.fingerprint


def test_a_file_without_a_header_loses_no_row(read_text):
    data = read_text(BODY, labels=("column_[4-6]",))
    assert (data.fingerprint, data.columns.named) == (REFERENCE.fingerprint, False)


def test_counts_and_percentages_are_normalised(read_text):
    data = read_text("x,label_a,label_b\n1,3,1\n2,75,25\n3,75%,25 %\n")
    assert data.D.tolist() == [[0.75, 0.25]] * 3
    assert data.notes[0].startswith("2 label rows did not sum to 1")


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("label_fear", -0.1, "is -0.1: degrees cannot be negative"),
        ("label_fear", np.nan, "is missing"),
        ("label_fear", "some", "is 'some', which is not a number"),
        ("dose", "high", "is 'high', which is not a number.*--text"),
        ("dose", "#DIV/0!", "is '#DIV/0!'"),
        ("dose", "1,234", "is '1,234', which is ambiguous"),
        ("dose", "5 mg", "is '5 mg'.*no unit"),
        ("dose", "inf", "is inf"),
    ],
)
def test_a_bad_cell_is_refused_with_its_row_and_column(tmp_path, suffix, column, value, message):
    with pytest.raises(InputError, match=f"d.{suffix}: row 7, column '{column}' {message}"):
        read(write(with_cell(NUMERIC, 5, column, value), tmp_path / f"d.{suffix}"))


def test_rows_are_counted_as_in_the_file_through_titles_blanks_and_chunks(read_text, tmp_path):
    rows = "0.123456789,0.5,0.5\n \n\n" * 60_000
    with pytest.raises(InputError, match="row 180004, column 'label_a' is -1"):
        read_text(f"Title\n\nx,label_a,label_b\n{rows}1,-1,0\n")
    sheet = [[], [None, "Title"], [None, "x", "label_a", "label_b"], [None, 1, 1, 1], [], [None, 2, -1, 0]]
    with pytest.raises(InputError, match="row 6, column 'label_a' is -1"):
        read(write_sheets(tmp_path / "d.xlsx", data=sheet))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows below the header"),
        (bytes(range(256)) * 9, "Name its encoding"),
        ((CLEAN.replace("age", "âge") + BODY * 99).encode() + "é,1,1,1,1,1".encode("cp1252"), "not utf-8 text"),
        (CLEAN.replace("dose", "age"), "columns 1 and 3 are both named 'age'"),
        (CLEAN + "1,2,3\n", "row 32 has 3 cells"),
        (CLEAN + "Total,1,1,9,9,9\n", "row 32 .*'Total'"),
        ("id,x,label_a,label_b\na,1,1,1\nb,2,1,1\nTotal,3,2,2\n", "row 4 starts with 'Total'"),
        ('x,label_a,label_b,note\n1,1,1,"open\n2,1,1,b\n', "row 2 opens a quotation mark"),
        ("x;label_a;label_b\n1.5;0,5;0,5\n", "is '1.5'.*decimal comma"),
        ("x\tlabel_a\tlabel_b\n1,234\t1\t2\n", "is '1,234', which is ambiguous"),
        ("x,label_a,label_b\n2024-02-30,1,2\n", "is '2024-02-30', which is not a date"),
        ("label_a,label_b\n1,2\n", "no column is left"),
    ],
    ids=range(13),
)
def test_a_file_that_is_unclear_is_refused_with_the_cause(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"labels": ()}, r"Likely: --labels 'label_\*'"),
        ({"labels": ("label_joy", "label_faer")}, "Did you mean 'label_fear'"),
        ({"labels": ("label_joy",)}, "at least 2 label columns"),
        ({"group": "label_joy"}, "cannot be in both labels and group"),
        ({"group": "colour"}, "row 9, column 'colour' is missing, but every row needs a group"),
        ({"sheet": "data"}, "has no sheets"),
    ],
)
def test_wrong_roles_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read(write(MIXED, tmp_path / "d.csv"), **options)


@pytest.mark.parametrize(
    ("content", "likely"),
    [
        ("size,sand,silt,wet clay,depth\n3,20,30,50,7\n4,10,10,80,2\n", "sand silt 'wet clay'"),
        ("rare,p_a,p_b\n0,0.1,0.9\n0,0.7,0.3\n", "'p_*'"),
        ("f1,f2,votes_a,votes_b\n1,2,3,4\n5,6,7,8\n", "'votes_*'"),
        ("is_a,is_b,yes,no\n1,0,0.2,0.8\n0,1,,\n0,1,0.6,0.4\n", "yes no"),
        ("p_a,p_b,kind_x,kind_y\n0.2,0.8,1,0\n0.7,0.3,0,1\n", "'p_*'"),
        ("p_a,x,p_b\n0.2,5,0.8\n0.7,6,0.3\n", "'p_*'"),
        ("men,women,x,yes,no\n40,60,-1,0.2,0.8\n45,55,2,0.7,0.3\n", "yes no, or --labels men women"),
        ("n_a,n_b,n_all\n" + "1,2,3\n5,1,6\n" * 3, "'n_*' --ignore n_all"),
    ],
)
def test_likely_labels_are_suggested(read_text, content, likely):
    with pytest.raises(InputError, match=re.escape(f"Likely: --labels {likely}.")):
        read_text(content, labels=())


@pytest.mark.parametrize("content", ["f1,f2,yes,no\n1,2,3,4\n5,6,7,9\n", "car_own,car_shared,bus\n1,2,3\n5,6,9\n"])
def test_nothing_is_suggested_where_it_would_be_a_wild_guess(read_text, content):
    with pytest.raises(InputError, match=r"data\.labels\. The columns are"):
        read_text(content, labels=())


def test_labels_come_in_the_order_of_their_list(read_text):
    for labels in ("label_calm", "Label Joy"), ("label_calm, label_joy",):
        assert read_text(CLEAN, labels=labels).columns.labels == ("label_calm", "label_joy")


def test_ids_are_never_dropped_or_used_in_silence(tmp_path):
    frame = NUMERIC.assign(
        name=[f"gene {n}" for n in range(30)], sampleID=np.arange(30) * 7, year=np.arange(1990, 2020)
    )
    data = read(path := write(frame, tmp_path / "d.csv"))
    assert data.columns.features == ("age", "body mass", "dose", "year")
    assert "ids: 'name', 'sampleID'" in data.notes[0]
    assert "like an id: 'year'" in data.notes[1]
    assert read(path, features=("age", "sampleid")).columns.features == ("age", "sampleID")
    assert read(path, ignore=("name", "sampleID", "year")).notes == ()


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
def test_numeric_codes_can_be_categories(tmp_path, suffix):
    frame = NUMERIC.assign(ward=[3, 10, np.nan] * 10)
    assert read(write(frame, tmp_path / f"d.{suffix}"), text=("ward",)).columns.categories == {"ward": ("10", "3")}


def test_values_that_look_alike_are_one_or_get_a_message(read_text):
    rows = "caf\u00e9,p1,1,1\ncafe\u0301 ,p1,1,1\nRed,p2,1,1\nred,P2,1,1\n"
    data = read_text("kind,who,label_a,label_b\n" + rows, group="who")
    assert data.columns.categories == {"kind": ("Red", "caf\u00e9", "red")}
    assert "'who' has both 'p2' and 'P2'" in data.notes[0]
    assert "'kind' has both 'Red' and 'red'" in data.notes[-1]


def test_the_largest_sheet_is_read_unless_one_is_named(tmp_path):
    rows = [list(NUMERIC.columns), *NUMERIC.values.tolist()]
    path = write_sheets(tmp_path / "d.xlsx", about=[], pilot=rows[:5], main=rows)
    assert (len(read(path).X), len(read(path, sheet="Pilot").X)) == (30, 4)
    assert "sheet 'main'" in read(path).notes[0]
    with pytest.raises(InputError, match="no sheet 'x', only 'about', 'pilot', 'main'"):
        read(path, sheet="x")
    with pytest.raises(InputError, match="sheet 'about' has no rows"):
        read(path, sheet="about")


def test_a_column_of_lists_must_be_ignored(tmp_path):
    path = write(NUMERIC.assign(extra=[[1, 2]] * 30), tmp_path / "d.parquet")
    with pytest.raises(InputError, match=r"column 'extra' .*of type list"):
        read(path)
    assert read(path, ignore=("extra",)).fingerprint == REFERENCE.fingerprint


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npz"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    path = write(NUMERIC, tmp_path / f"d.{suffix}")
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match="cannot be read as"):
        read(path)


@pytest.mark.parametrize("suffix", FORMATS)
def test_data_that_cannot_fit_in_memory_is_refused(tmp_path, monkeypatch, suffix):
    path = write(numeric_frame(300), tmp_path / f"d.{suffix}")
    monkeypatch.setattr(machine, "memory", lambda: 25_000)
    with pytest.raises(InputError, match="would need about"):
        read(path)


def test_a_far_away_cell_is_refused_before_the_sheet_is_expanded(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "d.xlsx")
    with pytest.raises(InputError, match="reaches cell XFD1048576"):
        read(tmp_path / "d.xlsx")


def test_only_what_could_be_a_formula_is_marked_as_text():
    for formula in "=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", " =A1":
        assert as_text(formula) == f"'{formula}"
    for plain in "007", "-5", "+1e-3", "a=b", "":
        assert as_text(plain) == plain

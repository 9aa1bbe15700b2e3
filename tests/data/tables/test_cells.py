"""What cells mean: gaps, thousands, dates, totals and rows without labels."""

import datetime
import shlex

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.cli.main import main
from tabmixer.data.in_memory import checked_dataset
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError
from tests.data.support import FORMATS, LABELS, TABLE_FORMATS, numeric_frame, read, write

NUMERIC = numeric_frame()
DAYS = pd.date_range("2021-03-01", periods=30, freq="5D")


def column_of(*cells, separator=";", degrees=("1", "3")):
    rows = [("x", "label_a", "label_b"), *((cell, *degrees) for cell in cells)]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("gap", [".", "?", "-", "..", "NA", "None"])
@pytest.mark.parametrize("count", [1, 20])
def test_marks_among_numbers_are_gaps(read_text, gap, count):
    data = read_text(column_of(*[gap] * count, "1.5", "2.5"))
    np.testing.assert_array_equal(data.X[:, 0], [np.nan] * count + [1.5, 2.5])


def test_many_numbers_are_no_categories_though_one_word_is_more_frequent(read_text):
    with pytest.raises(InputError, match="row 2, column 'x' is '<LOD'"):
        read_text(column_of(*["<LOD"] * 30, *map(str, np.arange(12) / 8)))


def test_none_and_na_are_words_among_words(read_text):
    data = read_text(column_of("None", "NA", "High", "", "-"))
    assert data.columns.categories == {"x": ("-", "High", "NA", "None")}
    np.testing.assert_array_equal(data.X[:, 0], [3, 2, 1, np.nan, 0])


@pytest.mark.parametrize(
    ("cells", "degrees", "options", "values"),
    [
        (["2,896", "640"], ("0.25", "0.75"), {}, [2896, 640]),
        (["2.896", "640"], ("0,25", "0,75"), {}, [2896, 640]),
        (["2,896", "640"], ("0,25", "0,75"), {}, [2.896, 640]),
        (["2,896", "1,234,567.5"], ("1", "3"), {}, [2896, 1234567.5]),
        (["2 896", "1\N{NARROW NO-BREAK SPACE}234,5", "1'000"], ("1", "3"), {}, [2896, 1234.5, 1000]),
        (["2,896", "640"], ("1", "3"), {"decimal": "point"}, [2896, 640]),
        (["2,896", "640"], ("1", "3"), {"decimal": "comma"}, [2.896, 640]),
    ],
)
def test_thousands_are_read_where_the_decimal_mark_is_known(read_text, cells, degrees, options, values):
    assert read_text(column_of(*cells, degrees=degrees), **options).X[:, 0].tolist() == values


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("cells", [["2,896", "640"], ["2.896", "640"], ["2,896", "0.5"], ["640"] * 300 + ["2,896"]])
def test_thousands_that_could_be_fractions_are_refused(read_text, separator, cells):
    with pytest.raises(InputError, match=r"ambiguous: it could be 2896 or 2\.896.*--decimal point"):
        read_text(column_of(*cells, separator=separator))


@given(st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=9), st.sampled_from([",.", ".,", " ,", "'."]))
def test_any_amount_survives_its_separators(tmp_path_factory, cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    (path := tmp_path_factory.getbasetemp() / "amounts.csv").write_text(column_of(*cells))
    assert read(path).X[:, 0].tolist() == [amount / 100 for amount in cents]


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d 00:00", "%d.%m.%Y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y", "%d%b%Y", "%FT02:00+02:00"]
)
def test_dates_in_any_usual_form_are_days(read_text, form):
    data = read_text(column_of(*DAYS.strftime(form), "NA"))
    np.testing.assert_array_equal(data.X[:, 0], [*range(18687, 18837, 5), np.nan])


@pytest.mark.parametrize("suffix", TABLE_FORMATS)
@pytest.mark.parametrize("dates", [DAYS, DAYS.date, DAYS + pd.Timedelta("90min")])
def test_dates_are_the_same_in_every_format_and_from_python(tmp_path, suffix, dates):
    frame = NUMERIC.assign(sampled=dates)
    expected = checked_dataset("frame", frame.drop(columns=LABELS), frame[LABELS])
    assert read(write(frame, tmp_path / f"d.{suffix}")).fingerprint == expected.fingerprint


@pytest.mark.parametrize(
    ("step", "cycles"), [("h", ["year", "week", "day"]), ("D", ["year", "week"]), ("7D", ["year"])]
)
def test_a_date_gives_its_trend_and_the_cycles_that_its_steps_can_show(step, cycles):
    data = checked_dataset("frame", pd.DataFrame({"on": pd.date_range("2021", periods=30, freq=step)}), NUMERIC[LABELS])
    encoding = Encoding.fit(data, np.arange(30))
    assert encoding.cycles == tuple(("on", cycle) for cycle in cycles)
    now, in_28_years = encoding.of_dataset(np.array([[18700.0], [18700 + 28 * 365 + 7]]))
    assert in_28_years[0] > now[0]
    np.testing.assert_allclose(in_28_years[1:], now[1:], atol=0.01)


def test_dates_whose_day_and_month_could_be_swapped_need_their_order(read_text):
    content = column_of("01/02/2021", "01/03/2021")
    with pytest.raises(InputError, match=r"column 'x'.*swapped.*--date-order day-first or --date-order month-first"):
        read_text(content)
    assert np.diff(read_text(content, date_order="day-first").X[:, 0]) == 28
    assert np.diff(read_text(content, date_order="month-first").X[:, 0]) == 1
    with pytest.raises(InputError, match="year-first"):
        read_text(column_of("21/03/14", "21/03/15"))


def test_merged_cells_give_each_row_their_value(tmp_path):
    book, farms = openpyxl.Workbook(), ["north"] * 3 + ["south"] * 2
    for row in [[None, "Harvest"], [None, "farm", "shares"], [None, None, "label_a", "label_b"]]:
        book.active.append(row)
    for farm in farms:
        book.active.append([None, farm, 1, 2])
    for cells in "B1:D1", "B2:B3", "C2:D2", "B4:B6", "B7:B8":
        book.active.merge_cells(cells)
    book.save(tmp_path / "d.xlsx")
    old = xlwt.Workbook()
    sheet = old.add_sheet("data")
    sheet.write_merge(1, 3, 0, 0, "north")
    sheet.write_merge(4, 5, 0, 0, "south")
    sheet.write(0, 0, "farm")
    for row, pair in enumerate([("label_a", "label_b"), *[(1, 2)] * 5]):
        sheet.write(row, 1, pair[0])
        sheet.write(row, 2, pair[1])
    old.save(tmp_path / "d.xls")
    for name in "d.xlsx", "d.xls":
        data = read(tmp_path / name)
        assert [data.columns.categories["farm"][int(code)] for code in data.X[:, 0]] == farms


@pytest.mark.parametrize("suffix", FORMATS)
def test_rows_without_labels_are_left_out_and_located(tmp_path, suffix):
    frame = NUMERIC.copy()
    frame.loc[[0, 7], LABELS], frame.loc[9, LABELS] = np.nan, 0
    data, header = read(write(frame, tmp_path / f"d.{suffix}")), suffix in ("csv", "tsv", "xlsx")
    assert data.fingerprint == read(write(NUMERIC.drop([0, 7, 9]), tmp_path / "rest.csv")).fingerprint
    assert data.notes == (f"Left out 3 rows without labels: rows {1 + header}, {8 + header}, {10 + header}.",)
    assert data.positions[:7].tolist() == [1, 2, 3, 4, 5, 6, 8]


def test_a_footnote_has_no_labels_but_hides_no_total(read_text):
    table = NUMERIC.to_csv(index=False)
    assert len(read_text(table + "Source: our survey,,,,,\n").X) == 30
    with pytest.raises(InputError, match=r"row 33 starts with 'Mean'.*remove rows 32 and 33"):
        read_text(table + "Total,1,1,3,3,3\nMean,1,1,1,1,1\nSource: our survey,,,,,\n")


@pytest.mark.parametrize("row", [0, 30])
def test_a_row_of_sums_is_refused_whatever_it_is_called(tmp_path, row):
    frame = pd.concat([NUMERIC[:row], NUMERIC.sum().round(3).to_frame().T, NUMERIC[row:]])
    with pytest.raises(InputError, match=f"row {row + 2} are the sums of all other rows"):
        read(write(frame, tmp_path / "d.csv"))
    with pytest.raises(InputError, match=f"row {row + 1} are the sums"):
        checked_dataset("frame", frame.drop(columns=LABELS), frame[LABELS])


def test_a_total_among_the_labels_is_refused_from_python_too():
    with pytest.raises(InputError, match="'all' is the sum of the other labels"):
        checked_dataset("frame", NUMERIC[["age"]], NUMERIC[LABELS].assign(all=1))


@pytest.mark.parametrize(
    ("columns", "advice"),
    [
        ({"label_total": 1}, "--ignore label_total"),
        ({"dose": ["5 mg"] * 30, "two words": ["1"] * 29 + ["many"]}, "--ignore dose 'two words'"),
        ({"dose": ["5 mg"] * 30, "on": [datetime.date(2021, 1, 1)] * 29 + ["soon"]}, "--text dose on"),
        ({"on": "01/02/2021"}, "--date-order month-first"),
        ({"people": ["2,896"] + ["0.5"] * 29}, "--decimal point"),
    ],
)
def test_advice_works_when_it_is_followed(tmp_path, capsys, columns, advice):
    command = ["data", str(write(NUMERIC.assign(**columns), tmp_path / "d.csv")), "--labels", "label_*"]
    assert main(command) == 2
    assert advice in capsys.readouterr().err
    assert main([*command, *shlex.split(advice)]) == 0

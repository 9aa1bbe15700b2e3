"""Text as programs and people save it: encodings, compression, separators and headers."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest

from tabmixer import machine
from tabmixer.cli.main import main
from tabmixer.errors import InputError
from tests.data.support import LABELS, numeric_frame

FRAME = numeric_frame().rename(columns={"body mass": "côte"})[[*LABELS, "age", "côte", "dose"]]
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)


def zipped(**members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def numbered(name, separator=","):
    rows = (f'"{3 * number}"{separator}{line}' for number, line in enumerate(BODY.splitlines(), 1))
    return "\n".join([name + HEADER, *rows]).replace(",", separator)


FILES = {
    "windows.csv": CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
    "no_bom.csv": CLEAN.encode("utf-16-le"),
    "utf32.csv": CLEAN.encode("utf-32"),
    "unicode.txt": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.tsv.BZ2": bz2.compress(CLEAN.replace(",", "\t").encode("utf-16")),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "packed.zip": zipped(**{"in/d.csv": CLEAN, "__MACOSX/._d.csv": "x"}),
    "spaces.txt": CLEAN.replace(",", " "),
    "aligned.dat": FRAME.to_string(index=False, float_format=str),
    "titled.txt": "A long title that has many more words than there are columns in it\n" + CLEAN.replace(",", " "),
    "savetxt.csv": "# " + CLEAN,
    "savetxt.txt": "# made on one of the days\n# " + CLEAN.replace(",", " "),
    "comments.csv": "# a, b, c, d, e, f\n" + CLEAN,
    "ends.csv": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "write_table.tsv": numbered("", "\t"),
    "write_table.txt": numbered("", " "),
    **{f"row numbers {n}.csv": numbered(f"{name},") for n, name in enumerate(["X", "...1", "V1", "level_0", "#"])},
}


@pytest.mark.parametrize("name", FILES)
def test_each_gives_the_clean_result(read_text, name):
    data, clean = read_text(FILES[name], name), read_text(CLEAN)
    assert (data.fingerprint, data.columns.features) == (clean.fingerprint, ("age", "côte", "dose"))


@pytest.mark.parametrize("quoting", [0, 1])
@pytest.mark.parametrize(("separator", "decimal"), [",.", ";,", "\t,", " ."])
def test_a_very_wide_table_is_split_by_its_separator(read_text, separator, decimal, quoting):
    wide = pd.DataFrame(np.random.default_rng(0).random((6, 4000))).add_prefix("body mass ").join(FRAME[LABELS])
    content = "Title, and more\n\n" + wide.to_csv(index=False, sep=separator, decimal=decimal, quoting=quoting)
    np.testing.assert_array_equal(read_text(content).X, wide.iloc[:, :4000])


def test_names_that_only_look_like_marks_are_kept(read_text):
    rows = "".join(f"{n},{n * n},1,2\n" for n in range(1, 13))
    for names in ("# of visits", "age"), ("# cats", "# dogs"), ("X", "Y"), ("V1", "V2"):
        assert read_text(f"{','.join(names)},label_a,label_b\n{rows}").columns.features == names


def test_a_bar_within_cells_is_no_separator(read_text):
    data = read_text("crop|kind,rain,label_a,label_b\n" + "oat|early,0.5,1,2\noat|late,0.25,2,1\n" * 5)
    assert data.columns.categories == {"crop|kind": ("oat|early", "oat|late")}


def test_a_header_that_lacks_its_last_name_is_not_taken_for_row_names(read_text):
    with pytest.raises(InputError, match="row 2 has 6 cells"):
        read_text(CLEAN.replace(",dose", ""))


@pytest.mark.parametrize(
    ("header", "labels"), [("1,2,3,400,410,420", ("?",)), ("0.5,1.5,2.5,9,8,7", ("0.5", "1.5", "2.5"))]
)
def test_a_header_can_be_all_numbers(read_text, header, labels):
    assert read_text(f"{header}\n{BODY}", labels=labels).fingerprint == read_text(CLEAN).fingerprint


def test_the_choices_are_shown_and_can_be_overridden(tmp_path, capsys):
    path = tmp_path / "d.csv"
    path.write_bytes(FILES["windows.csv"])
    assert main(["data", str(path), "--labels", "label_*"]) == 0
    assert "--separator semicolon --encoding windows-1252 --decimal comma" in capsys.readouterr().out
    path.write_bytes(CLEAN.replace(",", "~").replace("côte", "склон").encode("cp1251"))
    assert main(["data", str(path), "--labels", "label_*", "--separator", "~", "--encoding", "cp1251"]) == 0
    assert "'age', 'склон', 'dose'" in capsys.readouterr().out


@pytest.mark.parametrize("option", ["separator", "encoding", "decimal", "date_order"])
def test_a_wrong_option_is_named(read_text, option):
    with pytest.raises(InputError, match=option.replace("_", " ")):
        read_text(CLEAN, **{option: "rot13"})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("ascii_row_count", [1, 50_000])
def test_decoding_does_not_depend_on_the_offset_of_the_first_non_ascii_byte(read_text, ascii_row_count, encoding):
    text = "town,label_a,label_b\n" + "Bern,1,2\n" * ascii_row_count + "Zürich,2,1\n" * 2
    assert read_text(text.encode(encoding), text=("town",)).columns.categories == {"town": ("Bern", "Zürich")}


def test_text_after_the_detection_sample_is_utf_8_or_refused(read_text, monkeypatch):
    monkeypatch.setattr("tabmixer.data.readers.delimited._BYTES_TO_LOOK_AT", 100_000)
    text = "x,town,label_a,label_b\n" + "1.5,Bern,0.2,0.3\n" * 10_000 + "2.5,Zürich,2,1\n" * 2
    assert read_text(text.encode(), text=("town",)).columns.categories == {"town": ("Bern", "Zürich")}
    with pytest.raises(InputError, match=r"is not utf-8 text.*--encoding cp1252"):
        read_text(text.encode("cp1252"))


def test_letters_of_several_bytes_survive_the_ends_of_blocks(read_text):
    data = read_text("town,label_a,label_b\n" + "東京都,1,2\nZürich,2,1\n" * 100_000)
    np.testing.assert_array_equal(data.X[:, 0], [1, 0] * 100_000)


def test_compressed_text_counts_at_its_full_size(read_text, monkeypatch):
    monkeypatch.setattr(machine, "memory", lambda: 10**7)
    with pytest.raises(InputError, match="would need about"):
        read_text(gzip.compress(b"x,label_a,label_b\n" + b"1,2,3\n" * 10**6), "d.csv.gz")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("d.csv.gz", FILES["packed.csv.gz"][:-20], "cannot be read as a text table"),
        ("d.zip", zipped(**{"a.csv": CLEAN, "b.csv": CLEAN}), "holds 'a.csv', 'b.csv'"),
        ("d.txt", FILES["spaces.txt"] + "1 2\n", "row 32 has 2 cells"),
    ],
    ids=range(3),
)
def test_what_is_damaged_or_unclear_is_refused(read_text, name, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content, name)

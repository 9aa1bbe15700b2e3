"""Time and peak memory of reading each format, and of `tabmixer predict`, at two sizes. A ratio of 10 is linear."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv, parquet
from scipy.io import savemat

from benchmarks.support import Row, random_data
from tabmixer import TabMixerRegressor

SIZES = 60_000, 600_000
FEATURES, LABELS = [f"x_{n}" for n in range(16)], [f"label_{n}" for n in range(4)]
TABLES, ARRAYS = ("csv", "tsv", "parquet", "xlsx"), ("npz", "mat")

# Measured inside the child: the peak that the system reports for it afterwards starts at its parent's size.
_CHILD = """
import pathlib, sys, time
import tabmixer.cli.prediction, tabmixer.data.tables.assembly, pymatreader
from tabmixer.cli.main import main
from tabmixer.data.loading import DataSource, load_dataset
path, started = pathlib.Path(sys.argv[1]), time.perf_counter()
{work}
print(time.perf_counter() - started, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024)
"""
_READ = "load_dataset(DataSource(path, labels=() if path.suffix in ('.npz', '.mat') else ('label_*',)))"
_PREDICT = "assert not main(['predict', str(path.with_name('model')), str(path), '-o', str(path.with_name('out.csv'))])"


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        X, D = random_data(200, len(FEATURES), len(LABELS))
        model = TabMixerRegressor(depth=1, width=32, epochs=1, random_state=0)
        model.fit(pd.DataFrame(X, columns=FEATURES), pd.DataFrame(D, columns=LABELS)).save(Path(temp, "model"))
        for suffix in TABLES + ARRAYS:
            paths = [_write(Path(temp, f"{rows}.{suffix}"), rows) for rows in SIZES]
            yield _growth(f"read {suffix}", _READ, paths)
            if suffix in ("csv", "parquet"):
                yield _growth(f"predict from {suffix}", _PREDICT, paths)
            for path in paths:
                path.unlink()


def _growth(what: str, work: str, paths: list[Path]) -> Row:
    outputs = [subprocess.check_output([sys.executable, "-c", _CHILD.format(work=work), path]) for path in paths]
    figures = np.array([output.split()[-2:] for output in outputs], float)
    row: Row = {"what": what}
    for unit, (small, large) in zip(("s", "peak MiB"), figures.T.tolist(), strict=True):
        row |= {
            f"{SIZES[0]:,} rows, {unit}": small,
            f"{SIZES[1]:,} rows, {unit}": large,
            f"ratio, {unit}": large / small,
        }
    return row


def _write(path: Path, rows: int) -> Path:
    X, D = random_data(rows, len(FEATURES), len(LABELS))
    table = pa.table([*X.T, *D.T], names=FEATURES + LABELS)
    match path.suffix:
        case ".npz":
            np.savez(path, features=X, labels=D)
        case ".mat":
            savemat(path, {"features": X, "labels": D})
        case ".parquet":
            parquet.write_table(table, path)
        case ".xlsx":
            _write_workbook(path, table)
        case _:
            csv.write_csv(table, path, csv.WriteOptions(delimiter="\t" if path.suffix == ".tsv" else ","))
    return path


def _write_workbook(path: Path, table: pa.Table) -> None:
    """The least that a reader needs, since openpyxl would take minutes."""
    links = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

    def link(kind: str, target: str) -> str:
        return f'<Relationships><Relationship Id="a" Type="{links}/{kind}" Target="{target}"/></Relationships>'

    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("_rels/.rels", link("officeDocument", "xl/workbook.xml"))
        book.writestr("xl/_rels/workbook.xml.rels", link("worksheet", "worksheets/sheet1.xml"))
        sheets = '<sheets><sheet name="data" sheetId="1" r:id="a"/></sheets>'
        book.writestr("xl/workbook.xml", f'<workbook xmlns:r="{links}">{sheets}</workbook>')
        with book.open("xl/worksheets/sheet1.xml", "w") as sheet:
            header = "".join(f'<c t="inlineStr"><is><t>{name}</t></is></c>' for name in table.column_names)
            sheet.write(f"<worksheet><sheetData><row>{header}</row>".encode())
            for batch in table.to_batches(10_000):
                rows = zip(*(column.cast(pa.string()).to_pylist() for column in batch.columns), strict=True)
                sheet.write("".join(f"<row><c><v>{'</v></c><c><v>'.join(row)}</v></c></row>" for row in rows).encode())
            sheet.write(b"</sheetData></worksheet>")

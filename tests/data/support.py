"""One table, written in every format."""

import numpy as np
import openpyxl
import pandas as pd
from scipy.io import savemat

from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tests.support import make_data

LABELS = ["label_joy", "label_fear", "label_calm"]
TABLE_FORMATS = ["csv", "tsv", "xlsx", "parquet"]
FORMATS = [*TABLE_FORMATS, "npz", "mat"]


def numeric_frame(rows=30):
    # Rounded, since openpyxl writes only 16 digits.
    return pd.DataFrame(np.hstack(make_data(rows, 3, 3)).round(12), columns=["age", "body mass", "dose", *LABELS])


def mixed_frame(rows=30):
    """With ids, groups, text, booleans and gaps."""
    frame, number = numeric_frame(rows), np.arange(rows)
    frame.insert(0, "id", [f"{n:03}" for n in number])
    frame.insert(1, "patient", [f"p{n // 2}" for n in number])
    frame.insert(2, "colour", np.array(["red", "green", "blue, dark"])[number % 3])
    frame.insert(3, "smoker", number % 4 == 0)
    frame.loc[4, "age"] = frame.loc[7, "colour"] = np.nan
    return frame


def write(frame, path):
    if path.suffix == ".parquet":
        frame.to_parquet(path)
    elif path.suffix == ".xlsx":
        write_sheets(path, data=[list(frame.columns), *frame.astype(object).where(frame.notna(), None).values.tolist()])
    elif path.suffix in (".npz", ".mat"):
        arrays = {"features": frame.drop(columns=LABELS).to_numpy(), "labels": frame[LABELS].to_numpy()}
        np.savez(path, **arrays) if path.suffix == ".npz" else savemat(path, arrays)
    else:
        frame.to_csv(path, index=False, sep="\t" if path.suffix == ".tsv" else ",")
    return path


def write_sheets(path, **sheets):
    book = openpyxl.Workbook(write_only=True)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def read(path, **options):
    labels = {} if path.suffix in (".npz", ".mat") else {"labels": ("label_*",)}
    return load_dataset(DataSource(path, **labels | options))

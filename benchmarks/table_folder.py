"""A folder of tables to measure on, named by TABMIXER_TABLES.

It holds NAME.csv for each table, with a column `split` of `train` or `test`, and a tables.json that gives each one's
`labels` and `group` (a column, or null).
"""

import csv
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tabmixer.data.source import DataSource


@dataclass(frozen=True)
class Table:
    name: str
    source: DataSource
    """The training rows."""
    test: Path


def tables(scratch: Path) -> Iterator[Table]:
    """Writes each table's training and test rows to files of their own in `scratch`."""
    if "TABMIXER_TABLES" not in os.environ:
        raise SystemExit(f"Set TABMIXER_TABLES. {__doc__}")
    folder = Path(os.environ["TABMIXER_TABLES"])
    scratch.mkdir(parents=True, exist_ok=True)
    for name, about in json.loads((folder / "tables.json").read_text()).items():
        with (folder / f"{name}.csv").open(newline="") as file:
            header, *rows = csv.reader(file)
        at = header.index("split")
        paths = {part: scratch / f"{name}-{part}.csv" for part in ("train", "test")}
        for part, path in paths.items():
            with path.open("w", newline="") as file:
                csv.writer(file).writerows(
                    row[:at] + row[at + 1 :] for row in [header, *rows] if row[at] in (part, "split")
                )
        yield Table(name, DataSource(paths["train"], tuple(about["labels"]), group=about["group"]), paths["test"])

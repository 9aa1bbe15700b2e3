"""Parquet files, a chunk at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pyarrow.parquet import ParquetFile

from tabmixer.data.limits import require_memory
from tabmixer.data.source import DataSource
from tabmixer.data.tables.table import Table, rows_per_chunk, tidy_names


def read_parquet(path: Path, source: DataSource) -> Iterator[Table]:
    # Buffered, so that a large row group is not read whole.
    with ParquetFile(path, buffer_size=2**16, pre_buffer=False) as file:
        names, about, last_row = tidy_names(file.schema_arrow.names), file.metadata, 0
        size = rows_per_chunk(len(names))
        for group in map(about.row_group, range(about.num_row_groups)):
            unpacked = group.total_byte_size * size // max(group.num_rows, size)
            require_memory(f"{size:,} rows, unpacked,", unpacked, "Remove the columns with very long values.")
        for batch in file.iter_batches(size, use_threads=False):
            columns = dict(zip(names, batch.columns, strict=True))
            yield Table(columns, np.arange(len(batch)) + last_row + 1, expected_rows=about.num_rows)
            last_row += len(batch)

"""How the default estimator's 90% intervals do on each table's test rows, beside intervals of constant width."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.support import Row
from benchmarks.table_folder import tables
from tabmixer.calibration import MAX_RAMP_COUNT, Calibration, covered
from tabmixer.config import Hyperparameters
from tabmixer.data.given_test import GivenTest
from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tabmixer.data.tables.encoding import Encoding
from tabmixer.model.backend import CPU, fastest_backend
from tabmixer.model.ensemble import predict
from tabmixer.training.final import Recipe


def run() -> Iterator[Row]:
    with TemporaryDirectory() as scratch:
        for table in tables(Path(scratch)):
            data = load_dataset(table.source)
            encoding = Encoding.fit(data, np.arange(len(data.X)))
            X, test = encoding.of_dataset(data.X), GivenTest.read(DataSource(table.test), data, encoding)
            fitted = Recipe(Hyperparameters(), None).fit(X, data.D, 0, fastest_backend(CPU), data.groups)
            predicted, row = predict([fitted.pack], [1.0], test.X, CPU)[0], {}
            is_rare_and_present = (test.D > 0) & ((test.D > 0).mean(0) < 0.5)
            for prefix, ramps in ("", MAX_RAMP_COUNT), ("constant ", 0):
                calibration = Calibration.fit(X, data.D, fitted.held_out, None, ramps, data.groups)
                ends = calibration.intervals(test.X, predicted, 0.9)
                hits = 100 * covered(test.D, *ends)
                row[f"{prefix}coverage, %"] = hits.mean()
                row[f"{prefix}rare labels' coverage, %"] = (
                    hits[is_rare_and_present].mean() if is_rare_and_present.any() else "-"
                )
                row[f"{prefix}width"] = np.ptp(ends, 0).mean()
            yield {"table": table.name, "test rows": len(test.D), **row}

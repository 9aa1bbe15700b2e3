"""Whether a time budget holds: the whole command, with the general space, on made-up tables of many sizes."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv
from scipy.special import softmax

from benchmarks.support import Row

BUDGET_SECONDS, FEATURES, LABELS = 60, 30, 5
SIZES = 400, 60_000, 600_000


def run() -> Iterator[Row]:
    for rows in SIZES:
        with tempfile.TemporaryDirectory() as temp:
            table, out = write_table(Path(temp, "made_up.csv"), rows), Path(temp, "run")
            command = [sys.executable, "-m", "tabmixer", "search", "--address", "local", "--labels", "label_*"]
            limits = ["--time-budget", f"{BUDGET_SECONDS}s", "--trials", "100000"]
            started = time.monotonic()
            subprocess.check_output([*command, *limits, "--data", table, "--out", out])
            seconds, summary = time.monotonic() - started, json.loads((out / "summary.json").read_text())
            yield {
                "rows": f"{rows:,}",
                "seconds": seconds,
                "over the budget": f"{seconds / BUDGET_SECONDS - 1:+.0%}",
                "trials": summary["stages"]["search"]["trials"],
                "test KL": summary["test"]["kl"],
                "mean predictor": summary["mean_predictor"]["kl"],
                "baselines cut short": ", ".join(summary["missing_baselines"]) or "none",
                "run folder, MB": sum(path.stat().st_size for path in out.rglob("*")) / 1e6,
            }


def write_table(path: Path, rows: int) -> Path:
    """Features in unlike units, with labels from a small random network."""
    rng = np.random.default_rng(0)
    first, second, units = rng.normal(size=(FEATURES, 16)), rng.normal(size=(16, LABELS)), rng.uniform(-2, 4, FEATURES)
    X = rng.normal(size=(rows, FEATURES))
    D = softmax(np.tanh(X @ first / 3) @ second / 3 + 0.1 * rng.normal(size=(rows, LABELS)), axis=1)
    columns = {f"x{i}": column for i, column in enumerate((X * 10**units).T.astype(np.float32))}
    csv.write_csv(pa.table(columns | {f"label_{i}": column for i, column in enumerate(D.T.astype(np.float32))}), path)
    return path

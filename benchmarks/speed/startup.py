"""How long the command takes to answer, and to score its first epoch."""

import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

from benchmarks.speed import searches
from benchmarks.support import ROOT, Row, seconds

TINY = "asha: {min_epochs: 1}\nspace: {depth: 1, width: 8, batch_size: 2000, alpha: {low: 0, high: 1}}\ndata: "
DATA = {"digits": "digits", "a CSV file": f"{{path: '{ROOT / 'examples' / 'towns.csv'}', labels: ['by_*']}}"}


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        bad = Path(temp, "bad.yaml")
        bad.write_text("data: digits\nspace: {depht: 3, width: {low: 9, high: 1}}")
        for what, arguments in {"--help": ["--help"], "refusing a bad space": ["--space", bad]}.items():
            command = partial(
                subprocess.run, [sys.executable, "-m", "tabmixer.search", *arguments], capture_output=True
            )
            yield {"what": what, "ours, s": median(seconds(command) for _ in range(5))}
    searchers = searches.ours, searches.stock
    for name, data in DATA.items():
        rounds = [[search(TINY + data, until_kl=math.inf).gains[0][0] for search in searchers] for _ in range(3)]
        ours, stock = map(median, zip(*rounds, strict=True))
        what = f"command start to the first score of a tiny model, on {name}"
        yield {"what": what, "ours, s": ours, "stock, s": stock, "share of stock's": ours / stock}
    with tempfile.TemporaryDirectory() as empty, patch.dict(os.environ, NUMBA_CACHE_DIR=empty, TRITON_CACHE_DIR=empty):
        cold = searches.ours(TINY + data, until_kl=math.inf).gains[0][0]
    yield {"what": "the same, for the first command after installing, which compiles the kernels", "ours, s": cold}

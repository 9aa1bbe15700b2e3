"""The same 16 five-fold trials, none stopped early, through our command and through the stock search.

Both times are of the whole command. Ours also confirms one finalist, saves it and scores it.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.speed import searches
from benchmarks.support import ON_GPU, Row, write_random_data

ROWS, EPOCHS = (17_892, 50) if ON_GPU else (2000, 3)


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as temp:
        space = f"""
            data: {write_random_data(Path(temp, "random.mat"), ROWS, 36, 68)}
            trials: 16
            asha: {{min_epochs: {EPOCHS}, max_epochs: {EPOCHS}, patience: {EPOCHS}}}
            confirm: {{finalists: 1, seeds: 1}}
            space: {{depth: [4, 8], width: [128, 512], aug_width: [4, 16], batch_size: [256, 1000], aug_floor: 0.5}}
        """.rstrip()
        ours = searches.ours(space).seconds
        print(f"  ours took {ours:.1f} s", flush=True)  # In case stock outlasts a deadline.
        stock = searches.stock(space).seconds
    yield {"rows": ROWS, "epochs": EPOCHS, "ours, s": ours, "stock, s": stock, "x stock": stock / ours}

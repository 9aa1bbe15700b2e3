"""The time to export a model, and onnxruntime's predictions beside `predict`."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import onnxruntime
import pandas as pd

from benchmarks.support import Row, random_data, seconds_in_turn
from tabmixer import TabMixerRegressor
from tabmixer.export.model import onnx_model
from tabmixer.model.backend import usable_threads
from tabmixer.model.pack import Pack

MEMBERS, TRAINING_ROWS = 5, 300


def run() -> Iterator[Row]:
    yield from _rows(numbers=6, labels=3, packs=1, sizes=(1, 1000))
    yield from _rows(numbers=36, labels=68, packs=8, sizes=(1, 1000, 20_000))


def _rows(numbers: int, labels: int, packs: int, sizes: tuple[int, ...]) -> Iterator[Row]:
    X, D = _table(max(sizes), numbers, labels)
    model = _ensemble(X[:TRAINING_ROWS], D[:TRAINING_ROWS], packs)
    started = time.perf_counter()
    content = onnx_model(model.model_).SerializeToString()
    exporting = time.perf_counter() - started
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_threads()
    # Its idle threads would spin through `predict`'s turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(content, options)
    for rows in (X[:size] for size in sizes):
        theirs = partial(session.run, None, {name: column.to_numpy() for name, column in rows.items()})
        ours = partial(model.predict, rows)
        predicting, running = seconds_in_turn(ours, theirs)
        yield {
            "model": f"{X.shape[1]} columns, {labels} labels, {packs} × {MEMBERS} members",
            "export, s": exporting,
            "file, MB": len(content) / 1e6,
            "rows": f"{len(rows):,}",
            "predict, ms": 1000 * predicting,
            "onnxruntime, ms": 1000 * running,
            "largest difference": f"{np.abs(theirs()[0] - ours()).max():.0e}",
        }


def _table(rows: int, numbers: int, labels: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Numbers, some with gaps, beside a column of text and one of dates."""
    X, D = random_data(rows, numbers, labels)
    X[::10, :2] = np.nan
    rng = np.random.default_rng(0)
    days = np.datetime64("2020-01-01") + rng.integers(1500, size=rows)
    return pd.DataFrame(X).add_prefix("x").assign(kind=rng.choice(list("abcdefgh"), rows), day=days.astype(str)), D


def _ensemble(X: pd.DataFrame, D: np.ndarray, count: int) -> TabMixerRegressor:
    """Of the default configuration, with a seed for each pack."""
    models = [TabMixerRegressor(epochs=1, random_state=seed, device="cpu").fit(X, D) for seed in range(count)]
    packs = [Pack.joined(model.model_.packs * MEMBERS) for model in models]
    models[0].model_ = replace(models[0].model_, packs=packs, shares=[1 / count] * count)
    return models[0]

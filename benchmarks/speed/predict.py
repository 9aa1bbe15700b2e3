"""`predict` against the plain model at its best batch size, and the memory that it needs."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout
from dataclasses import asdict
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import torch
from torch import Tensor

from benchmarks.peers.plain import Plain, PlainFold
from benchmarks.speed.budget import write_table
from benchmarks.speed.shapes import PAPER, SHIPPED, SMALL, Shape, drawn
from benchmarks.support import DEVICE, ON_GPU, Row, random_data, seconds, seconds_in_turn
from tabmixer import TabMixerRegressor, tune
from tabmixer.config import Hyperparameters
from tabmixer.data.dataset import Array

ROWS = 100_000
BATCH_SIZES = (1024, 4096, 16_384) if ON_GPU else (64, 256, 1024, 4096)


def run() -> Iterator[Row]:
    yield from _of_a_search()
    default = Shape("small", 24, 18, Hyperparameters())
    for shape in (
        *([Shape("paper", 24, 18, PAPER)] if ON_GPU else []),
        Shape("small", 36, 68, SMALL),
        default,
        *map(drawn, SHIPPED, count(200)),
    ):
        yield _against_plain(shape, ROWS)
    for rows in 1, 1000:
        yield _against_plain(default, rows)


def _of_a_search() -> Iterator[Row]:
    """Plain runs the same members one by one, each behind our scaler in torch."""
    with tempfile.TemporaryDirectory() as temp, redirect_stdout(None):
        table = pd.read_csv(write_table(Path(temp, "made_up.csv"), ROWS))
        X, D = table.filter(like="x").to_numpy(), table.filter(like="label_").to_numpy()
        model, _ = tune(X[:3000], D[:3000], trials=16, out=Path(temp, "run"), address="local")
    packs = [pack.to(DEVICE) for pack in model.model_.packs]
    networks = [[Plain(pack.architecture, bins, 0.2).to(DEVICE) for bins in pack.bins] for pack in packs]

    @torch.no_grad()
    def of_batch(rows: Tensor) -> Tensor:
        return sum(
            share / len(pack) * network(x, bank[0]).exp()
            for pack, share, own in zip(packs, model.model_.shares, networks, strict=True)
            for network, x, bank in zip(own, pack.scaler(rows[None]), pack.bank, strict=True)
        )

    def plain(features: Array, size: int) -> Callable[[], object]:
        return lambda: torch.cat([*map(of_batch, torch.tensor(features, device=DEVICE).split(size))]).cpu().numpy()

    name = f"a search's ensemble of {sum(map(len, packs))} members"
    yield {"model": f"{name}, {ROWS:,} rows", **_timed(model, plain, X)}
    for features in X, np.tile(X, (6, 1)):
        yield {"model": f"{name}, {len(features):,} rows", "extra memory, MiB": _extra_bytes(model, features) / 2**20}


def _against_plain(shape: Shape, rows: int) -> Row:
    X, D = random_data(ROWS, shape.features, shape.labels)
    model = TabMixerRegressor(**asdict(shape.hyper), epochs=1).fit(X[:100], D[:100])
    fold = PlainFold(X[:100], D[:100], shape.hyper, DEVICE)

    def plain(features: Array, batch_size: int) -> Callable[[], object]:
        return lambda: fold.log_predictions(fold.scaled(features), batch_size).exp().cpu().numpy()

    return {"model": f"{str(shape).rpartition(', batch')[0]}, {rows:,} rows", **_timed(model, plain, X[:rows])}


def _timed(model: TabMixerRegressor, plain: Callable[[Array, int], Callable[[], object]], X: Array) -> Row:
    sample = X[: 2 * BATCH_SIZES[-1]]
    model.predict(sample)
    best = min(BATCH_SIZES, key=lambda size: min(seconds(plain(sample, size)) for _ in range(2)))
    ours, theirs = seconds_in_turn(partial(model.predict, X), plain(X, best))
    return {"ours, s": ours, "plain, s": theirs, "x plain": theirs / ours}


def _extra_bytes(model: TabMixerRegressor, X: Array) -> int:
    """The process's peak during `predict`, beyond what it held before and the output."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    predictions = model.predict(X)
    done.set()
    return max(0, max(sizes) - sizes[0] - predictions.nbytes)

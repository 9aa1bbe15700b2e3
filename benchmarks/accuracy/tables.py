"""Test KL on a folder of tables: our defaults and a 30-second search, beside extra trees, CatBoost and TabM.

Each method's score is kept in results/table-runs/, so the suite resumes. The fitted methods run one to a core, and then
each search has all cores. TABMIXER_SEEDS lists the seeds of ours, whose scores are averaged.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import fmean, geometric_mean
from unittest.mock import patch

import numpy as np

from benchmarks.peers import tabular as peers
from benchmarks.support import ROOT, Row
from benchmarks.table_folder import Table, tables
from tabmixer import TabMixerRegressor
from tabmixer.data.given_test import GivenTest
from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tabmixer.data.splits import fold_rows
from tabmixer.data.tables.encoding import Encoding
from tabmixer.metrics import kl
from tabmixer.model.cpu.network import load_kernels

RUNS = ROOT / "results" / "table-runs"
PEERS = {"extra trees": peers.extra_trees, "CatBoost": peers.catboost, "TabM": peers.tabm}
MEAN, DEFAULTS, SEARCH = "mean predictor", "defaults", "search"
SEARCHES = {SEARCH: ["--time-budget", "30s"]}
SEEDS = [int(seed) for seed in os.environ.get("TABMIXER_SEEDS", "1").split()]

Score = dict[str, float]


def run() -> Iterator[Row]:
    every, rows = list(tables(RUNS)), []
    load_kernels()  # So that no fit is the one that compiles them.
    fits = [(table, method, 0) for table in every for method in (MEAN, *PEERS)]
    fits += [(table, DEFAULTS, seed) for table in every for seed in SEEDS]
    with patch.dict(os.environ, OMP_NUM_THREADS="1"), ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        list(pool.map(scored, *zip(*fits, strict=True)))
    for table in every:
        scores = {method: scored(table, method, 0) for method in (MEAN, *PEERS)}
        for method in DEFAULTS, *SEARCHES:
            by_seed = [scored(table, method, seed) for seed in SEEDS]
            scores[method] = {key: fmean(score[key] for score in by_seed) for key in by_seed[0]}
        best = min(scores[peer]["kl"] for peer in PEERS if scores[peer])
        rows.append(
            {
                "table": table.name,
                **{f"{m} (s)": f"{s['kl']:.4g} ({s['seconds']:.0f})" if s else "not run" for m, s in scores.items()},
                **{f"{method} over the best peer": scores[method]["kl"] / best for method in (DEFAULTS, *SEARCHES)},
                "defaults over TabM": scores[DEFAULTS]["kl"] / scores["TabM"]["kl"],
                "TabM's seconds over the defaults'": scores["TabM"]["seconds"] / scores[DEFAULTS]["seconds"],
                **{
                    f"the search's {key}": scores[SEARCH][key]
                    for key in ("trials", "sampled", "pruned", "retraining, %")
                },
            }
        )
        yield _with_three_places(rows[-1])
    for name, summary in {"geometric mean": geometric_mean, "lowest": min, "highest": max}.items():
        ratios = {key: summary(row[key] for row in rows) for key in rows[0] if " over " in key}
        yield _with_three_places({"table": name, **ratios})


def scored(table: Table, method: str, seed: int) -> Score:
    """Empty if the method cannot run on the table."""
    path = RUNS / f"{table.name}-{method}-{seed}.json".replace(" ", "_")
    if not path.exists():
        path.write_text(json.dumps((_searched if method in SEARCHES else _fitted)(table, method, seed)))
    return json.loads(path.read_text())


def _fitted(table: Table, method: str, seed: int) -> Score:
    """Its seconds are the CPU's."""
    data = load_dataset(table.source)
    encoding = Encoding.fit(data, np.arange(len(data.X)))
    X, test = encoding.of_dataset(data.X), GivenTest.read(DataSource(table.test), data, encoding)
    started = time.process_time()
    if method == DEFAULTS:
        predicted = TabMixerRegressor(random_state=seed, device="cpu").fit(X, data.D, data.groups).predict(test.X)
    else:
        folds = fold_rows(X, 5, seed, data.groups)
        predicted = data.D.mean(0) if method == MEAN else PEERS[method](X, data.D, folds, test.X)
    return {} if predicted is None else {"kl": kl(test.D, predicted).mean(), "seconds": time.process_time() - started}


def _searched(table: Table, method: str, seed: int) -> Score:
    """Its seconds are the whole command's."""
    out, source = RUNS / f"{table.name}-{method}-{seed}".replace(" ", "_"), table.source
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "tabmixer", "search", "--address", "local", *shlex.split(source.as_arguments())]
    started = time.monotonic()
    subprocess.check_output([*command, "--test", table.test, "--seed", str(seed), "--out", out, *SEARCHES[method]])
    seconds, summary = time.monotonic() - started, json.loads((out / "summary.json").read_text())
    search, retraining = summary["stages"]["search"], summary["stages"]["retraining_seconds"]
    counts = {key: search[key] for key in ("trials", "sampled", "pruned")}
    share = 100 * retraining / (retraining + search["seconds"])
    return {"kl": summary["test"]["kl"], "seconds": seconds, **counts, "retraining, %": share}


def _with_three_places(row: Row) -> Row:
    return row | {key: f"{value:.3f}" for key, value in row.items() if " over " in key}

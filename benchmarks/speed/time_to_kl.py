"""How soon our search reaches the best held-out KL that the stock search finds in two minutes.

It runs on the shipped digits space, and, where TABMIXER_TABLES is set, on two tables with the general space.
"""

import json
import math
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import torch

from benchmarks.peers.stock import search_rows
from benchmarks.speed import searches
from benchmarks.support import ON_GPU, ROOT, Row
from benchmarks.table_folder import tables
from tabmixer.runs.candidates import Candidates
from tabmixer.search.selection import greedy_selection
from tabmixer.spec.space_file import read_settings

LIMIT_SECONDS = 100 if ON_GPU else 120
SEEDS = 1, 2, 3
TABLES = "bike_rider_types", "us_county_votes"


def run() -> Iterator[Row]:
    rows = []
    with tempfile.TemporaryDirectory() as temp:
        for name, space in _spaces(Path(temp)):
            for seed in SEEDS:
                rows.append(
                    {"data": name, "seed": seed, **_race(f"seed: {seed}\n{space}", Path(tempfile.mkdtemp(dir=temp)))}
                )
                yield rows[-1]
    yield {"data": "median", **{key: median(row[key] for row in rows) for key in rows[0] if key.startswith("x ")}}


def _spaces(scratch: Path) -> Iterator[tuple[str, str]]:
    yield "digits", (ROOT / "search_spaces" / "digits.yaml").read_text().replace("trials: 20", "trials: 10000")
    for table in tables(scratch) if "TABMIXER_TABLES" in os.environ else ():
        if table.name in TABLES:
            data = {"path": str(table.source.location), **table.source.options()}
            yield table.name, f"trials: 10000\ndata: {json.dumps(data)}"


def _race(space: str, folder: Path) -> Row:
    """A goal that is never reached gives a ratio of 0."""
    stock_seconds, goal = searches.stock(space, limit=LIMIT_SECONDS).gains[-1]
    timeline = searches.ours(space, goal, LIMIT_SECONDS, keep=folder)
    single = next((seconds for seconds, kl in timeline.gains if kl <= goal), math.inf)
    ensemble = _when_an_ensemble_reached(goal, folder) - timeline.began
    return {
        "stock's best KL": f"{goal:.5g}",
        "stock, s": stock_seconds,
        "our best KL": f"{timeline.gains[-1][1]:.5g}",
        "a single trial, s": single,
        "the ensemble, s": ensemble,
        "x stock, single": stock_seconds / single,
        "x stock, ensemble": stock_seconds / ensemble,
    }


def _when_an_ensemble_reached(goal: float, folder: Path) -> float:
    """By the clock. Trials that were later thinned from the pool are left out, which can only make it later."""
    settings, pool = read_settings(folder / "space.yaml"), folder / "run" / "candidates"
    truth, candidates = torch.tensor(search_rows(settings).judged_truth()).float(), Candidates(pool)
    ended = {trial: (pool / f"trial-{trial}.safetensors").stat().st_mtime for trial in candidates}
    for moment in sorted(ended.values()):
        so_far = {trial: candidates[trial].held_out for trial in candidates if ended[trial] <= moment}
        if greedy_selection(so_far, truth, settings.confirm.ensemble).held_out_kl <= goal:
            return moment
    return math.inf

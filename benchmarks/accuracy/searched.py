"""Test KL of real searches on the public sets, beside their baselines and the untuned estimator on the same rows.

The runs are kept in results/reference-runs/, so the suite resumes. SJAFFE, Painting and Movie are looked for as .mat
files in TABMIXER_DATA.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.support import ROOT, Row
from tabmixer import TabMixerRegressor
from tabmixer.data.builtin.catalog import locate
from tabmixer.data.loading import load_dataset
from tabmixer.metrics import score
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Summary
from tabmixer.runs.verdict import METHOD_TITLES, baseline_scores

RUNS = ROOT / "results" / "reference-runs"
SEEDS = 1, 2, 3
YEAST = "--space search_spaces/yeast_alpha.yaml --trials 24"
SEARCHES = {
    "digits": ("digits", "--space search_spaces/digits.yaml"),
    "yeast_alpha": ("yeast_alpha", YEAST),
    "yeast_cdc": ("yeast_cdc", YEAST),
    "yeast_diau": ("yeast_diau", YEAST),
    "SJAFFE": ("SJAFFE.mat", "--trials 20"),
    "Painting": ("Painting.mat", "--trials 20"),
    "Movie": ("Movie.mat", "--time-budget 2m"),
    "mnist": ("mnist", "--space search_spaces/mnist_cpu.yaml"),
}
MOST_ROWS = 7000
"""For the untuned estimator. Only mnist has more."""
UNTUNED = "estimator's defaults"


def run() -> Iterator[Row]:
    for name, (data, options) in SEARCHES.items():
        by_seed = [run_seed(name, data, options, seed) for seed in SEEDS]
        # A time budget may have cut a baseline short.
        titles = [title for title in by_seed[0]["kl"] if title != UNTUNED and all(title in s["kl"] for s in by_seed)]
        kl = {title: fmean(s["kl"][title] for s in by_seed) for title in titles}
        untuned = [s["kl"][UNTUNED] / s["kl"][METHOD_TITLES["mean"]] - 1 for s in by_seed]
        best = min(METHOD_TITLES.values(), key=lambda title: kl.get(title, np.inf))
        yield {
            "data": Path(data).stem,
            "options": f"`{options}`",
            "trials": ", ".join(str(scores["trials"]) for scores in by_seed),
            "a search, s": fmean(scores["seconds"] for scores in by_seed),
            **{title: f"{value:.4g}" for title, value in kl.items()},
            "search against the best baseline": f"{kl['search'] / kl[best] - 1:+.1%}",
            "the same by seed": ", ".join(f"{s['kl']['search'] / s['kl'][best] - 1:+.1%}" for s in by_seed),
            f"{UNTUNED} against the mean predictor, by seed": ", ".join(f"{change:+.1%}" for change in untuned),
        }


def run_seed(name: str, data: str, options: str, seed: int) -> dict:
    out = RUNS / f"{name}-{seed}"
    if not (out / "scores.json").exists():
        location = locate(data, Path(os.environ.get("TABMIXER_DATA", "")))
        command = [sys.executable, "-m", "tabmixer.search", "--address", "local", *options.split()]
        if not (out / "summary.json").exists():
            subprocess.check_output([*command, "--data", location, "--seed", str(seed), "--out", out], cwd=ROOT)
        seconds = (out / "summary.json").stat().st_mtime - (out / "split.npz").stat().st_mtime
        summary = Summary.load(RunFolder(out))
        dataset, test = load_dataset(location), summary.test_rows
        X, D = (np.delete(values, test, 0)[:MOST_ROWS] for values in (dataset.X, dataset.D))
        kl = {"search": summary.test["kl"]} | {title: one.test["kl"] for title, one in baseline_scores(summary).items()}
        kl[UNTUNED] = score(dataset.D[test], TabMixerRegressor(random_state=seed).fit(X, D).predict(dataset.X[test]))[
            "kl"
        ]
        trials = summary.finished_trials
        (out / "scores.json").write_text(json.dumps({"kl": kl, "seconds": seconds, "trials": trials}))
    return json.loads((out / "scores.json").read_text())

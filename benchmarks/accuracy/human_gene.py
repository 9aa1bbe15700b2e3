"""Test KL of the Human Gene search under a time budget, for each split seed, beside its baselines."""

from collections.abc import Iterator
from statistics import fmean

from benchmarks.accuracy.searched import SEEDS, UNTUNED, run_seed
from benchmarks.support import Row
from tabmixer.runs.verdict import METHOD_TITLES

OPTIONS = "--space search_spaces/human_gene.yaml --time-budget 5m"


def run() -> Iterator[Row]:
    results = []
    for seed in SEEDS:
        results.append(result := run_seed("human_gene", "human_gene", OPTIONS, seed))
        yield {"seed": seed, "trials": result["trials"], "seconds": result["seconds"], **_format_scores(result["kl"])}
    # A time budget may have cut a baseline short.
    titles = [title for title in results[0]["kl"] if all(title in result["kl"] for result in results)]
    yield {"seed": "mean", **_format_scores({title: fmean(r["kl"][title] for r in results) for title in titles})}


def _format_scores(kl: dict[str, float]) -> Row:
    best_baseline_kl = min(kl[title] for title in METHOD_TITLES.values() if title in kl)
    return {
        **{title: f"{value:.5f}" for title, value in kl.items() if title != UNTUNED},
        "search over the mean predictor": f"{kl['search'] / kl[METHOD_TITLES['mean']]:.4f}",
        "search over the best baseline": f"{kl['search'] / best_baseline_kl:.4f}",
    }

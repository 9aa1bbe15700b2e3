"""From the scores of every fold to the paper's tables."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tabmixer.evaluation.formats import Entry, Table
from tabmixer.evaluation.inference import Timing
from tabmixer.evaluation.methods import MEAN, Method
from tabmixer.evaluation.protocol import Score
from tabmixer.metrics import HIGHER_IS_BETTER, METRICS

Scores = Sequence[Score]
"""One method's, in the same order of folds as every other's."""
Test = Callable[[Any], float]
"""From the folds' differences to a p-value."""
_Values = Mapping[str, Mapping[str, Any]]
"""By a method's key and a metric, the folds' scores."""

_OPTIMISTIC = (
    "* Optimistic: it was tuned on this data, rows of the test folds included. --nested gives an unbiased figure."
)
_TEST = (
    "p: the corrected resampled t-test (Nadeau and Bengio, 2003) of the difference in KL, two-sided, and not adjusted "
    "for the number of methods. Bold is the best mean before rounding."
)
_COMPARISONS = "KL against the mean predictor", "p", "KL against the reference", "p against it"


def score_table(title: str, scores: Mapping[str, Scores], methods: Sequence[Method], test: Test) -> Table:
    """`scores` are by the methods' keys. A method that has none is left out.

    Each is tested against the mean predictor, and against a reference: the first TabMixer, or else the best method.
    """
    methods = [method for method in methods if method.key in scores]
    values = {m.key: {name: np.array([s.metrics[name] for s in scores[m.key]]) for name in METRICS} for m in methods}
    ours = (method for method in methods if not isinstance(method.how, str) and not method.original)
    reference = next(ours, None) or min(methods, key=lambda method: values[method.key]["kl"].mean())
    references = [m.original if m.original and m.original.key in scores else reference for m in methods]
    records = [_record(m, other, values, scores[m.key], test) for m, other in zip(methods, references, strict=True)]
    columns = [_metric_column(name, records) for name in METRICS]
    rows = [
        [
            Entry(record["method"] + " *" * record["optimistic"]),
            *entries,
            *_comparison(record),
            *_comparison(record, "_reference"),
        ]
        for record, *entries in zip(records, *columns, strict=True)
    ]
    arrows = [
        f"{'KL' if name == 'kl' else name.title()} {'↑' if name in HIGHER_IS_BETTER else '↓'}" for name in METRICS
    ]
    used = [score for method in methods for score in scores[method.key]]
    hardware = " and ".join(sorted({score.hardware for score in used}))
    notes = [
        f"The reference is {reference.title}{', which has the lowest KL' * isinstance(reference.how, str)}."
        + " For a variant, it is the method that was varied." * any(method.original for method in methods),
        _TEST,
        *[_OPTIMISTIC] * any(method.optimistic for method in methods),
        f"Hardware: {hardware}. Time: {sum(score.seconds for score in used):,.0f} s, summed over the folds.",
    ]
    return Table(title, ["method", *arrows, *_COMPARISONS], rows, records, notes)


def inference_table(title: str, timings: dict[str, list[Timing]]) -> Table:
    """`timings` are by the methods' titles."""
    records = [
        {"method": method, "device": device, "rows": rows, "milliseconds": 1000 * seconds}
        for method, measured in timings.items()
        for device, rows, seconds in measured
    ]
    rows = [[Entry(f"{v:,.2f}" if isinstance(v, float) else str(v)) for v in record.values()] for record in records]
    table = Table(title, list(records[0]), rows, records, ["From array to array, in fp32, with nothing else running."])
    if any(str(record["device"]).startswith("GPU") for record in records):
        return table
    return replace(table, notes=[*table.notes, "GPU: not run, because there was none."])


def _record(method: Method, reference: Method, values: _Values, scores: Scores, test: Test) -> dict[str, Any]:
    own = values[method.key]

    def p(name: str, other: Method) -> float | None:
        return None if other == method else test(own[name] - values[other.key][name])

    def kl_change(other: Method) -> float:
        theirs = values[other.key]["kl"].mean()
        return own["kl"].mean() / theirs - 1 if theirs > 0 else math.nan

    record: dict[str, Any] = {"method": method.title, "optimistic": method.optimistic, "folds": len(scores)}
    for name in METRICS:
        record |= {f"{name}_mean": own[name].mean(), f"{name}_std": own[name].std(ddof=1), f"{name}_p": p(name, MEAN)}
    record |= {"kl_change": kl_change(MEAN), "seconds": sum(score.seconds for score in scores)}
    record |= {"reference": reference.title, "kl_change_reference": kl_change(reference)}
    return record | {f"{name}_p_reference": p(name, reference) for name in METRICS}


def _metric_column(name: str, records: Sequence[dict[str, Any]]) -> list[Entry]:
    means = [record[f"{name}_mean"] for record in records]
    best = (max if name in HIGHER_IS_BETTER else min)(means)
    # Four significant digits for the smallest: on Yeast, methods differ in the fifth decimal.
    decimals = min(8, max(4, 3 - math.floor(math.log10(max(min(means), 1e-8)))))
    return [
        Entry(f"{mean:.{decimals}f} ± {record[f'{name}_std']:.{decimals}f}", bold=mean == best)
        for mean, record in zip(means, records, strict=True)
    ]


def _comparison(record: dict[str, Any], suffix: str = "") -> list[Entry]:
    if (p := record[f"kl_p{suffix}"]) is None:
        return [Entry(""), Entry("")]
    return [Entry(f"{record[f'kl_change{suffix}']:+.1%}"), Entry("< 0.001" if p < 0.001 else f"{p:.3f}")]

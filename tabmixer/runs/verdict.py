"""What a search's test scores amount to, in words."""

import math
from typing import Any

from tabmixer.runs.summary import MethodScore, Metrics, Summary

METHOD_TITLES = {
    "mean": "mean predictor",
    "bfgs_lld": "BFGS-LLD",
    "ldl_lrr": "LDL-LRR",
    "ldlsf": "LDLSF",
    "lalot": "LALOT",
    "ddh_ldl": "DDH-LDL",
    "knn": "kNN",
    "extra_trees": "extra trees",
}
CUT_SHORT = "cut short by the time budget"
"""A value of `Summary.missing_baselines`."""
_MAX_COVERAGE_SHORTFALL = 0.04
_MAX_LABEL_COVERAGE_SHORTFALL = 0.1
_MAX_LABEL_STANDARD_ERRORS = 4
"""Among many labels and few test rows, some label always falls short by chance."""


def baseline_scores(summary: Summary) -> dict[str, MethodScore]:
    """By title, the mean predictor first; none without test rows."""
    if not (summary.mean_predictor and summary.kl_difference):
        return {}
    mean = MethodScore(test=summary.mean_predictor, kl_difference=summary.kl_difference)
    return {METHOD_TITLES[name]: scores for name, scores in {"mean": mean, **summary.baselines}.items()}


def test_scores(summary: Summary) -> dict[str, Metrics]:
    """Ours, and then the baselines'."""
    ours = {"TabMixer": summary.test} if summary.test else {}
    return ours | {title: scores.test for title, scores in baseline_scores(summary).items()}


def overlap_warnings(test_file: dict[str, Any] | None) -> list[str]:
    """For the user's own test rows."""
    kinds = {"repeated_rows": "a row of the search data", "rows_in_searched_groups": "in a group of the search data"}
    return [
        f"In {test_file['name']}, {test_file[key]:,} of the test rows {'is' if test_file[key] == 1 else 'are each'} "
        f"also {what}, which flatters the test score."
        for key, what in kinds.items()
        if test_file and test_file[key]
    ]


def verdict(summary: Summary) -> str:
    """One sentence, against the best baseline and the mean predictor, then any missing baseline or coverage."""
    if not summary.test:
        ours, mean = summary.ensemble.held_out_kl, summary.held_out_mean_predictor_kl
        return (
            "There are no test rows, and so there is no test score. "
            f"The held-out KL, which is optimistic, is {ours:.5g} against {mean:.5g} for the mean predictor."
        )
    missing = ", ".join(f"{METHOD_TITLES[name]} ({why})" for name, why in summary.missing_baselines.items())
    sentences = [
        _comparison(summary.test["kl"], baseline_scores(summary), is_complete=not missing),
        missing and f"Missing from this comparison: {missing}.",
        _describe_undercoverage(summary),
    ]
    return " ".join(filter(None, sentences))


def _describe_undercoverage(summary: Summary) -> str:
    """Empty if the prediction intervals cover about their nominal share of the test rows."""
    if not (intervals := summary.intervals):
        return ""
    nominal, lowest = intervals.nominal, min(intervals.by_label)
    subject = f"The {nominal:.0%} prediction intervals hold only"
    if intervals.coverage < round(nominal - _MAX_COVERAGE_SHORTFALL, 6):
        return f"{subject} {intervals.coverage:.0%} of the test rows' true shares."
    standard_error = math.sqrt(nominal * (1 - nominal) / (summary.test_groups or len(summary.test_rows)))
    max_shortfall = max(_MAX_LABEL_COVERAGE_SHORTFALL, _MAX_LABEL_STANDARD_ERRORS * standard_error)
    if summary.label_errors and lowest < nominal - max_shortfall:
        label = summary.label_errors.labels[intervals.by_label.index(lowest)]
        return f"{subject} {lowest:.0%} of the test rows' true shares of {label!r}."
    return ""


def _comparison(ours: float, scores: dict[str, MethodScore], is_complete: bool) -> str:
    best, mean = min(scores, key=lambda title: scores[title].test["kl"]), METHOD_TITLES["mean"]
    theirs, interval = scores[best].test["kl"], scores[best].kl_difference.interval_95
    low, high = interval or (0, 0)
    rank = "the best baseline"
    if not is_complete:
        rank = "the only baseline that finished" if len(scores) == 2 else "the best of the baselines that finished"
    other = f"the {mean}" if best == mean else f"{rank}, {best}"
    standing = "beats" if high < 0 else "is ahead of" if ours < theirs else "loses to" if low > 0 else "is behind"
    chance = "by no more than chance could explain" if interval else "on one group, which cannot rule out chance"
    doubt = f", though {chance}" if low <= 0 <= high else ""
    beside = "" if best == mean else f", and {scores[mean].test['kl']:.5g} for the {mean}"
    return f"TabMixer {standing} {other}{doubt}: test KL {ours:.5g} against {theirs:.5g}{beside}."

"""Each label's error beside the baselines', and how often its intervals cover."""

from typing import Any

import numpy as np

from tabmixer.report.run import Run
from tabmixer.runs.verdict import METHOD_TITLES

_MAX_LABEL_COUNT = 30


def by_label(run: Run) -> dict[str, Any] | None:
    """Ranks labels by the ratio of their error to the mean predictor's, since large labels have large errors."""
    errors, intervals = run.summary.label_errors, run.summary.intervals
    if errors is None:
        return None
    methods = {"TabMixer": errors.ours} | {METHOD_TITLES[name]: values for name, values in errors.baselines.items()}
    table = np.array(list(methods.values()))
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = np.nan_to_num(table[0] / np.array(errors.baselines["mean"]), nan=1, posinf=np.inf)
    order = np.argsort(-ratios, kind="stable").tolist()
    least_covered = None
    if intervals and min(intervals.by_label) < max(intervals.by_label):
        least_covered = int(np.argmin(intervals.by_label))
    is_truncated = len(order) > _MAX_LABEL_COUNT
    if is_truncated and least_covered is not None:
        order = list(dict.fromkeys([order[0], least_covered, *order]))
    rows = [
        {
            "name": errors.labels[index],
            "mean": errors.mean_degrees[index],
            "errors": table[:, index].tolist(),
            "coverage": intervals and intervals.by_label[index],
            "is_worse_than_mean": ratios[index] > 1,
            "is_least_covered": is_truncated and index == least_covered,
        }
        for index in order[:_MAX_LABEL_COUNT]
    ]
    return {
        "methods": list(methods),
        "rows": rows,
        "lowest_on": int((table[0] <= table.min(0)).sum()),
        "worse_than_mean_count": int((ratios > 1).sum()),
        "least_covered": None if least_covered is None else errors.labels[least_covered],
    }

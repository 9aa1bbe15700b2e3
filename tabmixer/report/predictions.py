"""Predicted against true distributions, on test rows."""

from typing import Any

import numpy as np

from tabmixer import metrics
from tabmixer.report.charts import BLUE, GREY, INK, Chart, axis, chart, named_axis, reference_line, rounded
from tabmixer.report.names import wrap_name
from tabmixer.report.run import Run, evenly
from tabmixer.runs.arrays import Diagnostics

_EXAMPLES = {
    "Best": 0,
    "25th percentile": 0.25,
    "Median": 0.5,
    "75th percentile": 0.75,
    "90th percentile": 0.9,
    "Worst": 1,
}
_MOST_POINTS = 3000
_MOST_LABELS = 200
_MOST_NAMED = 12


def predictions(run: Run) -> dict[str, Any] | None:
    data = run.diagnostics
    if data is None or not len(data.rows):
        return None
    kl = metrics.kl(data.truth, data.predicted)
    order = np.argsort(kl, kind="stable")
    titles = {int(order[round(share * (len(order) - 1))]): title for title, share in _EXAMPLES.items()}
    return {
        "rows": len(kl),
        "share_ahead": float(np.mean(kl < metrics.kl(data.truth, data.mean))),
        "labels_shown": min(len(data.mean), _MOST_LABELS),
        "points": min(data.truth.size, _MOST_POINTS),
        "examples": [
            {"title": title, "row": int(data.rows[at]), "kl": float(kl[at]), "chart": _one_row(data, at)}
            for at, title in titles.items()
        ],
        "chart": _all_degrees(data),
    }


def _one_row(data: Diagnostics, at: int) -> Chart:
    largest = np.sort(np.argsort(-np.maximum(data.truth[at], data.predicted[at]))[:_MOST_LABELS])
    names = data.label_names[largest].tolist()
    is_named = len(names) <= _MOST_NAMED
    common = {"hovertext": [wrap_name(name) for name in names], "hovertemplate": "%{hovertext}: %{y:.3~g}"}
    # Markers alone: a line would suggest that the labels have an order.
    styles = {
        "true": {"type": "bar", "marker": {"color": GREY, "opacity": 0.6}},
        "mean predictor": {
            "mode": "markers",
            "marker": {"symbol": "line-ew-open", "color": INK, "size": 12 if is_named else 4},
        },
        "predicted": {"mode": "markers", "marker": {"color": BLUE, "size": 9 if is_named else 5}},
    }
    traces = [
        common | style | {"name": name, "y": rounded(degrees[largest])}
        for (name, style), degrees in zip(styles.items(), (data.truth[at], data.mean, data.predicted[at]), strict=True)
    ]
    xaxis = named_axis(names, evenly(range(len(names)), _MOST_NAMED if is_named else 6))
    height = 210 + 6 * min(max(map(len, names)), 20)  # Long names stand upright, and need the room.
    return chart(traces, height, showlegend=False, xaxis=xaxis, yaxis=axis("degree", rangemode="tozero"), hovermode="x")


def _all_degrees(data: Diagnostics) -> Chart:
    # At random, since a fixed stride could keep meeting the same label.
    cells = np.random.default_rng(0).choice(data.truth.size, min(data.truth.size, _MOST_POINTS), replace=False)
    rows, labels = np.unravel_index(cells, data.truth.shape)
    truth, predicted = data.truth[rows, labels], data.predicted[rows, labels]
    points = {
        "name": "a label of a row",
        "mode": "markers",
        "marker": {"color": BLUE, "size": 5, "opacity": 0.35},
        "x": rounded(truth),
        "y": rounded(predicted),
        "customdata": data.rows[rows].tolist(),
        "hovertext": [wrap_name(name) for name in data.label_names[labels]],
        "hovertemplate": "row %{customdata}, %{hovertext}<br>true %{x:.3~g}, predicted %{y:.3~g}<extra></extra>",
    }
    ends = [min(truth.min(), predicted.min()), max(truth.max(), predicted.max())]
    traces = [points, reference_line("perfect prediction", ends, ends)]
    return chart(traces, 440, xaxis=axis("true degree"), yaxis=axis("predicted degree"))

"""What the charts share. A chart is Plotly's JSON, built as plain dicts; report.js adds the common look."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tabmixer.report.names import abbreviate_names, escape_name
from tabmixer.report.run import Run

Chart = dict[str, Any]
Trace = dict[str, Any]

BLUE, ORANGE, GREY, INK = "#2166ac", "#d95f02", "#848e9a", "#1c2430"
_TRIAL_MARKERS = {
    "pruned": {"color": GREY, "symbol": "circle-open", "size": 7},
    "complete": {"color": BLUE, "size": 7, "opacity": 0.75},
    "winner": {"color": ORANGE, "symbol": "star", "size": 15, "line": {"color": "white", "width": 1}},
}
_LOG_ABOVE_RATIO = 4
_MAX_TICK_LENGTH = 20


def chart(traces: Iterable[Trace], height: int, **layout: Any) -> Chart:
    return {"data": list(traces), "layout": {"height": height, **layout}}


def axis(title: str = "", **options: Any) -> dict[str, Any]:
    if options.get("type") == "log":
        # No standoff: Plotly measures it from the tick labels, and a zoom can leave none until report.js adds some.
        return {"title": {"text": escape_name(f"{title} (log scale)" if title else "log scale")}, **options}
    return {"title": {"text": escape_name(title), "standoff": 8}, **options} if title else options


def named_axis(names: Sequence[Any], positions: Iterable[int] | None = None, **options: Any) -> dict[str, Any]:
    """Names at 0, 1, 2 and so on. As categories, Plotly would merge equal names and read some as dates."""
    shown = list(range(len(names)) if positions is None else positions)
    ticks = abbreviate_names([str(names[index]) for index in shown], _MAX_TICK_LENGTH)
    return {"tickvals": shown, "ticktext": list(map(escape_name, ticks)), "showgrid": False, **options}


def kl_axis(scores: Sequence[float], title: str = "held-out KL") -> dict[str, Any]:
    """Opens on the bulk of `scores`, so that one wild trial does not flatten the rest."""
    if min(scores) <= 0:
        return axis(title)
    logs = np.log10(scores)
    lower, upper = np.quantile(logs, [0.25, 0.75])
    low, high = logs.min(), logs[logs <= upper + max(4 * (upper - lower), 0.1)].max()
    margin = 0.07 * (high - low) or 0.01
    view = [float(low - margin), float(high + margin)]
    if high - low > math.log10(_LOG_ABOVE_RATIO):
        return axis(title, type="log", range=view)
    return axis(title, range=[10**end for end in view])


def count_above(scores: Iterable[float], view: dict[str, Any]) -> int:
    """How many of `scores` a `kl_axis` leaves out."""
    top = view.get("range", [math.inf])[-1]
    return sum(score > (10**top if view.get("type") == "log" else top) for score in scores)


def trial_markers(run: Run, positions: dict[int, float], hover: str) -> list[Trace]:
    """Each trial's KL over its position, which is given by its number. `hover` describes the position."""
    traces = []
    for kind, marker in _TRIAL_MARKERS.items():
        trials = [t for t in run.finished if t.number in positions and t.value is not None and run.kind(t) == kind]
        if trials:
            traces.append(
                {
                    "name": kind,
                    "mode": "markers",
                    "marker": marker,
                    "x": rounded(positions[trial.number] for trial in trials),
                    "y": rounded(trial.value for trial in trials),
                    "customdata": [trial.number for trial in trials],
                    "hovertemplate": "trial %{customdata}<br>KL %{y:.5~g}" + hover,
                }
            )
    return traces


def reference_line(name: str, x: Sequence[float], y: Sequence[float]) -> Trace:
    line = {"color": INK, "width": 1, "dash": "dot"}
    return {"name": name, "mode": "lines", "line": line, "x": rounded(x), "y": rounded(y), "hoverinfo": "skip"}


def percent(share: float) -> str:
    """To a tenth, or as finely as it takes to tell it from none or all."""
    digits = next((n for n in range(1, 8) if round(100 * share, n) not in (0, 100)), 1)
    return f"{100 * share:.{digits}f}".removesuffix(".0") + "%"


def rounded(values: Iterable[Any]) -> list[float | None]:
    """Short in JSON, which also has no NaN."""
    return [float(f"{value:.6g}") if value is not None and math.isfinite(value) else None for value in values]

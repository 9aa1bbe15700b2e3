"""Which features the model relies on, and how its predictions move with them."""

import math
from datetime import datetime, timedelta
from itertools import accumulate
from statistics import median
from typing import Any

from tabmixer.report.charts import BLUE, GREY, INK, Chart, axis, chart, named_axis, rounded
from tabmixer.report.names import abbreviate_names, escape_name, wrap_name
from tabmixer.report.run import Run
from tabmixer.runs.learned import Effect, Importance

_MOST_DRAWN = 20
_LOG_ABOVE_RATIO = 50
_TICK_LINE_LENGTH = 28
_MAX_TICK_LENGTH = 120
_LINE_PIXELS = 16
_BAR_GAP_PIXELS = 8
_MAX_HOVER_LABEL_LENGTH = 30
_STYLES = (
    (BLUE, "circle", "●"),
    ("#b84e00", "square", "■"),
    ("#1b7837", "diamond", "◆"),
    ("#762a83", "triangle-up", "▲"),
    (INK, "triangle-down", "▼"),
    ("#c51b7d", "star", "★"),
)
"""A label's colour, and a shape that tells it apart in print: by Plotly's name and as text."""


def features(run: Run) -> dict[str, Any] | None:
    if (learned := run.summary.learned) is None:
        return None
    labels = learned.effects[0].shares if learned.effects else {}
    return {
        "drawn": min(len(learned.importances), _MOST_DRAWN),
        "chart": _importances(learned.importances[:_MOST_DRAWN]),
        "effects": [(effect, _effect(effect)) for effect in learned.effects],
        "key": [(label, colour, mark) for label, (colour, _, mark) in zip(labels, _STYLES, strict=False)],
    }


def _importances(ranked: list[Importance]) -> Chart:
    names = [one.feature for one in ranked]
    ticks = [wrap_name(name, _TICK_LINE_LENGTH) for name in abbreviate_names(names, _MAX_TICK_LENGTH)]
    # The y axis counts pixels, so that each bar gets the height of its wrapped name.
    heights = [_BAR_GAP_PIXELS + _LINE_PIXELS * (1 + tick.count("<br>")) for tick in ticks]
    centers = [bottom - height / 2 for bottom, height in zip(accumulate(heights), heights, strict=True)]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rounded(one.kl_increase for one in ranked),
        "y": centers,
        "width": _LINE_PIXELS + 2,
        "marker": {"color": [BLUE if one.kl_increase > 2 * one.standard_error else GREY for one in ranked]},
        "error_x": {"array": rounded(2 * one.standard_error for one in ranked), "color": INK, "thickness": 1},
        "hovertext": list(map(wrap_name, names)),
        "hovertemplate": "%{hovertext}: %{x:.3~g}<extra></extra>",
    }
    yaxis = axis(tickvals=centers, ticktext=ticks, showgrid=False, range=[sum(heights), 0])
    return chart([bars], 70 + sum(heights), xaxis=axis("rise in KL"), yaxis=yaxis)


def _is_log_spaced(quantiles: list[float]) -> bool:
    """Whether they span a large ratio, and their median is nearer to the middle of a log axis than of a linear one."""
    low, middle, high = quantiles[0], median(quantiles), quantiles[-1]
    if not 0 < _LOG_ABOVE_RATIO * low < high:
        return False
    return abs(math.log(middle / low, high / low) - 0.5) < abs((middle - low) / (high - low) - 0.5)


def _effect(effect: Effect) -> Chart:
    x: list[Any] = effect.values
    xaxis, height, is_text = axis(), 240, effect.kind == "text"
    if is_text:
        x, xaxis, height = list(range(len(x))), named_axis(x), 220 + 6 * min(max(map(len, x)), 20)
    elif effect.kind == "date":
        x = [(datetime(1970, 1, 1) + timedelta(days=days)).isoformat(" ", "seconds") for days in x]
        # Plotly would stand more of them upright, and leave them no room.
        xaxis = axis(nticks=3, tickangle=0)
    elif _is_log_spaced(x):
        xaxis = axis(type="log")
    labels = abbreviate_names(list(effect.shares), _MAX_HOVER_LABEL_LENGTH)
    traces = [
        {
            "name": escape_name(label),
            # A line would suggest that texts have an order.
            "mode": "markers" if is_text else "lines+markers",
            "marker": {"color": colour, "symbol": symbol, "size": 8 if is_text else 6},
            "x": x,
            "y": rounded(shares),
            "hovertemplate": "%{y:.3~g}",
        }
        for label, shares, (colour, symbol, _) in zip(labels, effect.shares.values(), _STYLES, strict=False)
    ]
    if is_text:
        # A tick may be abbreviated, so the hover label has the whole value.
        hover = {"hovertext": [wrap_name(str(value)) for value in effect.values]}
        traces = [trace | hover | {"hovertemplate": "%{hovertext}: %{y:.3~g}"} for trace in traces]
    hovermode = "closest" if is_text else "x"
    return chart(traces, height, showlegend=False, xaxis=xaxis, yaxis=axis("predicted share"), hovermode=hovermode)

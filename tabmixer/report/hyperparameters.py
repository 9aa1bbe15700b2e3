"""Each varied hyperparameter against KL, and whether the winner sits at the edge of its range."""

import math
from typing import Any

from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from tabmixer.report.charts import (
    GREY,
    Chart,
    axis,
    chart,
    count_above,
    kl_axis,
    named_axis,
    trial_markers,
)
from tabmixer.report.edges import find_edges
from tabmixer.report.run import Run

_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


def hyperparameters(run: Run) -> dict[str, Any]:
    scores = [trial.value for trial in run.sample if trial.value is not None]
    view = kl_axis(scores)
    edges = find_edges(run)
    return {
        "charts": {name: _against_kl(run, name, view) for name in run.distributions},
        "edges": {name: edge for name, edge in edges.items() if edge.can_widen},
        "limits": {name: edge for name, edge in edges.items() if not edge.can_widen},
        "hidden": count_above(scores, view),
    }


def _against_kl(run: Run, name: str, view: dict[str, Any]) -> Chart:
    distribution, values = run.distributions[name], {trial.number: trial.params[name] for trial in run.sample}
    if isinstance(distribution, CategoricalDistribution):
        choices = list(distribution.choices)
        # Spread sideways, so that trials with one choice do not hide each other.
        positions = {t: choices.index(v) + 0.4 * (t * _GOLDEN_RATIO % 1 - 0.5) for t, v in values.items()}
        xaxis, hover = named_axis(choices, range=[-0.5, len(choices) - 0.5]), ""
    else:
        assert isinstance(distribution, IntDistribution | FloatDistribution)
        positions, xaxis, hover = values, _range_axis(distribution), "<br>at %{x:.4~g}"
    traces = trial_markers(run, positions, hover)
    if lost := [trial.number for trial in run.sample if trial.value is None]:
        traces.append(
            {
                "name": "no score",
                "mode": "markers",
                "marker": {"color": GREY, "symbol": "x", "size": 8},
                "x": [positions[trial] for trial in lost],
                "y": [0.97] * len(lost),
                "yaxis": "y2",
                "customdata": lost,
                "hovertemplate": "trial %{customdata}" + hover,
            }
        )
    top_edge = {"overlaying": "y", "range": [0, 1], "visible": False, "fixedrange": True}
    return chart(traces, 230, showlegend=False, xaxis=xaxis, yaxis=view, yaxis2=top_edge)


def _range_axis(distribution: IntDistribution | FloatDistribution) -> dict[str, Any]:
    """The whole range, whether or not the trials reached its ends."""
    ends = [distribution.low, distribution.high]
    low, high = map(math.log10, ends) if distribution.log else ends
    margin = 0.06 * (high - low)
    options: dict[str, Any] = {"type": "log"} if distribution.log else {}
    if isinstance(distribution, IntDistribution) and distribution.high - distribution.low <= 8:
        ticks = list(range(distribution.low, distribution.high + 1, distribution.step))
        options |= {"tickvals": ticks, "ticktext": ticks}
    return axis(range=[low - margin, high + margin], **options)

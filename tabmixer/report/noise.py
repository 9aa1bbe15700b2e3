"""The noise that the winner's Learner gives each feature."""

from typing import Any

import numpy as np

from tabmixer.report.charts import BLUE, axis, chart, named_axis, reference_line, rounded
from tabmixer.report.names import wrap_name
from tabmixer.report.run import Run, evenly
from tabmixer.runs.arrays import Diagnostics

_MOST_NAMED = 60
_MOST_DRAWN = 2000
_EXTREMES = 5
_COLLAPSED_SHARE = 0.05


def noise(run: Run) -> dict[str, Any]:
    best = run.summary.winner.hyperparameters
    if (ceiling := best["aug_scale"]) == "auto":
        ceiling = float(run.diagnostics.aug_scale) if run.diagnostics else np.nan
    if np.isnan(ceiling):
        return {"ceiling": None}
    floor = ceiling * best["aug_floor"]
    about = {"floor": floor, "ceiling": ceiling, "is_learned": floor < ceiling, "chart": None}
    if run.diagnostics is None or np.isnan(run.diagnostics.sigma).all() or floor >= ceiling:
        return about
    return about | _learned(run.diagnostics, floor, ceiling)


def _learned(diagnostics: Diagnostics, floor: float, ceiling: float) -> dict[str, Any]:
    # Flags have no σ, and sort last.
    order = np.argsort(-diagnostics.sigma, kind="stable")[: np.isfinite(diagnostics.sigma).sum()]
    sigma, names = diagnostics.sigma[order], diagnostics.feature_names[order].tolist()
    ranks, is_named = evenly(range(len(sigma)), _MOST_DRAWN), len(sigma) <= _MOST_NAMED
    bars = {"type": "bar", "marker": {"color": BLUE}}
    area = {"mode": "lines", "fill": "tozeroy", "line": {"color": BLUE}}
    trace = (bars if is_named else area) | {
        "name": "σ",
        "showlegend": False,
        "x": ranks,
        "y": rounded(sigma[ranks]),
        "hovertext": [wrap_name(names[rank]) for rank in ranks],
        "hovertemplate": "%{hovertext}<br>σ %{y:.3~g}<extra></extra>",
    }
    span = [-0.5, len(sigma) - 0.5]
    bounds = [reference_line("", span, [bound] * 2) | {"showlegend": False} for bound in (floor, ceiling)]
    xaxis = named_axis(names) if is_named else axis("features, from the noisiest")
    yaxis = axis("σ, in scaled feature units", range=[0, 1.05 * ceiling])
    ranked = list(zip(names, sigma.tolist(), strict=True))
    return {
        "chart": chart([trace, *bounds], 340, xaxis=xaxis, yaxis=yaxis, hovermode="x"),
        "has_collapsed": sigma[0] - floor < _COLLAPSED_SHARE * (ceiling - floor),
        "extremes": {} if is_named else {"Noisiest": ranked[:_EXTREMES], "Quietest": ranked[: -_EXTREMES - 1 : -1]},
    }

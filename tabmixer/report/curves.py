"""Learning curves, with the rungs at which ASHA prunes."""

from typing import Any

import numpy as np

from tabmixer.report.charts import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Trace,
    axis,
    chart,
    count_above,
    kl_axis,
    rounded,
)
from tabmixer.report.run import Run
from tabmixer.runs.trial_record import TrialRecord
from tabmixer.spec.settings import AshaSettings

_MOST_POINTS = 150
_MOST_LINEAR_EPOCHS = 10
_LINES = {
    "pruned": {"color": GREY, "width": 1},
    "complete": {"color": BLUE, "width": 1},
    "winner": {"color": ORANGE, "width": 3},
}


def learning_curves(run: Run) -> dict[str, Any]:
    settings = run.attributes["settings"]
    rungs = AshaSettings(**{key: settings[f"asha.{key}"] for key in ("min_epochs", "max_epochs", "reduction")}).rungs()
    curves = {trial.number: _curve(trial) for trial in run.curves if trial.curve}
    traces: list[Trace] = []
    for kind in _LINES:
        trials = [trial.number for trial in run.curves if trial.number in curves and run.kind(trial) == kind]
        traces += [_trace(trial, curves[trial], kind) | {"showlegend": trial == trials[0]} for trial in trials]
    # Each curve's start and best count alike, or the long flat tails would push the starts out of view.
    scores = [score for curve in curves.values() for score in (min(curve.values()), curve[min(curve)])]
    view, last_epoch = kl_axis(scores), max(max(curve) for curve in curves.values())
    xaxis = axis("epoch", type="log") if last_epoch > _MOST_LINEAR_EPOCHS else axis("epoch", dtick=1)
    shapes = [_rung(epoch) for epoch in rungs if epoch <= last_epoch]
    return {
        "rungs": rungs,
        "starts_late": any(min(curve) > 1 for curve in curves.values()),
        "reduction": settings["asha.reduction"],
        "hidden": count_above((min(curve.values()) for curve in curves.values()), view),
        "chart": chart(traces, 420, xaxis=xaxis, yaxis=view, shapes=shapes),
    }


def _curve(trial: TrialRecord) -> dict[int, float]:
    """KL by epoch. A long one is thinned to points that are even on a logarithmic axis, and its best."""
    # Counted back from the last epoch, because pre-training is not scored.
    curve = dict(enumerate(trial.curve, start=trial.epoch_count - len(trial.curve) + 1))
    if len(curve) <= _MOST_POINTS:
        return curve
    epochs = np.geomspace(min(curve), max(curve), _MOST_POINTS).round().astype(int).tolist()
    return {epoch: curve[epoch] for epoch in sorted({*epochs, min(curve, key=curve.__getitem__)})}


def _trace(trial: int, curve: dict[int, float], kind: str) -> Trace:
    return {
        "name": kind,
        "legendgroup": kind,
        "mode": "lines" if len(curve) > 1 else "markers",
        "line": _LINES[kind],
        "opacity": 1 if kind == "winner" else 0.7,
        "x": list(curve),
        "y": rounded(curve.values()),
        "hovertemplate": f"trial {trial}<br>epoch %{{x}}<br>KL %{{y:.5~g}}",
    }


def _rung(epoch: int) -> dict[str, Any]:
    return {
        "type": "line",
        "x0": epoch,
        "x1": epoch,
        "yref": "paper",
        "y0": 0,
        "y1": 1,
        "line": {"color": INK, "width": 1, "dash": "dash"},
        "label": {
            "text": f"rung {epoch} ",
            "textposition": "end",
            "textangle": -90,
            "xanchor": "right",
            "yanchor": "bottom",
        },
    }

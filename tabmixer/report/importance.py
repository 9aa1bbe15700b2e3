"""Which hyperparameters set the best trials apart."""

import math
from typing import Any

import optuna

from tabmixer.report.charts import BLUE, axis, chart, named_axis, percent, rounded
from tabmixer.report.run import Run
from tabmixer.runs.study_file import quiet_optuna

_FEWEST_TRIALS = 8
_FEWEST_BEST = 4
_BEST_SHARE = 0.1


def importance(run: Run) -> dict[str, Any]:
    best = max(_FEWEST_BEST, math.ceil(_BEST_SHARE * len(run.sample)))
    about = {"fewest_trials": _FEWEST_TRIALS, "best": best, "chart": None}
    scores = {trial.value for trial in run.sample}
    if len(run.distributions) < 2 or len(run.sample) < _FEWEST_TRIALS or len(scores) < 2:
        return about
    shares = _shares(run, best)
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": rounded(shares.values()),
        "marker": {"color": BLUE},
        "text": list(map(percent, shares.values())),
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
    }
    xaxis = axis("share of importance", tickformat=".0%", range=[0, 1.25 * max(shares.values())])
    yaxis = named_axis(list(shares), autorange="reversed")
    return about | {"chart": chart([bars], 70 + 28 * len(shares), xaxis=xaxis, yaxis=yaxis)}


def _shares(run: Run, best: int) -> dict[str, float]:
    """PED-ANOVA needs only an order, so pruned and diverged trials can count, which Optuna would leave out."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances  # Late: it loads scikit-learn.

    ranked = sorted(run.sample, key=lambda trial: trial.score)
    with quiet_optuna():
        study = optuna.create_study()
    study.add_trials(
        optuna.create_trial(params=trial.params, distributions=run.distributions, value=rank)
        for rank, trial in enumerate(ranked)
    )
    # Half a trial less, since Optuna rounds up.
    evaluator = PedAnovaImportanceEvaluator(target_quantile=(best - 0.5) / len(ranked))
    return get_param_importances(study, evaluator=evaluator)

"""The test scores beside the baselines', and the finalists' confirmed scores beside their search scores."""

from typing import Any

from optuna.trial import TrialState

from tabmixer.metrics import HIGHER_IS_BETTER, METRICS
from tabmixer.report.charts import BLUE, GREY, INK, ORANGE, Chart, axis, chart, named_axis
from tabmixer.report.run import Run
from tabmixer.runs.summary import Finalist, MethodScore
from tabmixer.runs.verdict import baseline_scores

_MOST_FINALISTS_DRAWN = 15
_WIDEST_RATIO = 15


def against_baselines(run: Run) -> dict[str, Any] | None:
    if not run.summary.test:
        return None
    others = baseline_scores(run.summary)
    scores = [run.summary.test, *(other.test for other in others.values())]
    names = sorted(METRICS, key=lambda name: name != "kl")
    best = {name: (max if name in HIGHER_IS_BETTER else min)(one[name] for one in scores) for name in names}
    reach = {title: max(map(abs, _interval(other))) for title, other in others.items()}
    # On one scale with a baseline that is far off, the intervals that matter would shrink to dots.
    strongest = min(others, key=lambda title: others[title].test["kl"])
    near = {title: others[title] for title in others if reach[title] <= _WIDEST_RATIO * reach[strongest]}
    return {
        "methods": {"TabMixer": {"test": run.summary.test}, **others},
        "best": best,
        "higher_is_better": HIGHER_IS_BETTER,
        "far_off": [title for title in others if title not in near],
        "chart": _differences(near),
    }


def confirmation(run: Run) -> dict[str, Any]:
    finalists, winner = run.summary.finalists, run.summary.winner
    confirmed = sorted(
        (one for one in finalists if one.confirmed_kl is not None), key=lambda one: one.confirmed_kl or 0
    )
    spread = max(one.seed_spread or 0 for one in confirmed[:2] or finalists)
    close = (one for one in confirmed[1:2] if (one.confirmed_kl or 0) - (winner.confirmed_kl or 0) < spread)
    return {
        "ranked": [*confirmed, *(one for one in finalists if one.confirmed_kl is None)],
        "confirmed_count": len(confirmed),
        "complete_count": sum(trial.state == TrialState.COMPLETE for trial in run.finished),
        "limit": _get_confirmation_limit(run),
        "leader": min(finalists, key=lambda one: one.search_kl),
        "close_second": next(close, None),
        "chart": _search_and_confirmed(confirmed[:_MOST_FINALISTS_DRAWN], winner.trial) if confirmed else None,
    }


def _get_confirmation_limit(run: Run) -> str | None:
    """An earlier release did not record it. Without a time budget, only `confirm.share` can have cut the folds."""
    summary = run.summary
    if not summary.confirmation_limit and 0 < summary.winner.folds < run.attributes["settings"]["validation.folds"]:
        return "unknown" if summary.invocation.had_time_budget else "share"
    return summary.confirmation_limit


def _interval(other: MethodScore) -> tuple[float, float]:
    """Test rows that are all of one group have none, and are drawn as a point."""
    return other.kl_difference.interval_95 or (other.kl_difference.mean, other.kl_difference.mean)


def _differences(others: dict[str, MethodScore]) -> Chart:
    traces = []
    for position, other in enumerate(others.values()):
        mean, (low, high) = other.kl_difference.mean, _interval(other)
        colour = GREY if low == high or low <= 0 <= high else BLUE if high < 0 else ORANGE
        traces.append(
            {
                "mode": "markers",
                "x": [mean],
                "y": [position],
                "marker": {"color": colour, "size": 9},
                "cliponaxis": False,
                "error_x": {"array": [high - mean], "arrayminus": [mean - low], "symmetric": False, "color": colour},
                "hovertemplate": f"{mean:+.3g} ({low:+.3g} to {high:+.3g})<extra></extra>",
            }
        )
    return chart(
        traces,
        height=80 + 32 * len(others),
        showlegend=False,
        xaxis=axis("difference in test KL", rangemode="tozero", zeroline=True, zerolinecolor=INK),
        yaxis=named_axis(list(others), range=[len(others) - 0.5, -0.5]),
    )


def _search_and_confirmed(finalists: list[Finalist], winner: int) -> Chart:
    positions = list(range(len(finalists)))
    common = {"mode": "markers", "y": positions, "hovertemplate": "%{x:.5~g}"}
    searched = {
        "name": "search",
        "x": [finalist.search_kl for finalist in finalists],
        "marker": {"color": INK, "symbol": "circle-open", "size": 10},
    }
    spreads = [finalist.seed_spread for finalist in finalists]
    confirmed = {
        "name": "confirmed ± seed spread" if any(spreads) else "confirmed",
        "x": [finalist.confirmed_kl for finalist in finalists],
        "marker": {"color": BLUE, "size": 10},
        "error_x": {"array": spreads, "color": BLUE, "visible": any(spreads)},
    }
    names = [f"trial {f.trial}" + " (winner)" * (f.trial == winner) for f in finalists]
    return chart(
        [common | searched, common | confirmed],
        height=110 + 32 * len(finalists),
        xaxis=axis("held-out KL"),
        yaxis=named_axis(names, range=[len(names) - 0.5, -0.5]),
    )

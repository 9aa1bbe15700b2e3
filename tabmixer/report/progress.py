"""How the search went: scores over time, and how its trials ended."""

import math
from collections import Counter
from datetime import datetime, timedelta
from typing import Any

from tabmixer.report.charts import BLUE, axis, chart, count_above, kl_axis, reference_line, rounded, trial_markers
from tabmixer.report.run import MOST_TRIALS, Run, evenly
from tabmixer.runs.stop_reasons import STOP_REASON_DESCRIPTIONS
from tabmixer.runs.trial_record import TrialRecord

_UNITS = {"hours": 3600, "minutes": 60, "seconds": 1}


def progress(run: Run) -> dict[str, Any]:
    seconds = seconds_at_end(run.finished)
    total = max(seconds.values())
    unit = next((name for name, length in _UNITS.items() if total >= 3 * length), "seconds")
    times = {trial: elapsed / _UNITS[unit] for trial, elapsed in seconds.items()}
    end = max(times.values())
    records = evenly(_records(run.finished, times), MOST_TRIALS)
    best_so_far = {
        "name": "best so far",
        "mode": "lines",
        "line": {"color": BLUE, "shape": "hv", "width": 1.5},
        "x": rounded([*(times[trial.number] for trial in records), end]),
        "y": rounded(trial.value for trial in [*records, records[-1]]),
        "hoverinfo": "skip",
    }
    shown = {trial.number: times[trial.number] for trial in [*run.sample, *records]}
    scores = [trial.value for trial in run.finished if trial.number in shown and trial.value is not None]
    mean_kl = run.summary.held_out_mean_predictor_kl
    # A mean predictor that beats every trial belongs in view; one far above them would flatten them.
    view = kl_axis([*scores, mean_kl] if mean_kl < min(scores) else scores)
    traces = [best_so_far, *trial_markers(run, shown, f"<br>after %{{x:.3~g}} {unit}")]
    if not count_above([mean_kl], view):
        traces.append(reference_line("mean predictor", [0, end], [mean_kl] * 2))
    return {
        "duration": f"{end:,.0f} {unit}" if end >= 10 else f"{end:.1f} {unit}",
        "best": records[-1],
        "hidden": count_above(scores, view),
        "endings": _endings(run),
        "chart": chart(traces, 360, xaxis=axis(f"{unit} of search", rangemode="tozero"), yaxis=view),
    }


def seconds_at_end(trials: list[TrialRecord]) -> dict[int, float]:
    """Counts only time in which some trial ran, so that a search resumed a week later shows no week."""
    spans = sorted((t.start_time, t.end_time, t.number) for t in trials if t.start_time and t.end_time)
    seconds, idle, busy_until = {}, timedelta(), spans[0][0]
    origin: datetime = busy_until
    for start, end, trial in spans:
        idle += max(start - busy_until, timedelta())
        busy_until = max(busy_until, end)
        seconds[trial] = max((end - origin - idle).total_seconds(), 0)
    return seconds


def _records(trials: list[TrialRecord], times: dict[int, float]) -> list[TrialRecord]:
    """The trials that beat all that had ended before them."""
    records, best = [], math.inf
    for trial in sorted(trials, key=lambda trial: times[trial.number]):
        if trial.value is not None and trial.value < best:
            records.append(trial)
            best = trial.value
    return records


def _endings(run: Run) -> list[dict[str, Any]]:
    counts = Counter((trial.state.name.lower(), trial.stop_reason) for trial in run.trials)
    details = {trial.stop_reason: trial.detail for trial in run.trials}
    return [
        {
            "count": count,
            "state": "failed" if state == "fail" else state,
            "how": STOP_REASON_DESCRIPTIONS[ended],
            # A traceback says what went wrong in its last line.
            "detail": details[ended].strip().rpartition("\n")[2],
        }
        for (state, ended), count in counts.most_common()
    ]

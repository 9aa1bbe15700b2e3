"""What to do next: whether more time, trials, epochs or a wider space are likely to help, and the command for each."""

import math
from dataclasses import asdict
from typing import Any

from tabmixer.data.source import ARRAYS, DataSource
from tabmixer.report.commands import format_path, format_script, format_search, format_space_file, is_from_python
from tabmixer.report.edges import find_edges, widen_dimension
from tabmixer.report.reproduce import SPACE_FILE_NAME
from tabmixer.report.run import Run
from tabmixer.runs.commands import OptionValues
from tabmixer.runs.stop_reasons import StopReason
from tabmixer.runs.trial_record import TrialRecord
from tabmixer.spec.general import Defaults
from tabmixer.spec.space_file import read_settings

_MIN_TRIAL_COUNTS = {"likely": 10, "unlikely": 20}
"""The portfolio comes first and is hard to beat, so a few sampled trials that gain nothing prove little."""
_WORTHWHILE_GAIN = 0.01
_LATE_SHARE = 1 / 3
_RERUN_BUDGET_FACTOR = 4
"""A rerun needs twice its trial's seconds, and the trials may get only half of a budget."""
_STARTUP_SECONDS = 60
_NEXT_SPACE_FILE_NAME = "next.yaml"


def advice(run: Run) -> dict[str, Any]:
    winner = next(trial for trial in run.finished if trial.number == run.summary.winner.trial)
    epochs = _assess_more_epochs(winner)
    return {
        "directory": format_path(run.path),
        "python_directory": repr(str(run.path)),
        "pending": _find_pending_work(run),
        "trials": _assess_more_trials(run),
        "epochs": epochs,
        "next_command": _format_next_command(run),
        "same_command": _format_same_run(run),
        "test_command": None if run.summary.test else _format_same_run(run, test="TEST.csv"),
        "needs_space_file": _needs_report_space_file(run),
        "new_run": _plan_new_run(run, needs_more_epochs=epochs["outlook"] in ("likely", "unknown")),
    }


def describe_next_search(run: Run) -> str:
    """One line for the terminal: a shell command if it works as it is, or else where to find the advice."""
    command = _format_next_command(run)
    if command and not (is_from_python(run.summary) or _needs_report_space_file(run)):
        return command
    return ("" if command else "every configuration has been tried; ") + 'see "What to do next" in the report'


def _needs_report_space_file(run: Run) -> bool:
    return "space" not in run.commands[-1].options and bool(_find_space_option(run))


def _format_next_command(run: Run) -> str | None:
    """The command that does the run's pending work, or else adds trials. None if neither is possible."""
    if _find_pending_work(run):
        return _format_same_run(run)
    if run.is_space_exhausted:
        return None
    return _format_same_run(run, trials=_get_larger_trial_count(run))


def _find_pending_work(run: Run) -> dict[str, Any]:
    """What the same command would still do. Only the entries that apply are present."""
    summary = run.summary
    pending = {
        "cut_short_count": sum(trial.needs_rerun for trial in run.finished),
        "missing_count": max(0, min(summary.trials_wanted, run.configuration_count) - len(run.finished)),
        "confirmation": summary.winner.confirmed_kl is None or summary.confirmation_limit in ("time_budget", "error"),
        "baseline_count": len(summary.missing_baselines),
    }
    return {name: value for name, value in pending.items() if value}


def _get_larger_trial_count(run: Run) -> int:
    return int(min(max(2 * len(run.finished), _MIN_TRIAL_COUNTS["unlikely"]), run.configuration_count))


def _assess_more_trials(run: Run) -> dict[str, Any]:
    """What the last doubling of the trials gained is the best guide to the next."""
    scores = [trial.score for trial in run.finished]
    half = len(scores) // 2
    gain = _compute_gain(min(scores[:half], default=math.inf), min(scores))
    outlook = "likely" if gain >= _WORTHWHILE_GAIN else "unlikely"
    if len(scores) < _MIN_TRIAL_COUNTS[outlook]:
        outlook = "unknown"
    return {"outlook": "exhausted" if run.is_space_exhausted else outlook, "gain": gain, "late": len(scores) - half}


def _assess_more_epochs(trial: TrialRecord) -> dict[str, Any]:
    curve = trial.curve
    late = math.ceil(_LATE_SHARE * len(curve))
    gain = _compute_gain(min(curve[:-late], default=math.inf), min(curve))
    if trial.stop_reason is StopReason.TIME_BUDGET:
        outlook = "cut short" if trial.needs_rerun else "rerun failed"
    elif trial.stop_reason is StopReason.NO_IMPROVEMENT:
        outlook = "stopped"
    else:
        outlook = "unknown" if len(curve) < 2 else "likely" if gain >= _WORTHWHILE_GAIN else "unlikely"
    return {"outlook": outlook, "gain": gain, "late": late, "trained": trial.epoch_count, "detail": trial.detail}


def _compute_gain(before: float, after: float) -> float:
    return 1 - after / before if before > 0 else 0.0


def _plan_new_run(run: Run, needs_more_epochs: bool) -> dict[str, Any] | None:
    """A run's space and epochs are fixed, so changing them takes a new run that starts from this one."""
    max_epochs = run.attributes["settings"]["asha.max_epochs"] * (2 if needs_more_epochs else 1)
    dimensions = {
        name: dimension
        for name, edge in find_edges(run).items()
        if (dimension := widen_dimension(name, run.distributions[name], edge, max_epochs))
    }
    changes: dict[str, Any] = {"asha.max_epochs": max_epochs} if needs_more_epochs else {}
    changes |= {f"space.{name}": str(dimension) for name, dimension in dimensions.items()}
    if not changes:
        return None
    options = _get_hardware_and_budget(run) | {"space": _NEXT_SPACE_FILE_NAME}
    if run.is_space_exhausted and dimensions:
        options["trials"] = 2 * len(run.finished)
    options |= {"out": run.beside("next"), "start_from": str(run.path)}
    return {
        "changes": changes,
        "widened_names": list(dimensions),
        "file_name": _NEXT_SPACE_FILE_NAME,
        "space_file": format_space_file(run, run.summary.confirm, changes),
        "command": format_script(run.summary, [format_search(run.summary, run.summary.command, options)]),
    }


def _format_same_run(run: Run, **overrides: int | str) -> str:
    """The last command, with `overrides`. It names all that must match, since a space file's values may be replaced."""
    trial_count = max(run.summary.trials_wanted, len(run.finished))
    options = _find_space_option(run) | {"seed": run.attributes["settings"]["seed"], "trials": trial_count}
    options |= _get_hardware_and_budget(run) | {"out": str(run.path)} | overrides
    return format_script(run.summary, [format_search(run.summary, run.summary.command, options)])


def _find_space_option(run: Run) -> OptionValues:
    """The user's space file if it is recorded; none if the defaults give the run's settings; else the report's."""
    if "space" in run.commands[-1].options:
        return {"space": run.commands[-1].options["space"]}
    recorded = run.attributes["settings"]
    settings = read_settings(None, data=DataSource(ARRAYS), seed=recorded["seed"])
    if asdict(settings.confirm) != run.summary.confirm:
        return {"space": SPACE_FILE_NAME}
    definition = Defaults.from_json(run.attributes["defaults"]).completing(settings).definition()
    if run.summary.test_file:
        definition["validation.test_fraction"] = 0
    return {} if definition == recorded else {"space": SPACE_FILE_NAME}


def _get_hardware_and_budget(run: Run) -> OptionValues:
    """The last command's options. A time budget is at least doubled, and long enough to rerun a cut-short trial."""
    options = {name: value for name, value in run.commands[-1].options.items() if name not in ("space", "start_from")}
    if "time_budget" in options:
        rerun_seconds = max((trial.seconds for trial in run.finished if trial.needs_rerun), default=0)
        seconds = max(2 * float(options["time_budget"]), _RERUN_BUDGET_FACTOR * rerun_seconds + _STARTUP_SECONDS)
        options["time_budget"] = 60 * math.ceil(seconds / 60)
    return options

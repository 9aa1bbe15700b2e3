"""Search commands for a run, as shell commands or as calls of `tune`, and the space files that they name."""

import json
import math
import shlex
from collections import defaultdict
from dataclasses import fields
from pathlib import Path
from typing import Any

from tabmixer.config import PRESETS, Hyperparameters
from tabmixer.data.source import ARRAYS, DataSource, flag
from tabmixer.report.run import Run
from tabmixer.runs.commands import OptionValues
from tabmixer.runs.summary import Summary
from tabmixer.spec.settings import AshaSettings

_DATA_FLAGS = {"--data", *(flag(field.name) for field in fields(DataSource))}
_DURATION_OPTIONS = "time_budget", "trial_timeout"


def is_from_python(summary: Summary) -> bool:
    return summary.data["name"] == ARRAYS and summary.command.startswith(DataSource(ARRAYS).as_arguments())


def get_python_names(summary: Summary) -> list[str]:
    """The arrays that `tune` was given, which the run directory does not hold. Empty for a shell command."""
    optional = {
        "groups": summary.invocation.has_groups,
        "sample_weight": summary.weighted_by,
        "times": summary.ordered_by,
        "test": summary.test_file,
    }
    names = ["X", "D", *(name for name, was_given in optional.items() if was_given)]
    return names if is_from_python(summary) else []


def format_search(summary: Summary, data_arguments: str, options: OptionValues) -> str:
    """One line, in the language that started the run. `options` has the names of `tune`'s parameters."""
    options = {
        name: _format_duration(float(value)) if name in _DURATION_OPTIONS else value for name, value in options.items()
    }
    space = [str(options.pop("space"))] if "space" in options else []
    if is_from_python(summary):
        X, D, *others = get_python_names(summary)
        options.pop("start_from", None)  # `tune` has no such parameter.
        keywords = [*(f"{name}={name}" for name in others), *(f"{name}={value!r}" for name, value in options.items())]
        return f"model, trials = tabmixer.tune({', '.join([X, D, *map(repr, space), *keywords])})"
    parts = [_format_option("--space", space)] if space else []
    parts.append(_escape_leading_dashes(data_arguments))
    parts += [_format_option(flag(name), [str(value)]) for name, value in options.items()]
    return " ".join(["tabmixer search", *parts])


def format_script(summary: Summary, searches: list[str]) -> str:
    return "\n".join(["import tabmixer"] * is_from_python(summary) + searches)


def format_path(path: Path) -> str:
    """As a positional shell argument, which must not look like an option."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def _format_option(option_flag: str, values: list[str]) -> str:
    """argparse takes a value with a leading dash for an option, unless `=` joins it to its flag."""
    if any(value.startswith("-") for value in values):
        return " ".join(f"{option_flag}={shlex.quote(value)}" for value in values)
    return shlex.join([option_flag, *values])


def _escape_leading_dashes(data_arguments: str) -> str:
    """`data_arguments` is from `DataSource.as_arguments`, which names each flag once."""
    values_by_flag: dict[str, list[str]] = {}
    values: list[str] = []
    for word in shlex.split(data_arguments):
        if word in _DATA_FLAGS and word not in values_by_flag:
            values = values_by_flag[word] = []
        else:
            values.append(word)
    if not any(value.startswith("-") for values in values_by_flag.values() for value in values):
        return data_arguments
    return " ".join(_format_option(option_flag, values) for option_flag, values in values_by_flag.items())


def _format_duration(seconds: float) -> str:
    for unit, unit_seconds in ("h", 3600), ("m", 60):
        if math.remainder(seconds, unit_seconds) == 0:
            return f"{seconds / unit_seconds:.0f}{unit}"
    return f"{seconds:f}".rstrip("0").removesuffix(".") + "s"


def format_space_file(run: Run, confirm: dict[str, Any], changes: dict[str, Any] | None = None) -> str:
    """Every setting is spelt out, so that a later change of defaults changes nothing.

    `confirm` is that section, which may differ between a run's commands. `changes` replaces settings by dotted key.
    """
    top = {"data": json.dumps(run.summary.data["name"], ensure_ascii=False), "trials": run.summary.finished_trials}
    if is_from_python(run.summary):
        del top["data"]
    if (preset := _find_preset(run)) != "default":
        top["preset"] = preset
    settings = run.attributes["settings"] | (changes or {})
    # A default may lie beyond the last epoch, which a file may not say. Either way there are no rungs.
    if settings["asha.min_epochs"] > settings["asha.max_epochs"]:
        if settings["asha.min_epochs"] == AshaSettings.min_epochs:
            del settings["asha.min_epochs"]
        else:
            settings["asha.min_epochs"] = settings["asha.max_epochs"]
    sections: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        # Ranges and choices are recorded as YAML already.
        (sections[section] if section else top)[name] = value if isinstance(value, str) else json.dumps(value)
    sections["confirm"] |= confirm
    lines = [f"{name}: {value}" for name, value in top.items()]
    for section, entries in sections.items():
        lines += [f"{section}:", *(f"  {name}: {value}" for name, value in entries.items())]
    return "\n".join([*lines, ""])


def _find_preset(run: Run) -> str:
    """It still matters when all is spelt out, because the first trial takes its values."""
    first, defaults = run.attributes["starting_points"][-1], vars(Hyperparameters())
    matching = (
        preset
        for preset, values in PRESETS.items()
        if all((defaults | values).get(name) == first[name] for name in run.distributions)
    )
    return next(matching, "default")

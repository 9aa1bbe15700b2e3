"""The search commands that changed a run's result, in order. The study's attribute `commands` stores them."""

from typing import Any

from pydantic import BaseModel

from tabmixer.runs.summary import Summary

OptionValues = dict[str, int | float | str]


class Command(BaseModel):
    """The inputs that may differ between the commands of one run."""

    data_arguments: str
    options: OptionValues
    """The fields of `Options` that were not at their defaults, without `out`."""
    confirm: dict[str, Any]
    trials: int
    """As requested."""
    is_inferred: bool = False
    """Whether it stands for all commands of a release that recorded none."""


def get_commands(attributes: dict[str, Any], summary: Summary | None) -> list[Command]:
    """The commands in the study's `attributes`, or without any the one that `summary` implies."""
    if "commands" in attributes or summary is None:
        return [Command(**values) for values in attributes.get("commands", [])]
    return [
        Command(
            data_arguments=summary.command,
            options=dict(summary.invocation.options),
            confirm=summary.confirm,
            trials=summary.finished_trials,
            is_inferred=True,
        )
    ]

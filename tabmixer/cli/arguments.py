"""What several commands take: counts, durations and hardware."""

import argparse
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tabmixer.spec.settings import Options, Settings


def add_hardware_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("hardware").add_argument
    add("--address", metavar="ADDR", help="a Ray cluster's HOST:PORT, or 'local' (default: this machine's, if any)")
    add("--device", choices=["auto", "gpu", "cpu"], default="auto", help="default: GPUs if there are or will be any")
    add(
        "--slots",
        type=count(100_000),
        metavar="N",
        help="jobs at once; with 1 a search repeats (default: all that fit)",
    )
    add("--trials-per-gpu", type=count(64), metavar="N", help="at most, as far as memory allows (default: 2)")
    add("--folds-per-pass", type=count(100), metavar="N", help="folds computed at once (default: all that fit)")
    add("--trial-timeout", type=duration, default="10m", metavar="10m", help="retry a job that is silent this long")
    add_backend_option(add, default=None)


def add_backend_option(add_argument: Callable[..., object], default: str | None = "auto") -> None:
    """A `default` of None leaves the choice to the space file."""
    about = "torch runs the reference implementation instead of the fused kernels (default: auto)"
    add_argument("--backend", choices=["auto", "torch"], default=default, help=about)


def options_of(arguments: argparse.Namespace, settings: "Settings") -> "Options":
    from dataclasses import fields

    from tabmixer.spec.settings import Options

    given = {field.name: getattr(arguments, field.name) for field in fields(Options) if field.name in arguments}
    given["backend"] = arguments.backend or settings.backend
    return Options(**given)


def count(most: int, least: int = 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most:,}, not {text!r}")
        return int(text)

    return parse


def duration(text: str) -> float:
    term = r"(\d+(?:\.\d+)?) ?(d(?:ays?)?|h(?:(?:ou)?rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
    words = text.strip().lower()
    unit_seconds = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
    seconds = sum(float(number) * unit_seconds[unit[0]] for number, unit in re.findall(term, words))
    if not seconds or not re.fullmatch(f"(?:{term})+", words):
        raise argparse.ArgumentTypeError(
            f"must be a time above 0 with its unit, such as 90s, 10m or 1h30m, not {text!r}"
        )
    return seconds

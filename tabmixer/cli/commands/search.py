"""`tabmixer search`."""

import argparse
from pathlib import Path
from typing import Any

from tabmixer.cli.arguments import add_hardware_options, count, duration, options_of
from tabmixer.cli.data_options import add_data_options, data_overrides
from tabmixer.data.builtin.catalog import locate_file
from tabmixer.machine import require_posix
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.interrupts import handle_interrupts


def add_command(commands: Any) -> None:
    about = "Tune TabMixer with Ray Tune, Optuna and ASHA. Run it again to resume or extend a search."
    parser = commands.add_parser("search", help="run, resume or extend a search", description=about)
    parser.set_defaults(run=_run, resumes=True)
    add = parser.add_argument
    add("--space", type=Path, metavar="FILE", help="the space file, in YAML (default: a general space)")
    add("--data", metavar="NAME_OR_PATH", help="a built-in set or a file, in place of the space file's")
    add("--test", metavar="FILE", help="your own test rows; every row of the data is then searched on")
    add("--trials", type=count(1_000_000), metavar="N", help="finished trials in total, earlier ones included")
    add("--seed", type=count(2**32 - 1, least=0), metavar="N", help="in place of the space file's")
    add("--time-budget", type=duration, metavar="2h", help="wind up in about this time, with a model")
    add("--out", type=Path, metavar="DIR", help="the run folder (default: results/<the space file's or data's stem>)")
    add("--start-from", type=Path, metavar="DIR", help="begin a new run with an earlier run's best configurations")
    add_data_options(parser)
    add_hardware_options(parser)


def _run(arguments: argparse.Namespace) -> None:
    require_posix("search")
    budget = TimeBudget(arguments.time_budget)
    from tabmixer.spec.space_file import read_settings

    given = {"trials": arguments.trials, "seed": arguments.seed, **data_overrides(arguments)}
    settings = read_settings(arguments.space, test=arguments.test and locate_file(arguments.test, Path()), **given)
    arguments.out = (
        arguments.out or Path("results", Path(arguments.space or settings.data.location).stem)
    ).expanduser()

    with handle_interrupts():
        from tabmixer.workers.ray.runtime import prepare_workers

        prepare_workers(arguments.address)
        from tabmixer.cli.searching import search_and_report
        from tabmixer.data.loading import load_dataset

        dataset = load_dataset(settings.data)
        search_and_report(dataset, settings, options_of(arguments, settings), budget, settings.data.test_source())

"""`tabmixer refit`."""

import argparse
from pathlib import Path
from typing import Any

from tabmixer.cli.arguments import add_backend_option
from tabmixer.cli.data_options import add_data_options, data_source


def add_command(commands: Any) -> None:
    about = "Train the configurations that a run has chosen on all rows of a file, with no search."
    parser = commands.add_parser("refit", help="train a run's model again on all rows of a file", description=about)
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("run_dir", type=Path, metavar="RUN_DIR", help="the folder of a finished search")
    add("--data", required=True, metavar="FILE", help="the run's own data, or newer rows with the same columns")
    add("-o", "--out", type=Path, required=True, metavar="DIR", help="the folder to save the new model in")
    add("--device", choices=["auto", "gpu", "cpu"], default="auto", help="default: a GPU if this machine has one")
    add_backend_option(add)
    add_data_options(parser)


def _run(arguments: argparse.Namespace) -> None:
    source = data_source(arguments)
    from tabmixer.cli.refitting import refit
    from tabmixer.model.backend_choice import use_backend

    with use_backend(arguments.backend):
        refit(arguments.run_dir.expanduser(), source, arguments.out.expanduser(), arguments.device)

"""`tabmixer data`."""

import argparse
from typing import Any

from tabmixer.cli.data_options import add_data_options, data_source


def add_command(commands: Any) -> None:
    about = "Show how a data set is understood: its columns and their roles, and anything odd in it."
    parser = commands.add_parser("data", help="show how a data set is understood", description=about)
    parser.set_defaults(run=_run)
    parser.add_argument("data", metavar="FILE_OR_NAME", help="a data file or a built-in set")
    add_data_options(parser)


def _run(arguments: argparse.Namespace) -> None:
    source = data_source(arguments)
    from tabmixer.cli.overview import overview
    from tabmixer.data.loading import load_dataset

    print(overview(load_dataset(source)))

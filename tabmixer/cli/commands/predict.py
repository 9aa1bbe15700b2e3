"""`tabmixer predict`."""

import argparse
from pathlib import Path
from typing import Any

from tabmixer.cli.arguments import add_backend_option
from tabmixer.cli.data_options import add_data_options, data_source
from tabmixer.data.source import FLAG_OPTIONS, NOTATION_OPTIONS
from tabmixer.errors import InputError

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def add_command(commands: Any) -> None:
    about = "Predict a label distribution for each row of a file. If the file has labels, also print the six metrics."
    parser = commands.add_parser("predict", help="use a run's model on new rows", description=about)
    parser.set_defaults(run=_run)
    add = parser.add_argument
    add("run_dir", type=Path, metavar="RUN_DIR", help="a run folder, or a saved model's")
    add("data", metavar="ROWS", help="a file in any of the data formats")
    add("-o", "--out", type=Path, required=True, metavar="OUT.csv", help="the .csv or .tsv file to write")
    add("--interval", type=float, metavar="0.9", help="add intervals that hold about this share of the true degrees")
    add("--spread", action="store_true", help="add each label's standard deviation over the model's members")
    add("--keep", nargs="+", action="extend", default=[], metavar="NAME", help="columns to repeat, besides the ids")
    add_backend_option(add)
    add_data_options(parser, only=("labels", "features", "sheet", *NOTATION_OPTIONS, *FLAG_OPTIONS))


def _run(arguments: argparse.Namespace) -> None:
    source, out = data_source(arguments), arguments.out.expanduser()
    if isinstance(source.location, str):
        raise InputError(f"{source.location} is a built-in set, but predict reads a file")
    if out.exists() and out.samefile(source.location):
        raise InputError(f"{out} is the file of rows, and would be overwritten. Name another with -o.")
    if out.is_dir() or out.suffix.lower() not in _DELIMITERS:
        raise InputError(f"-o must name a .csv or .tsv file, not {out}")
    if not out.parent.is_dir():
        raise InputError(f"there is no folder {out.parent} to write {out.name} in")
    from tabmixer.runs.folder import check_output_path

    check_output_path(out)
    from tabmixer.calibration import checked_coverage

    coverage = None if arguments.interval is None else checked_coverage("--interval", arguments.interval)
    from tabmixer.cli.prediction import write_predictions
    from tabmixer.model.backend_choice import use_backend
    from tabmixer.model.saving import load_model

    model, delimiter = load_model(arguments.run_dir.expanduser()), _DELIMITERS[out.suffix.lower()]
    with use_backend(arguments.backend):
        print(write_predictions(model, source, out, delimiter, arguments.spread, arguments.keep, coverage))

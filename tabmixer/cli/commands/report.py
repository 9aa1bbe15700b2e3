"""`tabmixer report`."""

import argparse
from pathlib import Path
from typing import Any


def add_command(commands: Any) -> None:
    about = "Write a finished search's report.html again: one file that opens offline."
    parser = commands.add_parser("report", help="write a run's report.html again", description=about)
    parser.set_defaults(run=_run)
    parser.add_argument("folder", type=Path, metavar="RUN_DIR", help="the run folder")


def _run(arguments: argparse.Namespace) -> None:
    from tabmixer.report import write_report

    print(f"Wrote {write_report(arguments.folder.expanduser())}")

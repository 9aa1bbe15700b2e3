"""`tabmixer dashboard`."""

import argparse
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tabmixer.cli.arguments import count
from tabmixer.workers.interrupts import handle_interrupts


def add_command(commands: Any) -> None:
    about = "Show a search's trials in optuna-dashboard, while it runs or afterwards. Read-only, on 127.0.0.1."
    parser = commands.add_parser("dashboard", help="browse a run's trials", description=about)
    parser.set_defaults(run=_run)
    parser.add_argument("folder", type=Path, metavar="RUN_DIR", help="the run folder; it is waited for if need be")
    parser.add_argument(
        "--port", type=count(65_535, least=0), default=8080, metavar="N", help="default: 8080; 0 takes any free one"
    )


def _run(arguments: argparse.Namespace) -> None:
    # An interrupt is how a dashboard is meant to end.
    with suppress(KeyboardInterrupt), handle_interrupts():
        from tabmixer.report.dashboard.server import open_dashboard

        note = partial(print, flush=True)
        with open_dashboard(arguments.folder.expanduser(), arguments.port, note) as server:
            note(f"The dashboard is at {server.address} (Ctrl-C ends it)")
            server.serve_forever()

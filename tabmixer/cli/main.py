"""`tabmixer` and its subcommands."""

import argparse
import shlex
import sys
from collections.abc import Sequence

from tabmixer.cli.commands import dashboard, data, evaluate, export, init, predict, refit, report, search
from tabmixer.cli.output import exit_code, prepare_process
from tabmixer.version import VERSION


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        prepare_process()
    parser = argparse.ArgumentParser(prog="tabmixer", description="Tune TabMixer for label distribution learning.")
    parser.set_defaults(command_line=shlex.join(["tabmixer", *argv]), resumes=False)
    parser.add_argument("--version", action="version", version=f"tabmixer {VERSION}")
    commands = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for command in data, init, search, dashboard, report, predict, refit, export, evaluate:
        command.add_command(commands)
    arguments = parser.parse_args(argv)
    return exit_code(lambda: arguments.run(arguments), arguments.resumes)

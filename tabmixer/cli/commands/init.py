"""`tabmixer init`."""

import argparse
import os
import shlex
from pathlib import Path
from typing import Any

from tabmixer.atomic import write_atomically
from tabmixer.cli.data_options import add_data_options, data_source
from tabmixer.errors import InputError


def add_command(commands: Any) -> None:
    about = "Write a commented space file that suits a data set. An existing file is never overwritten."
    parser = commands.add_parser("init", help="write a space file for a data set", description=about)
    parser.set_defaults(run=_run)
    parser.add_argument("data", metavar="FILE_OR_NAME", help="a data file or a built-in set")
    parser.add_argument("-o", "--out", type=Path, default="space.yaml", metavar="FILE", help="default: space.yaml")
    add_data_options(parser)


def _run(arguments: argparse.Namespace) -> None:
    source, out = data_source(arguments), arguments.out.expanduser()
    from tabmixer.runs.folder import check_output_path

    check_output_path(out)
    _check_absent(out)
    from tabmixer.cli.space_template import space_text
    from tabmixer.data.loading import load_dataset

    dataset = load_dataset(source)
    text = space_text(source, dataset, out.parent)
    out.parent.mkdir(parents=True, exist_ok=True)
    # Again, since loading the data can take minutes.
    _check_absent(out)
    write_atomically(out, text.encode())
    print(*dataset.notes, f"Wrote {out}. Next: tabmixer search --space {shlex.quote(str(out))}", sep="\n")


def _check_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists already. Remove it, or name another file with -o.")

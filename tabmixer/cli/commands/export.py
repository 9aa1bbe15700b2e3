"""`tabmixer export`."""

import argparse
import atexit
import gc
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tabmixer.atomic import replacing
from tabmixer.errors import InputError, RunError, counted


def add_command(commands: Any) -> None:
    about = "Write a model as one ONNX file, which takes the table's columns and predicts without tabmixer."
    parser = commands.add_parser("export", help="write a run's model as an ONNX file", description=about)
    parser.set_defaults(run=_run)
    parser.add_argument("run_dir", type=Path, metavar="RUN_DIR", help="a run folder, or a saved model's")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="MODEL.onnx", help="the file to write")


def _run(arguments: argparse.Namespace) -> None:
    out = arguments.out.expanduser()
    if out.suffix.lower() != ".onnx" or (out.exists() and not out.is_file()):
        raise InputError(f"-o must name a .onnx file, not {out}")
    if not out.parent.is_dir():
        raise InputError(f"there is no folder {out.parent} to write {out.name} in")
    from tabmixer.runs.folder import check_output_path

    check_output_path(out)
    if missing := [library for library in ("onnx", "onnxscript") if not find_spec(library)]:
        raise RunError(f"export needs {' and '.join(missing)}. Install tabmixer with its extra, as 'tabmixer[onnx]'.")
    from tabmixer.export.files import require_replaceable

    require_replaceable(out)
    # The exporter imports Triton, whose bindings report as leaks all objects that gc.freeze keeps alive at exit.
    atexit.unregister(gc.freeze)
    # Opened first, so that a folder that cannot be written to costs no wait.
    with replacing(out.resolve()) as draft, draft.open("wb") as file:
        from tabmixer.export.model import onnx_model
        from tabmixer.model.saving import load_model

        model = load_model(arguments.run_dir.expanduser())
        file.write(onnx_model(model).SerializeToString())
    inputs, labels = counted(len(model.encoding.input_names), "input"), len(model.encoding.label_names)
    print(f"Wrote {out} ({out.stat().st_size / 1e6:,.2f} MB), with {inputs} and {labels} labels.")

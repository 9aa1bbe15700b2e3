"""Runs the named suites, or all that suit this machine, and writes their tables under results/."""

import argparse
import os
import platform
import subprocess
import time
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path

import psutil
import torch
from tabulate import tabulate

from benchmarks.support import DEVICE, ON_GPU, ROOT, Row
from tabmixer.model.backend import CPU, device_name

SUITES = (
    "steps",
    "worker",
    "predict",
    "precision",
    "startup",
    "fixed_trials",
    "time_to_kl",
    "driver",
    "files",
    "export",
    "budget",
)
ACCURACY = ("human_gene", "tables", "searched", "guard", "intervals", "portfolio")
"""They need the public sets or a folder of tables, and run only by name. Their tables go to results/reference/."""
# A GPU is paid for by the minute, so its default leaves out the longest suite and those that do not use it.
DEFAULT = ("steps", "worker", "predict", "precision", "fixed_trials") if ON_GPU else SUITES


def machine() -> str:
    cpu, gpu = device_name(CPU), f"{device_name(DEVICE)}, " if ON_GPU else ""
    memory = psutil.virtual_memory().total / 2**30
    return f"{gpu}{cpu} ({torch.backends.cpu.get_cpu_capability()}), {os.cpu_count()} cores, {memory:.0f} GiB"


def software() -> str:
    wanted = "torch", "triton", "ray", "optuna"
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in wanted})
    git = subprocess.run("git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True, text=True)
    return ", ".join([f"commit {git.stdout.strip() or 'unknown'}", f"Python {platform.python_version()}", *versions])


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return "" if value is None else str(value)


def table(rows: list[Row]) -> str:
    cells = [{column: cell(value) for column, value in row.items()} for row in rows]
    return tabulate(cells, "keys", "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of: {', '.join(SUITES + ACCURACY)}")
    parser.add_argument("--out", type=Path, help="default: results/benchmarks or results/reference")
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - set(SUITES + ACCURACY):
        parser.error(f"unknown suites: {', '.join(unknown)}")
    about = f"{machine()}; {software()}"
    for name in arguments.suites or DEFAULT:
        print(f"\n{name}", flush=True)
        started, rows = time.monotonic(), []
        for row in import_module(f"benchmarks.{'accuracy' if name in ACCURACY else 'speed'}.{name}").run():
            rows.append(row)
            print("  " + "; ".join(f"{column}: {cell(value)}" for column, value in row.items()), flush=True)
        heading = f"# {name}\n\n`make bench SUITES={name}`, {time.monotonic() - started:.0f} s. {about}."
        out = arguments.out or ROOT / "results" / ("reference" if name in ACCURACY else "benchmarks")
        out.mkdir(parents=True, exist_ok=True)
        (out / f"{DEVICE.type}-{name}.md").write_text(f"{heading}\n\n{table(rows)}\n")


if __name__ == "__main__":
    main()

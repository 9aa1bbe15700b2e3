"""`make test-gpu`: all that needs a GPU, correctness first, within eight minutes."""

import argparse
import sys
from pathlib import Path

import torch

from benchmarks.__main__ import machine, software
from tabmixer.model.cuda_errors import UnusableGpu, require_cuda
from tests.gpu.suite import Stage, run, stages
from tests.support import ROOT

parser = argparse.ArgumentParser(prog="python -m tests.gpu", description=__doc__)
parser.add_argument("steps", nargs="*", metavar="STEP", help="default: all")
parser.add_argument("--out", type=Path, default=ROOT / "results" / "gpu", help="default: results/gpu")
arguments = parser.parse_args()
every = stages(out := arguments.out.resolve())
names = [name for stage in every for name in stage.commands]
if unknown := set(arguments.steps) - set(names):
    parser.error(f"there is no step {', '.join(sorted(unknown))}; the steps are {', '.join(names)}")
try:
    require_cuda()
except UnusableGpu as error:
    sys.exit(f"These checks need a GPU. {error.args[0].partition(' To train on the CPU')[0]}")

wanted = arguments.steps or names
chosen = [Stage(deadline, {name: own[name] for name in own if name in wanted}) for deadline, own in every]
sys.exit(not run(chosen, out, f"{machine()}; {software()}, CUDA {torch.version.cuda}."))

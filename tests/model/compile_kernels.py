"""`python -m tests.model.compile_kernels CAPABILITY CHANNELS...` compiles for a GPU that need not be present.

It takes training steps in which every launch only compiles, and prints a line of JSON for each kernel that is new.
"""

import io
import json
import re
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from unittest.mock import Mock, patch

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import JITFunction

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import CPU, Backend
from tabmixer.training.fit import Training
from tests.support import make_data

launch = JITFunction.run


def compile_only(kernel, *arguments, grid, warmup, **options):
    with redirect_stdout(io.StringIO()) as log:
        compiled = launch(kernel, *arguments, grid=grid, warmup=True, **options)
    if spills := re.findall(r"(\d+) bytes spill", log.getvalue()):
        registers = int(re.search(r"Used (\d+) registers", log.getvalue())[1])
        used = {"registers": registers, "spilled": sum(map(int, spills)), "shared": compiled.metadata.shared}
        print(json.dumps({"kernel": compiled.name, **now, **used}), flush=True)


if __name__ == "__main__":
    capability, *channel_counts = map(int, sys.argv[1:])
    triton.knobs.nvidia.dump_ptxas_log = True
    gpu = Mock(get_current_device=lambda: 0, get_current_target=lambda: GPUTarget("cuda", capability, 32))
    triton.runtime.driver.set_active(gpu)
    unlike = Hyperparameters(depth=1, width=45, aug_width=3, aug_floor=0.5, frequencies=1, bins=0, batch_size=1)
    with patch.object(JITFunction, "run", compile_only):
        for channels in channel_counts:
            for hyper, data in (Hyperparameters(), make_data(32, 16, 16)), (unlike, make_data(9, 1, 3)):
                now = {"channels": channels, "first configuration": hyper is not unlike}
                backend = Backend(CPU, torch.bfloat16, "Triton")
                next(Training.on_all_rows(*data, replace(hyper, channels=channels), [0, 1], backend).epoch())

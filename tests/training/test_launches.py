"""What a GPU is asked to do in a step. The operations are recorded on the CPU, and Triton's kernels are not run."""

from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tabmixer.config import Hyperparameters
from tabmixer.model.backend import CPU, Backend
from tabmixer.training.fit import Training
from tests.support import make_data

pytest.importorskip("triton")
from tabmixer.model.gpu import kernels

FUSED = Backend(CPU, torch.bfloat16, "Triton")
AUGMENTED = Hyperparameters(aug_width=3, aug_floor=0.5, swap_rate=0.1, mixup=0.3)


def launches(hyper, backend, members):
    names = []

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            name = operation.overloadpacket.__name__
            if not (operation.is_view or "empty" in name or name == "_unsafe_view"):
                names.append(name)
            return operation(*args, **kwargs or {})

    step = Training.on_all_rows(*make_data(32), hyper, range(3), backend)._step
    step.optimiser.move_only(members)
    with pytest.MonkeyPatch.context() as patch, Recorder():
        patch.setattr(type(kernels.forward), "run", lambda kernel, *_, **__: names.append(kernel.fn.__name__))
        step._run()
    return names


def test_a_step_of_the_default_model_takes_at_most_fifty_operations():
    default = launches(Hyperparameters(), FUSED, [0, 1, 2])
    assert default.count("backward_weights") == Hyperparameters.depth
    assert len(default) <= 50, default
    assert len(launches(Hyperparameters(depth=Hyperparameters.depth + 1), FUSED, [0, 1, 2])) <= len(default) + 5


@pytest.mark.parametrize("backend", [FUSED, replace(FUSED, kernels=None)], ids=["Triton", "torch"])
def test_one_graph_can_replay_every_step(backend):
    all_moving = launches(AUGMENTED, backend, [0, 1, 2])
    assert launches(AUGMENTED, backend, [1]) == all_moving
    assert not set(all_moving) & {"_local_scalar_dense", "lift_fresh", "nonzero", "normal_", "uniform_"}

"""The kernels run on a GPU in bf16 where there is one, and otherwise in Triton's interpreter in fp32."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch

from tabmixer.config import Hyperparameters
from tabmixer.model import layers
from tabmixer.model import stem as plain_stem
from tabmixer.model.loss import loss
from tabmixer.model.weights import Architecture
from tabmixer.training.steps.optimiser import TorchOptimiser, TritonOptimiser
from tests.model.support import errors_against_float64, random_weights, relative_error
from tests.support import ROOT

pytest.importorskip("triton")
from tabmixer.model.gpu import blocks, stem
from tabmixer.model.gpu.loss import loss_gradient

DEVICE, DTYPE, TOLERANCE = ("cuda", torch.bfloat16, 2e-2) if torch.cuda.is_available() else ("cpu", torch.float32, 3e-4)
SHIPPED_CHANNELS = 24, 28, 32, 36, 64, 128


@pytest.mark.parametrize(
    ("members", "rows", "features", "depth", "width", "copies"),
    [
        (2, 7, 36, 1, 128, 5),
        (1, 33, 24, 2, 64, 1),
        (3, 9, 5, 1, 70, 17),
        (2, 1, 3, 3, 1, 2),
        # Several members: a gradient that is one number can nearly cancel, and then torch's own bf16 is 3% off.
        (4, 5, 1, 1, 9, 3),
        (1, 4, 16, 1, 33, 16),
        (4, 3, 128, 1, 100, 4),
    ],
)
@pytest.mark.slow
def test_output_and_gradients_match_float64_torch(members, rows, features, depth, width, copies):
    torch.manual_seed(0)
    shape = Architecture(features, 2, depth, width, copies, 0, 0)
    inputs = random_weights(shape, members), *torch.randn(2, members, rows, copies, features)
    # In bf16, a gate within rounding of 0 would flip in later blocks, and with it a whole gradient.
    shape.unpack(inputs[0])["block.conv.bias"][:, 1:] += 3
    errors = errors_against_float64(blocks.lm_residuals, shape, inputs, DEVICE, DTYPE)
    assert max(errors.values()) < TOLERANCE, errors


def test_a_weight_program_may_cover_many_tiles_of_tokens(monkeypatch):
    monkeypatch.setattr(blocks, "_WEIGHT_PROGRAMS", 2)
    test_output_and_gradients_match_float64_torch(1, 100, 5, 1, 20, 3)


@pytest.mark.filterwarnings("ignore:overflow encountered in exp")
def test_large_activations_stay_accurate():
    shape, x = Architecture(8, 2, 1, 64, 2, 0, 0), torch.randn(1, 20, 2, 8, generator=torch.Generator().manual_seed(0))
    inputs = random_weights(shape, 1), x, x.flip(1)
    shape.unpack(inputs[0])["block.up.weight"].mul_(40)
    errors = errors_against_float64(blocks.lm_residuals, shape, inputs, DEVICE, DTYPE)
    assert max(errors.values()) < 3 * TOLERANCE


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_product_in_slices_matches_the_whole_one(monkeypatch, has_bias):
    torch.manual_seed(0)
    x, weight, bias, direction = torch.randn(2, 300, 3, 5), torch.randn(2, 5, 7), torch.randn(2, 7), torch.randn(7)

    def outcome(device):
        given = [tensor.to(device, copy=True).requires_grad_() for tensor in (x, weight, bias)[: 2 + has_bias]]
        y = layers.product(*given[:2], torch.float32, *given[2:])
        return [tensor.cpu() for tensor in (y, *torch.autograd.grad((y * direction.to(device)).sin().sum(), given))]

    whole = outcome("cpu")
    if DEVICE == "cpu":
        monkeypatch.setattr(layers, "_slices", lambda *_: 3)
    assert max(map(relative_error, outcome(DEVICE), whole)) < 1e-5


@pytest.mark.parametrize("has_learner", [False, True])
@pytest.mark.parametrize(("numeric", "flags", "frequencies", "bins"), [(5, 2, 4, 16), (1, 0, 0, 3), (37, 0, 1, 0)])
def test_the_stem_matches_float64_torch(numeric, flags, frequencies, bins, has_learner):
    torch.manual_seed(0)
    shape = replace(Architecture(numeric + flags, 2, 1, 4, 3, 0, 0, flags, 6), frequencies=frequencies, bins=bins)
    lines, grid, marks = torch.randn(2, 2, bins * numeric) / 4, torch.randn(2, 7, 3, numeric), torch.randn(2, 7, flags)
    inputs = random_weights(shape, 2), lines, grid, marks, torch.randn(2, 7, 3, 6)

    def outcome(function, dtype, flat, lines, grid, marks, direction):
        y = function(shape, shape.unpack(flat.requires_grad_()), lines, grid.requires_grad_(has_learner), marks, dtype)
        y.backward(direction)
        return {"y": y.detach(), **shape.unpack(flat.grad), **({"grid": grid.grad} if has_learner else {})}

    ours = outcome(stem.stem, DTYPE, *(tensor.to(DEVICE, copy=True) for tensor in inputs))
    exact = outcome(plain_stem.stem, torch.float64, *(tensor.double() for tensor in inputs))
    errors = {name: relative_error(ours[name], exact[name]) for name in exact}
    assert max(errors.values()) < TOLERANCE, errors


@pytest.mark.parametrize(("rows", "labels", "spread"), [(1, 2, 1), (9, 64, 1), (4, 150, 1), (5, 70, 100)])
@pytest.mark.parametrize(("alpha", "beta"), [(0.25, 1), (1, 0)])
def test_the_gradient_of_the_loss_matches_float64_torch(rows, labels, spread, alpha, beta):
    torch.manual_seed(0)
    scores, shares = spread * torch.randn(3, rows, labels), torch.rand(3, rows)
    truth = torch.randn(3, rows, labels).index_fill(2, torch.tensor(0), -torch.inf).softmax(-1)
    ours = loss_gradient(*(tensor.to(DEVICE) for tensor in (scores, truth, shares)), alpha, beta)
    exact = scores.double().requires_grad_()
    (loss(truth.double(), exact.log_softmax(-1), alpha, beta) * shares).sum().backward()
    torch.testing.assert_close(ours.cpu(), exact.grad.float(), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("count", "decay"), [(1, 0), (2500, 0.9)])
def test_the_optimiser_matches_torchs_and_leaves_resting_members_alone(count, decay):
    torch.manual_seed(0)
    hyper, exact = Hyperparameters(ema_decay=decay, learning_rate=0.05), torch.randn(3, count)
    ours = exact.to(DEVICE, copy=True)
    fused, reference = TritonOptimiser(ours, hyper), TorchOptimiser(exact, hyper, [1, 3, 2])
    for members in 2 * [(0, 1, 2), (1, 2), (1,)]:
        gradient, before = torch.randn(3, count), ours.clone()
        for optimiser in fused, reference:
            optimiser.move_only(members)
            optimiser.step(gradient.to(optimiser.weights.device))
        assert tuple((ours != before).any(1).nonzero().flatten().tolist()) == members
        torch.testing.assert_close((ours.cpu(), fused.weights.cpu()), (exact, reference.weights), atol=1e-5, rtol=0)


@pytest.mark.parametrize(("capability", "shared_kib"), [(90, 227), (89, 99), (86, 99)], ids=["H100", "L4", "A10G"])
@pytest.mark.slow
def test_every_kernel_compiles_for_real_gpus_once_and_spills_no_register(capability, shared_kib, tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.model.compile_kernels", str(capability), *map(str, SHIPPED_CHANNELS)]
    lines = subprocess.run(command, env=environment, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    compiled = [json.loads(line) for line in lines]
    assert len({kernel["kernel"] for kernel in compiled}) == 11
    for kernel in compiled:
        assert (kernel["first configuration"], kernel["spilled"]) == (True, 0), kernel
        assert kernel["shared"] <= shared_kib * 1024, kernel

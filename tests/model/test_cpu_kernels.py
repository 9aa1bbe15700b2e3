import os
import subprocess
import sys
from typing import get_args

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import example, given
from hypothesis import strategies as st
from numba import njit

from tabmixer.config import Scaling
from tabmixer.model import memory
from tabmixer.model.backend import Backend
from tabmixer.model.cpu import functions, kernels, layout, network, scaling
from tabmixer.model.cpu.vectors import HAS_BF16, LANES, load, store
from tabmixer.model.loss import loss
from tabmixer.model.weights import Architecture
from tabmixer.training.folds import Folds
from tests.model.support import random_weights, relative_error, tabmixer
from tests.support import ROOT

EVERY_PART = Architecture(7, 3, 2, 70, 3, 0.5, 0.3, flags=2, stem_channels=9, frequencies=2, bins=3)


@st.composite
def shapes(draw):
    features, channels = draw(st.integers(3, 40)), draw(st.just(0) | st.integers(3, 70))
    sizes = (draw(st.integers(least, most)) for least, most in [(2, 70), (1, 4), (1, 150), (1, 5)])
    noise = draw(st.sampled_from([(0, 1), (0.5, 1), (0.5, 0.3)]))
    flags = draw(st.sampled_from([0, 2, features]))
    embeddings = (draw(st.integers(0, 3)) * (channels > 0 and flags < features) for _ in range(2))
    return Architecture(features, *sizes, *noise, flags, channels, *embeddings)


def inputs(shape, rows):
    """One member's weights, bins, features, noise, true degrees and shares of the loss."""
    torch.manual_seed(0)
    bins, noise = (
        0.2 * torch.randn(1, 2, shape.bins * shape.numeric),
        torch.randn(1, rows, shape.aug_width, shape.numeric),
    )
    truth = torch.randn(1, rows, shape.labels).softmax(-1)
    return random_weights(shape, 1), bins, torch.randn(1, rows, shape.features), noise, truth, torch.rand(1, rows, 1)


def errors_against_float64(shape, rows, dtype=torch.float32):
    tensors = inputs(shape, rows)
    flat, bins, x, noise, truth, shares = (tensor.double() for tensor in tensors)
    log_p = tabmixer(shape, flat.requires_grad_(), x, noise, Backend(matmul_dtype=torch.float64), bins)
    exact = shape.unpack(torch.autograd.grad((loss(truth, log_p, 0.3, 0.8) * shares[..., 0]).sum(), flat)[0])
    gradient = network.Gradient(shape, 0.3, 0.8, dtype)
    gradient.add(*(tensor[0].numpy() for tensor in tensors))
    ours = shape.unpack(torch.tensor(gradient.sum)[None])
    errors = {name: relative_error(ours[name], exact[name]) for name in exact}
    return errors | {"ln p": relative_error(network.logits(shape, *tensors[:4]).log_softmax(-1), log_p.detach())}


@pytest.fixture(autouse=True, scope="module")
def workspaces_full_of_nan():
    """Whatever a kernel reads beyond what it wrote must not reach a result."""
    fresh = layout.workspace

    def spoilt(places):
        (workspace := fresh(places)).fill(np.nan)
        return workspace

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "workspace", spoilt)
        yield


@given(shapes(), st.integers(1, 140))
@example(Architecture(24, 18, 6, 512, 4, 1, 0), 70)  # Too large to keep its hidden layers.
@example(Architecture(1, 2, 1, 9, 3, 0.5, 1, stem_channels=16, frequencies=4, bins=16), 5)
@example(Architecture(1500, 3, 1, 16, 2, 0.5, 0.5, flags=1490, stem_channels=256), 9)
def test_output_and_gradients_match_float64_torch(shape, rows):
    errors = errors_against_float64(shape, rows)
    assert max(errors.values()) < 1e-4, errors


@pytest.mark.skipif(not HAS_BF16, reason="needs AVX-512 with bf16")
@pytest.mark.parametrize("shape", [EVERY_PART, Architecture(33, 5, 2, 301, 2, 1, 0)])
def test_products_in_bf16_cost_only_its_rounding(shape):
    assert 1e-4 < max(errors_against_float64(shape, 200, torch.bfloat16).values()) < 0.1


@pytest.mark.parametrize(("processor", "features", "lanes"), [("generic", "", 16), ("haswell", "+avx2", 32)])
@pytest.mark.slow
def test_they_match_with_the_narrower_vectors_of_other_processors(processor, features, lanes, tmp_path):
    if processor == "haswell" and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    check = f"""import tests.conftest
from {__name__} import LANES, test_output_and_gradients_match_float64_torch as check
assert LANES == {lanes}
check()"""
    settings = {"NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", check], env=os.environ | settings, cwd=ROOT, check=True)


def test_the_elementary_functions_are_exact_to_rounding():
    @njit
    def evaluate(x, out):
        for row in range(len(x)):
            value = load(x, row)
            gelu, slope = functions.gelu_and_slope(value)
            store(out[0], row, gelu), store(out[1], row, slope)
            store(out[2], row, functions.sigmoid(value)), store(out[3], row, functions.cos(value))

    x = torch.cat([torch.linspace(-8, 8, 1020), torch.tensor([-1e30, -100, 100, 1e30])])
    out, exact = torch.empty(4, len(x)), x.double().requires_grad_()
    evaluate(x.view(-1, LANES).numpy(), out.view(4, -1, LANES).numpy())
    gelu, slope, sigmoid, cos = out.double()
    torch.testing.assert_close(gelu, F.gelu(exact), atol=4e-7, rtol=1e-7)
    torch.testing.assert_close(slope, torch.autograd.grad(F.gelu(exact).sum(), exact)[0], atol=2e-6, rtol=0)
    torch.testing.assert_close(sigmoid, exact.sigmoid(), atol=2e-7, rtol=0)
    torch.testing.assert_close(cos[x.abs() <= 100], exact.cos()[x.abs() <= 100], atol=1e-6, rtol=0)


@given(st.integers(0, 99))
def test_a_row_gives_the_same_bits_alone_as_among_rows_of_nan(row):
    flat, bins, x, noise, *_ = inputs(EVERY_PART, 100)
    others = torch.arange(100) != row
    x[:, others] = torch.nan
    together = network.logits(EVERY_PART, flat, bins, x, noise[:, :1])
    assert torch.equal(together[:, [row]], network.logits(EVERY_PART, flat, bins, x[:, [row]], noise[:, :1]))
    assert together[:, others].isnan().all()


@pytest.mark.parametrize("name", EVERY_PART.layout)
def test_a_diverged_weight_is_not_hidden(name):
    flat, *rest = inputs(EVERY_PART, 10)[:4]
    EVERY_PART.unpack(flat)[name].view(-1)[0] = torch.nan
    assert network.logits(EVERY_PART, flat, *rest).isnan().any()


@given(st.sampled_from(get_args(Scaling)), st.integers(0, 999))
def test_the_scaling_kernel_matches_torch(kind, seed):
    rng = np.random.default_rng(seed)
    X = np.stack([rng.integers(2, size=90), rng.lognormal(0, 3, 90), rng.poisson(1, 90), rng.normal(1e9, 1, 90)], 1)
    scaler = Folds(X[:60], np.ones((60, 2)), [np.arange(40), np.arange(60)], torch.device("cpu")).scaled(kind).scaler
    rows = torch.tensor(np.concatenate([X, -1e6 * X[:5], 1e300 * (X[:5] > 0)]))
    torch.testing.assert_close(scaling.scaled(scaler, rows), scaler(rows[None]), atol=1e-6, rtol=1e-6, equal_nan=True)


@given(shapes())
def test_the_memory_estimate_covers_the_workspace(shape):
    fixed = 4 * LANES * 3 * LANES
    assert layout.workspace(layout.places(shape, True)).nbytes <= 64 * memory.row_bytes(shape, "Numba") + fixed


def test_other_shapes_and_precisions_compile_nothing_more():
    network.load_kernels()
    for dtype in torch.float32, torch.bfloat16:
        assert errors_against_float64(EVERY_PART, 3, dtype)["ln p"] < 1e-6
    assert len(kernels.network.signatures) == len(kernels.adamw.signatures) == len(scaling._scale.signatures) == 1


@pytest.mark.slow
def test_a_later_process_loads_the_kernels_and_one_that_can_write_nowhere_compiles_them():
    def hits(prelude):
        program = f"""{prelude}
from {__name__} import *
assert errors_against_float64(EVERY_PART, 2)["ln p"] < 1e-6
print(len(kernels.network.stats.cache_hits))"""
        return int(subprocess.check_output([sys.executable, "-c", program], cwd=ROOT))

    network.load_kernels()
    assert hits("") == 1
    assert hits("from numba.core.caching import CacheImpl; CacheImpl._locator_classes = []") == 0

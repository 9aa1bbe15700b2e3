import math

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import TabMixerRegressor
from tabmixer.config import Hyperparameters
from tabmixer.model.augmentation import antithetic_bank
from tabmixer.model.backend import Backend
from tabmixer.model.loss import kl, loss
from tabmixer.model.weights import Architecture, initial_weights
from tests.model.support import random_weights, relative_error, tabmixer
from tests.support import make_data

sizes = st.integers(1, 7)


def as_the_paper_says(shape, w, x, noise):
    """One member, with torch's own convolution and layer norm."""

    def linear(name, x, *index):
        return x @ w[f"{name}.weight"][index] + w[f"{name}.bias"][index]

    s = torch.ones_like(x)
    if "learner.0.weight" in w:
        s = linear("learner.2", linear("learner.1", linear("learner.0", x).relu()).relu()).sigmoid()
    g = x[:, None] + (shape.aug_scale * (shape.aug_floor + (1 - shape.aug_floor) * s))[:, None] * noise
    g = g * linear("attention", g).sigmoid()
    for i in range(shape.depth):
        local = F.conv2d(g[:, None], w["block.conv.weight"][i].view(1, 1, 3, 3), w["block.conv.bias"][i], padding=1)
        normed = F.layer_norm(g, [shape.features], w["block.norm.weight"][i], w["block.norm.bias"][i])
        g = g + local[:, 0].relu() * linear("block.down", F.gelu(linear("block.up", normed, i)), i)
    return linear("squeeze", g.mean(1)).log_softmax(-1)


@given(sizes, sizes, sizes, sizes, sizes, st.sampled_from([0, 0.6]), st.sampled_from([0, 0.3, 1]))
def test_the_pack_computes_the_papers_model_and_its_gradient(rows, features, depth, width, copies, scale, floor):
    torch.manual_seed(0)
    shape = Architecture(features, 3, depth, width, copies, scale, floor)
    flat = random_weights(shape, 2).double().requires_grad_()
    x, noise = torch.randn(2, rows, features).double(), torch.randn(2, rows, copies, features).double()
    packed = tabmixer(shape, flat, x, noise, Backend(matmul_dtype=torch.float64))
    members = [{name: w[k] for name, w in shape.unpack(flat).items()} for k in range(2)]
    plain = torch.stack([as_the_paper_says(shape, members[k], x[k], noise[k]) for k in range(2)])
    torch.testing.assert_close(packed, plain)
    direction = torch.randn_like(plain)
    torch.testing.assert_close(*(torch.autograd.grad(output, flat, direction) for output in (packed, plain)))


def test_the_paper_preset_predicts_by_the_papers_formulas_on_the_raw_features():
    X, D = make_data(20)
    X[:, 0], X[:, 1] = X[:, 0] > 0, 5 * X[:, 1] + 3
    model = TabMixerRegressor.from_preset("paper", epochs=2, pretrain_epochs=1, device="cpu").fit(X, D)
    (pack,) = model.model_.packs
    weights = {name: weight[0] for name, weight in pack.architecture.unpack(pack.weights).items()}
    assert {name.partition(".")[0] for name in weights} == {"learner", "attention", "block", "squeeze"}
    expected = as_the_paper_says(pack.architecture, weights, torch.tensor(3 * X).float(), pack.bank[0]).exp()
    torch.testing.assert_close(torch.tensor(model.predict(3 * X)).float(), expected, atol=1e-5, rtol=0)


@pytest.mark.parametrize(("features", "flags"), [(1, 0), (3, 3), (1500, 1490)])
def test_behind_a_stem_tritons_kernels_serve_any_feature_count(features, flags):
    pytest.importorskip("triton")
    torch.manual_seed(0)
    shape = Architecture.of(Hyperparameters(width=16, channels=16, aug_width=2, aug_floor=0.5), features, 3, flags)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    fused, results = Backend(device, kernels="Triton").serving(shape.channels), []
    inputs = random_weights(shape, 2), torch.randn(2, 9, features), torch.randn(2, 9, 2, shape.numeric)
    for backend in fused, Backend():
        flat, x, noise = (tensor.to(backend.device).clone() for tensor in inputs)
        log_p = tabmixer(shape, flat.requires_grad_(), x, noise, backend)
        results.append((log_p.detach(), *torch.autograd.grad(log_p[..., 0].sum(), flat)))
    assert fused.kernels == "Triton"
    assert max(map(relative_error, *results)) < 0.01


def test_embeddings_shrink_as_numeric_features_grow():
    shapes = [Architecture.of(Hyperparameters(bins=48, frequencies=8), count, 2) for count in (20, 200, 2000)]
    assert [(shape.bins, shape.frequencies) for shape in shapes] == [(48, 8), (5, 5), (0, 0)]


def test_every_weight_has_a_gradient_the_learners_too():
    shape = Architecture(5, 3, 2, 16, 4, 1.0, 0.0, flags=1, stem_channels=6, frequencies=2, bins=3)
    flat = random_weights(shape, 1).requires_grad_()
    shape.unpack(flat.detach())["block.conv.bias"].fill_(1)
    tabmixer(shape, flat, torch.randn(1, 9, 5), torch.randn(1, 9, 4, 4), Backend())[..., 0].sum().backward()
    assert [name for name, gradient in shape.unpack(flat.grad).items() if not gradient.any()] == []


def test_the_mean_start_is_the_mean_predictor():
    shape, mean = Architecture(5, 3, 2, 8, 4, 1.0, 0.0), torch.tensor([0.3, 0.7, 0.0])
    flat = initial_weights(shape, Hyperparameters(), mean, torch.Generator())
    log_p = tabmixer(shape, flat, torch.randn(1, 6, 5), torch.randn(1, 6, 4, 5), Backend())
    torch.testing.assert_close(log_p.exp(), mean.expand(1, 6, 3))
    assert log_p.isfinite().all()


@given(st.integers(1, 40), sizes, st.integers(0, 99))
def test_a_bank_shifts_no_feature_and_has_unit_power(copies, features, seed):
    bank = antithetic_bank(copies, features, torch.Generator().manual_seed(seed))
    torch.testing.assert_close(bank.mean(0), torch.zeros(features))
    torch.testing.assert_close(bank.square().mean(0), torch.full([features], float(copies > 1)))


def test_the_loss_and_its_gradient_are_finite_at_a_zero_degree():
    truth, logits = torch.tensor([0.5, 0.5, 0]), torch.tensor([0.25, 0.25, 0.5]).log().requires_grad_()
    assert round(kl(truth, logits.log_softmax(-1)).item(), 4) == 0.6931
    total = loss(truth, logits.log_softmax(-1), alpha=2, beta=3)
    assert total.item() == pytest.approx(2 * 1.0 + 3 * math.log(2))
    torch.testing.assert_close(torch.autograd.grad(total, logits)[0], torch.tensor([-1.25, -1.25, 2.5]))

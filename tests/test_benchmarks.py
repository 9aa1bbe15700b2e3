"""A ratio means something only if the peers do the same work."""

import pkgutil
import re
from importlib import import_module

import pytest
import torch

import benchmarks
from benchmarks.peers.plain import STEM_WEIGHTS, Plain
from benchmarks.speed import steps
from tabmixer.model.backend import Backend
from tabmixer.model.layers import conv3x3
from tabmixer.model.weights import Architecture
from tests.model.support import tabmixer

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("stem", [(), (2,), (0, 6, 2, 3), (2, 6, 2, 3)])
@pytest.mark.parametrize("floor", [0.3, 1])
def test_the_plain_model_is_our_model(floor, stem):
    torch.manual_seed(0)
    shape = Architecture(5, 3, 2, 7, 4, 0.6, floor, *stem)
    bins = torch.randn(1, 2, shape.numeric * shape.bins) / 9
    plain, weights = Plain(shape, bins[0], 0.2), {}
    for name, parameter in plain.named_parameters():
        ours = parameter.t() if parameter.ndim == 2 and name.endswith("weight") else parameter.flatten()
        name = re.sub(r"blocks\.\d", "block", name).replace("stem.linear", "stem")
        weights.setdefault(re.sub(r"stem\.(frequency|phase)", r"waves.\1", name), []).append(ours)
    if shape.stem_channels:
        names = [name for name in STEM_WEIGHTS if name in shape.layout]
        parts = weights["stem.weight"][0].split([shape.layout[name].shape[0] for name in names])
        weights |= {name: [part] for name, part in zip(names, parts, strict=True)}
    flat = shape.flatten({name: torch.stack(layers)[None] for name, layers in weights.items()})
    x, noise = torch.randn(9, 5), torch.randn(9, 4, shape.numeric)
    assert weights.keys() == shape.layout.keys()
    torch.testing.assert_close(tabmixer(shape, flat, x[None], noise[None], Backend(), bins)[0], plain(x, noise))


def test_the_compiled_peers_convolution_is_ours():
    arguments = torch.randn(2, 3, 4, 5), torch.randn(2, 9), torch.randn(2, 1)
    torch.testing.assert_close(steps._conv_as_shifts(*arguments), conv3x3(*arguments))


def test_every_suite_can_be_imported_and_every_shape_drawn():
    names = [module.name for module in pkgutil.walk_packages(benchmarks.__path__, "benchmarks.")]
    assert len(list(map(import_module, names))) > 20
    assert len(set(map(str, steps.all_shapes()))) == 15

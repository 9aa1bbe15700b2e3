import torch

from tabmixer.config import Hyperparameters
from tabmixer.model import block
from tabmixer.model.network import logits
from tabmixer.model.weights import initial_weights


def random_weights(architecture, members, seed=0):
    """Off their starting values, so that no scale is 1 and no shift is 0."""
    generator = torch.Generator().manual_seed(seed)
    flat = torch.cat(
        [initial_weights(architecture, Hyperparameters(init="random"), None, generator) for _ in range(members)]
    )
    return flat + 0.05 * torch.randn(flat.shape, generator=generator)


def tabmixer(shape, flat, x, noise, backend, bins=None):
    """ln p"""
    bins = flat.new_ones(len(flat), 2, shape.bins * shape.numeric) if bins is None else bins
    return logits(shape, flat, bins, x, noise, backend).log_softmax(-1)


def relative_error(value, exact):
    return ((value.cpu() - exact).norm() / exact.norm().clamp(min=1e-3)).item()


def output_and_gradients(blocks, shape, flat, x, direction, dtype):
    flat, x = flat.clone().requires_grad_(), x.clone().requires_grad_()
    y = blocks(shape.unpack(flat), x, dtype)
    y.backward(direction)
    gradients = {name: gradient for name, gradient in shape.unpack(flat.grad).items() if name.startswith("block.")}
    return {"y": y.detach(), "x": x.grad, **gradients}


def errors_against_float64(blocks, shape, inputs, device="cpu", dtype=torch.float32):
    """`inputs` are the weights, a grid, and the gradient at the output."""
    ours = output_and_gradients(blocks, shape, *(t.to(device) for t in inputs), dtype)
    exact = output_and_gradients(block.lm_residuals, shape, *(t.double() for t in inputs), torch.float64)
    return {name: relative_error(ours[name], exact[name]) for name in exact}

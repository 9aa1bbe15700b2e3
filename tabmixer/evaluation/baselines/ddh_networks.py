"""DDH-LDL's teacher and student, on the CPU. All randomness comes from the generator passed in."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import mse_loss, normalize

from tabmixer.model.backend import CPU, fastest_backend

BITS = 128
STUDENT_WIDTHS = (512, 256)
_TEACHER_WIDTHS = (2048, 1024, 512)
_LEAST_SIMILARITY = 0.5
_BATCH_SIZE, _LEARNING_RATE = 128, 1e-3


class Teacher(nn.Module):
    def __init__(self, features: int, generator: Generator) -> None:
        super().__init__()
        self.mlp = _mlp((features, *_TEACHER_WIDTHS), generator)
        self.convolution = _linear(features, _TEACHER_WIDTHS[-1], generator)
        self.head = _linear(_TEACHER_WIDTHS[-1], BITS, generator)

    def forward(self, X: Tensor, S: Tensor) -> Tensor:
        """(batch, features) and the labels' similarities (batch, batch) -> H (batch, bits)."""
        neighbourhood = adjacency(S) @ X
        with _fastest_precision(X):
            return self.head(self.mlp(X) + self.convolution(neighbourhood).tanh()).float().tanh()


def similarity(rows: Tensor) -> Tensor:
    """The cosine of every pair."""
    unit = normalize(rows, dim=1)
    return unit @ unit.T


def adjacency(S: Tensor) -> Tensor:
    """A, divided on both sides by the root of each row's degree, as a graph convolution takes it."""
    A = S * (S >= _LEAST_SIMILARITY)
    scale = A.sum(1).rsqrt()
    return scale[:, None] * A * scale


def teach(X: Tensor, D: Tensor, weights: Tensor, epochs: int, generator: Generator) -> Tensor:
    """H (rows, bits), whose similarities match those of the labels."""
    teacher = Teacher(X.shape[1], generator)

    def loss(rows: Tensor) -> Tensor:
        S, root = similarity(D[rows]), torch.outer(weights[rows], weights[rows]).sqrt()
        return mse_loss(root * similarity(teacher(X[rows], S)), root * S)

    _train(teacher, loss, len(X), epochs, generator)
    H = X.new_empty(len(X), BITS)
    with torch.no_grad():
        for rows in _batches(len(X), generator):
            H[rows] = teacher(X[rows], similarity(D[rows]))
    return H


def distil(X: Tensor, H: Tensor, weights: Tensor, epochs: int, generator: Generator) -> nn.Module:
    """A student that gives H from X alone."""
    student = _mlp((X.shape[1], *STUDENT_WIDTHS), generator)
    student.extend([_linear(STUDENT_WIDTHS[-1], BITS, generator), nn.Tanh()])

    def loss(rows: Tensor) -> Tensor:
        root = weights[rows, None].sqrt()
        with _fastest_precision(X):
            return mse_loss(root * student(X[rows]).float(), root * H[rows])

    _train(student, loss, len(X), epochs, generator)
    return student


def _train(network: nn.Module, loss: Callable[[Tensor], Tensor], rows: int, epochs: int, generator: Generator) -> None:
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE, fused=True)
    for epoch in range(epochs):
        optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - epoch / epochs)
        for batch in _batches(rows, generator):
            loss(batch).backward()
            optimiser.step()
            optimiser.zero_grad()
    network.eval()


def _batches(rows: int, generator: Generator) -> tuple[Tensor, ...]:
    """Of even size, since batch norm fails on a last batch of one."""
    return torch.randperm(rows, generator=generator).tensor_split(-(-rows // _BATCH_SIZE))


def _fastest_precision(X: Tensor) -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, fastest_backend(CPU).matmul_dtype == torch.bfloat16)


def _mlp(widths: tuple[int, ...], generator: Generator) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([_linear(inputs, outputs, generator), nn.BatchNorm1d(outputs), nn.Tanh()])
    return layers


def _linear(inputs: int, outputs: int, generator: Generator) -> nn.Linear:
    # The usual initialisation would draw from the global generator.
    layer = nn.Linear(inputs, outputs, device="meta").to_empty(device=CPU)
    for weights in layer.parameters():
        nn.init.uniform_(weights, -(inputs**-0.5), inputs**-0.5, generator)
    return layer

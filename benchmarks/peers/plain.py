"""The same model as a researcher would write it: fp32, nn.Conv2d, data on the device, one fold at a time."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tabmixer.config import Hyperparameters
from tabmixer.data.dataset import Array
from tabmixer.model.loss import kl, loss
from tabmixer.model.stem import RAMP_END
from tabmixer.model.weights import Architecture, initial_weights
from tabmixer.training.folds import Folds
from tabmixer.training.streams import noise_banks

STEM_WEIGHTS = "stem.weight", "waves.weight", "ramps.weight", "flags.weight"


class Block(nn.Module):
    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.conv, self.norm = nn.Conv2d(1, 1, 3, padding=1), nn.LayerNorm(features)
        self.up, self.down = nn.Linear(features, width), nn.Linear(width, features)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x[:, None])[:, 0].relu() * self.down(F.gelu(self.up(self.norm(x))))


class Stem(nn.Module):
    def __init__(self, shape: Architecture, bins: Tensor, frequency_scale: float) -> None:
        super().__init__()
        n, self.shape = shape.numeric, shape
        self.linear = nn.Linear(shape.stem_inputs + shape.flags, shape.channels)
        self.frequency = nn.Parameter(2 * torch.pi * frequency_scale * torch.randn(shape.frequencies, n))
        self.phase = nn.Parameter(2 * torch.pi * torch.rand(shape.frequencies, n))
        self.register_buffer("bins", bins.view(2, shape.bins, n))

    def forward(self, grid: Tensor, flags: Tensor) -> Tensor:
        x = grid[..., None, :]
        waves, ramps = (
            (self.frequency * x + self.phase).cos(),
            (self.bins[0] * x + self.bins[1]).clamp(-RAMP_END, RAMP_END),
        )
        return self.linear(torch.cat([grid, waves.flatten(-2), ramps.flatten(-2), flags], -1))


class Plain(nn.Module):
    def __init__(self, shape: Architecture, bins: Tensor, frequency_scale: float) -> None:
        super().__init__()
        n, width, self.shape = shape.features, shape.width, shape
        if shape.has_learner:
            self.learner = nn.ModuleList(map(nn.Linear, (n, width, width), (width, width, shape.numeric)))
        self.stem = Stem(shape, bins, frequency_scale) if shape.stem_channels else None
        self.attention = nn.Linear(shape.channels, shape.channels)
        self.blocks = nn.Sequential(*(Block(shape.channels, width) for _ in range(shape.depth)))
        self.squeeze = nn.Linear(shape.channels, shape.labels)

    def forward(self, x: Tensor, noise: Tensor) -> Tensor:
        sigma = self.shape.aug_scale
        if self.shape.has_learner:
            s = self.learner[2](self.learner[1](self.learner[0](x).relu()).relu()).sigmoid()
            sigma = sigma * (self.shape.aug_floor + (1 - self.shape.aug_floor) * s[:, None])
        numbers, flags = x[:, None].tensor_split([self.shape.numeric], -1)
        grid = numbers + sigma * noise
        flags = flags.expand(*grid.shape[:2], -1)
        grid = self.stem(grid, flags) if self.stem else torch.cat([grid, flags], -1) if flags.numel() else grid
        return self.squeeze(self.blocks(grid * self.attention(grid).sigmoid()).mean(1)).log_softmax(-1)


class PlainFold:
    """One fold's model and optimiser. X and D are its training rows, which are scaled by our own code."""

    def __init__(self, X: Array, D: Array, hyper: Hyperparameters, device: torch.device, bank_seed: int = 0) -> None:
        rows, self._hyper, self._device = Folds(X, D, [np.arange(len(X))], device), hyper, device
        shape, scaled = rows.architecture(hyper), rows.scaled(hyper.scaling)
        self._scaler, self._x, self._truth = scaled.scaler, scaled.values, rows.D
        self._bank = noise_banks(shape, [bank_seed])[0, 0].to(device)
        self._model = Plain(shape, rows.bins(hyper.scaling, shape)[0], hyper.frequency_scale).to(device)
        if self._model.stem and shape.numeric:
            # Our first weights too, or the two searches would tune different models.
            first = shape.unpack(initial_weights(shape, hyper, rows.mean_degrees[0], torch.default_generator))
            parts = [first[name][0] for name in STEM_WEIGHTS if name in first]
            self._model.stem.linear.weight.data = torch.cat(parts).T.contiguous().to(device)
        if hyper.init == "mean":
            nn.init.zeros_(self._model.squeeze.weight)
            self._model.squeeze.bias.data = self._truth.mean(0).clamp(min=1e-12).log()
            for block in self._model.blocks:
                nn.init.ones_(block.conv.bias)
        self._average, self._steps_averaged = copy.deepcopy(self._model) if hyper.ema_decay else self._model, 0.0
        self._optimiser = torch.optim.AdamW(
            self._model.parameters(), hyper.learning_rate, weight_decay=hyper.weight_decay, fused=True
        )
        self._epochs_done = 0

    def scaled(self, X: Array) -> Tensor:
        return self._scaler(torch.tensor(X[None], device=self._device))[0]

    def epoch(self) -> Iterator[None]:
        hyper = self._hyper
        augmented = self._epochs_done >= hyper.pretrain_epochs
        draw = torch.randn if augmented else torch.zeros
        for rows in torch.randperm(len(self._x), device=self._device).tensor_split(
            -(-len(self._x) // hyper.batch_size)
        ):
            self._optimiser.zero_grad()
            x, truth = self._mixed(rows) if augmented else (self._x[rows], self._truth[rows])
            log_p = self._model(x, draw(len(rows), *self._bank.shape, device=self._device))
            loss(truth, log_p, hyper.alpha, hyper.beta).mean().backward()
            self._optimiser.step()
            if hyper.ema_decay:
                self._steps_averaged = hyper.ema_decay * self._steps_averaged + 1
                with torch.no_grad():
                    pair = list(self._average.parameters()), list(self._model.parameters())
                    torch._foreach_lerp_(*pair, 1 / self._steps_averaged)
            yield
        self._epochs_done += 1

    def _mixed(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        hyper, x, truth = self._hyper, self._x[rows], self._truth[rows]
        if hyper.mixup:
            partners, share = torch.randint_like(rows, len(self._x)), hyper.mixup * torch.rand_like(x[:, :1])
            x, truth = x.lerp(self._x[partners], share), truth.lerp(self._truth[partners], share)
        if hyper.swap_rate:
            x = torch.where(torch.rand_like(x) < hyper.swap_rate, self._x[torch.randint_like(rows, len(self._x))], x)
        return x, truth

    @torch.no_grad()
    def log_predictions(self, x: Tensor, batch_size: int) -> Tensor:
        return torch.cat([self._average(rows, self._bank) for rows in x.split(batch_size)])

    def held_out_kl(self, x: Tensor, truth: Tensor) -> float:
        return kl(truth, self.log_predictions(x, 4096 if x.is_cuda else 256)).mean().item()

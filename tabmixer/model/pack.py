"""Trained members with all that they need to predict."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from tabmixer.model import network
from tabmixer.model.backend import Backend
from tabmixer.model.kernel_check import verify_cpu_kernels
from tabmixer.model.memory import Pass, plan_passes
from tabmixer.model.scaler import Scaler
from tabmixer.model.threads import sharing_cores, side_by_side
from tabmixer.model.weights import Architecture


@dataclass(frozen=True)
class Pack:
    architecture: Architecture
    weights: Tensor
    """(members, parameters)"""
    scaler: Scaler
    bins: Tensor
    """(members, 2, bins × numeric), as `stem.ramps` takes them."""
    bank: Tensor
    """(members, 1, copies, numeric): the noise that every row is scored under."""

    def __len__(self) -> int:
        return len(self.weights)

    @property
    def is_noisy(self) -> bool:
        """Whether its bank moves a prediction."""
        return self.architecture.aug_scale > 0 and bool(self.bank.any())

    def to(self, device: torch.device) -> "Pack":
        scaler = Scaler(*(tensor.to(device) for tensor in self.scaler))
        return Pack(self.architecture, self.weights.to(device), scaler, self.bins.to(device), self.bank.to(device))

    @classmethod
    def joined(cls, packs: Sequence["Pack"]) -> "Pack":
        """All their members. They must have one architecture."""
        by_pack = [pack.tensors() for pack in packs]
        return cls.of_tensors(
            packs[0].architecture, {name: torch.cat([own[name] for own in by_pack]) for name in by_pack[0]}
        )

    def tensors(self) -> dict[str, Tensor]:
        """Copies on the CPU, by the names that they have in a file."""
        named = self.architecture.unpack(self.weights) | self.scaler._asdict() | {"bins": self.bins, "bank": self.bank}
        return {name: tensor.cpu().contiguous().clone() for name, tensor in named.items()}

    @classmethod
    def of_tensors(cls, architecture: Architecture, tensors: dict[str, Tensor]) -> "Pack":
        scaler = Scaler(*(tensors[name] for name in Scaler._fields))
        return cls(architecture, architecture.flatten(tensors), scaler, tensors["bins"], tensors["bank"])

    @torch.no_grad()
    def log_predictions(self, x: Tensor, backend: Backend) -> Tensor:
        """ln p for scaled rows, (members, rows, labels), in float64: a pure function of the pack and the row.

        Validation and prediction both end here.
        """
        verify_cpu_kernels(backend)
        backend, count = backend.serving(self.architecture.channels).for_scoring(), x.shape[1]

        def of_pass(part: Pass) -> Tensor:
            own = part[0]
            scores = network.logits(
                self.architecture, self.weights[own], self.bins[own], x[part], self.bank[own], backend
            )
            return scores.log_softmax(-1, torch.float64)

        passes = plan_passes(self.architecture, backend, len(self), count)
        with sharing_cores(backend, len(passes)):
            if len(passes) == 1:
                return of_pass(passes[0])
            whole = x.new_empty(len(self), count, self.architecture.labels, dtype=torch.float64)
            for part, log_p in zip(passes, side_by_side(of_pass, passes, backend), strict=True):
                whole[part] = log_p
        return whole

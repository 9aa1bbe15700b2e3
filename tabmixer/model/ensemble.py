"""What predicts for a user: the members of one or more packs, each pack with its share of the say."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from tabmixer.data.dataset import Array
from tabmixer.model.backend import prediction_backend
from tabmixer.model.kernel_check import verify_cpu_kernels
from tabmixer.model.network import scale_rows
from tabmixer.model.pack import Pack
from tabmixer.model.threads import sharing_cores, side_by_side
from tabmixer.model.torch_state import isolate_torch_state

_VALUES_AT_ONCE = {"cpu": 2**17, "cuda": 2**20}


@isolate_torch_state()
def predict(
    packs: Sequence[Pack], shares: Sequence[float], X: Array, device: torch.device, spread: bool = False
) -> tuple[Array, Array | None]:
    """The members' mean distribution, (rows, labels), and if asked their standard deviation around it."""
    packs, shape = [pack.to(device) for pack in packs], packs[0].architecture
    verify_cpu_kernels(backend := prediction_backend(device))
    backend = backend.serving(1)
    by_member = [share / len(pack) for pack, share in zip(packs, shares, strict=True) for _ in range(len(pack))]
    says = torch.tensor(by_member, dtype=torch.float64, device=device)
    mean = np.empty((len(X), shape.labels))
    deviation = np.empty_like(mean) if spread else None
    chunk = max(1, _VALUES_AT_ONCE[device.type] // (max(map(len, packs)) * max(shape.features, shape.labels)))
    starts = range(0, len(X), chunk)
    # Threads take whole chunks if there are enough to go round, and otherwise share each chunk's passes.
    alone = replace(backend, threads=1, share=backend.share / backend.threads)
    across, within = (backend, alone) if len(starts) >= 2 * backend.threads else (alone, backend)

    def fill(start: int) -> None:
        part = slice(start, start + chunk)
        rows = torch.tensor(X[part], device=device)
        by_pack = [pack.log_predictions(scale_rows(pack.scaler, rows, within), within) for pack in packs]
        members = torch.cat(by_pack).exp_()
        average = torch.tensordot(says, members, 1)
        mean[part] = average.cpu().numpy()
        if deviation is not None:
            deviation[part] = torch.tensordot(says, members.sub_(average).square_(), 1).sqrt_().cpu().numpy()

    with sharing_cores(across, len(starts)):
        list(side_by_side(fill, starts, across))
    return mean, deviation

"""The trained trials that an ensemble can be chosen from, each in a file of the run's candidates/ folder."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
from safetensors import safe_open
from torch import Tensor

from tabmixer.atomic import write_atomically
from tabmixer.data.dataset import Array
from tabmixer.errors import reading
from tabmixer.model.pack import Pack
from tabmixer.model.weights import Architecture

_MOST_HELD_OUT_VALUES = 1_000_000


@dataclass(frozen=True)
class Candidate:
    pack: Pack
    """The folds' members, until members that trained on all rows take their place. In time order, one such at first."""
    held_out: Tensor
    """The folds' predictions for `judged_rows`, (noise banks, rows, labels); one bank if no noise is scored under."""
    seed: int
    on_all_rows: bool = False

    @property
    def is_refitted(self) -> bool:
        return self.on_all_rows and len(self.pack) > 1

    @property
    def size(self) -> int:
        """In bytes, near enough."""
        return sum(tensor.nbytes for tensor in (self.pack.weights, self.pack.bins, *self.pack.scaler, self.held_out))


def judged_rows(by_fold: Sequence[Array]) -> Array:
    """An even sample of the folds' held-out rows, of bounded size."""
    rows = np.concatenate(by_fold)
    return rows[:: -(-rows.size // _MOST_HELD_OUT_VALUES)]


class Candidates(Mapping[int, Candidate]):
    """By trial number. Every change goes to the folder at once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        files = {int(match[1]): path for path in folder.glob("*") if (match := _NAME.fullmatch(path.name))}
        self._held = {trial: _read(files[trial]) for trial in sorted(files)}

    def __getitem__(self, trial: int) -> Candidate:
        return self._held[trial]

    def __iter__(self) -> Iterator[int]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)

    def put(self, trial: int, candidate: Candidate) -> None:
        about = {"architecture": asdict(candidate.pack.architecture), "seed": candidate.seed}
        metadata = {"about": json.dumps(about | {"on_all_rows": candidate.on_all_rows})}
        tensors = candidate.pack.tensors() | {"held_out": candidate.held_out.contiguous()}
        self._folder.mkdir(exist_ok=True)
        write_atomically(self._path(trial), safetensors.torch.save(tensors, metadata))
        # What a worker sent lies in Ray's memory, which is bounded and goes when Ray does.
        self._held[trial] = deepcopy(candidate)

    def keep_only(self, trials: Collection[int]) -> None:
        for trial in self._held.keys() - trials:
            self._path(trial).unlink(missing_ok=True)
            del self._held[trial]

    def _path(self, trial: int) -> Path:
        return self._folder / f"trial-{trial}.safetensors"


_NAME = re.compile(r"trial-(0|[1-9][0-9]*)\.safetensors")


def _read(path: Path) -> Candidate:
    with reading(f"{path} is damaged", "Delete it to go on without that trial's model."):
        with safe_open(path, "pt") as file:
            about, names = json.loads(file.metadata()["about"]), file.keys()
            tensors = {name: file.get_tensor(name).clone() for name in names}
        pack = Pack.of_tensors(Architecture(**about.pop("architecture")), tensors)
        return Candidate(pack, tensors["held_out"], **about)

"""A model on disk: model.json and the safetensors file that it names."""

import json
import re
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from tabmixer.atomic import require_ours, write_atomically
from tabmixer.calibration import Calibration
from tabmixer.config import WITHOUT_STEM
from tabmixer.data.dataset import Array
from tabmixer.data.rules import FORMAT_2_RULES
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError, reading, require_format
from tabmixer.model.backend import resolve_device
from tabmixer.model.directory import DESCRIPTION, find_model_directory
from tabmixer.model.ensemble import predict
from tabmixer.model.pack import Pack
from tabmixer.model.scaler import Scaler
from tabmixer.model.torch_state import isolate_torch_state
from tabmixer.model.weights import Architecture

FORMAT_VERSION = 4
SIGNATURE = rb'"weights": ?"(weights-[0-9a-f]{16}\.safetensors)"'
_CALIBRATION = "calibration."


@dataclass(frozen=True)
class SavedModel:
    packs: list[Pack]
    shares: list[float]
    """Each pack's say in a prediction. They sum to 1."""
    arguments: dict[str, Any]
    """The estimator's arguments; for a search's model, those of the winner."""
    encoding: Encoding
    mean_degrees: Array
    """The mean predictor of the training rows."""
    trials: tuple[int, ...] = ()
    """For a search's model, where each pack came from."""
    calibration: Calibration | None = None

    def predict_encoded(self, X: Array, spread: bool = False, device: str = "auto") -> tuple[Array, Array | None]:
        return predict(self.packs, self.shares, X, resolve_device(device), spread)

    def require_calibration(self) -> Calibration:
        if self.calibration is None:
            remedy = (
                "Train it again with 'tabmixer refit RUN_DIR --data FILE -o DIR', which calibrates it."
                if self.trials
                else "Fit it again with epochs=None, which calibrates it on its folds."
            )
            cause = (
                "a fixed number of epochs" if self.arguments.get("epochs") and not self.trials else "an older version"
            )
            raise InputError(
                f"this model has no calibration for intervals, since it was trained with {cause}. {remedy}"
            )
        return self.calibration


@isolate_torch_state()
def save_model(model: SavedModel, folder: Path) -> None:
    tensors = {
        f"{number}.{name}": tensor for number, pack in enumerate(model.packs) for name, tensor in pack.tensors().items()
    }
    if model.calibration:
        parts = model.calibration._asdict().items()
        tensors |= {_CALIBRATION + name: torch.tensor(part).contiguous() for name, part in parts}
    content = safetensors.torch.save(tensors)
    # Named by content, so that replacing the description switches from one whole model to the next.
    weights_file = _weights_file(content)
    description = {
        "format_version": FORMAT_VERSION,
        "weights": weights_file,
        "architectures": [asdict(pack.architecture) for pack in model.packs],
        "shares": model.shares,
        "trials": model.trials,
        "arguments": model.arguments,
        "encoding": model.encoding.to_json(),
        "mean_degrees": model.mean_degrees.tolist(),
    }
    require_ours(path := folder / DESCRIPTION, SIGNATURE)
    earlier = re.search(SIGNATURE, path.read_bytes()) if path.exists() else None
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / weights_file, content)
    write_atomically(path, json.dumps(description, indent=2).encode())
    if earlier and earlier[1].decode() != weights_file:
        (folder / earlier[1].decode()).unlink(missing_ok=True)


@isolate_torch_state()
def load_model(folder: Path) -> SavedModel:
    """From the model's own folder, or from its run's."""
    folder = find_model_directory(folder)
    with reading(f"cannot load a model from {folder / DESCRIPTION}"):
        description = json.loads((folder / DESCRIPTION).read_bytes())
        require_format(description["format_version"], 2, FORMAT_VERSION, folder / DESCRIPTION)
        weights = folder / Path(description["weights"]).name
        if _weights_file(content := weights.read_bytes()) != description["weights"]:
            raise InputError(f"{weights} is damaged")
        tensors = safetensors.torch.load(content)
        by_pack = [_own(tensors, f"{number}.") for number in range(len(description["architectures"]))]
        if description["format_version"] == 2:
            description, by_pack = _from_format_2(description, by_pack)
        if description["format_version"] <= 3:
            description = _from_format_3(description)
        shapes = [Architecture(**shape) for shape in description["architectures"]]
        calibration = {name: tensor.numpy() for name, tensor in _own(tensors, _CALIBRATION).items()}
        return SavedModel(
            list(map(Pack.of_tensors, shapes, by_pack)),
            description["shares"],
            description["arguments"],
            Encoding.from_json(description["encoding"]),
            np.array(description["mean_degrees"], float),
            tuple(description["trials"]),
            Calibration(**calibration) if calibration else None,
        )


def _own(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


def _from_format_2(
    old: dict[str, Any], by_pack: list[dict[str, Tensor]]
) -> tuple[dict[str, Any], list[dict[str, Tensor]]]:
    """It had no stem, scaled by a shift and a scale alone, and gave each member an equal say."""
    members = [len(own["bank"]) for own in by_pack]
    description = old | {
        "shares": [count / sum(members) for count in members],
        "arguments": old["arguments"] | WITHOUT_STEM,
        "trials": [run["trial"] for run in old["runs"]],
        "encoding": old["encoding"] | {"rules": asdict(FORMAT_2_RULES)},
    }
    return description, [
        own | Scaler.affine(own["shift"], own["scale"])._asdict() | {"bins": torch.empty(count, 2, 0).float()}
        for own, count in zip(by_pack, members, strict=True)
    ]


def _from_format_3(old: dict[str, Any]) -> dict[str, Any]:
    """It recorded only the order of a date column's fields."""
    dates = {name: {"order": order} for name, order in old["encoding"].get("dates", {}).items()}
    return old | {"encoding": old["encoding"] | {"dates": dates}}


def _weights_file(content: bytes) -> str:
    return f"weights-{sha256(content).hexdigest()[:16]}.safetensors"

"""A run's .npz files, which hold no pickle."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tabmixer.atomic import replacing
from tabmixer.errors import reading


class Diagnostics(NamedTuple):
    """What the report draws of the data."""

    rows: NDArray[np.intp]
    truth: NDArray[Any]
    """(rows, labels), like `predicted`."""
    predicted: NDArray[Any]
    mean: NDArray[Any]
    sigma: NDArray[Any]
    feature_names: NDArray[np.str_]
    label_names: NDArray[np.str_]
    aug_scale: float = np.nan
    """The winner's, with `auto` worked out. Format 2 has none."""


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, **arrays)


def load_arrays(path: Path, advice: str, kind: Any = dict) -> Any:
    """`kind` is called with the arrays as keywords."""
    with reading(f"{path} is damaged or missing", advice), path.open("rb") as file, np.load(file) as arrays:
        return kind(**arrays)

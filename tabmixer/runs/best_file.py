"""best.yaml: the estimator's arguments, flat, under a comment that says what they were tuned on."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from tabmixer.config import KINDS, Epochs, Hyperparameters
from tabmixer.located_yaml import Document
from tabmixer.training.final import Recipe

_TUNED_ON = "# Tuned on the data with fingerprint"


def best_yaml(trial: int, best: dict[str, Any], fingerprint: str) -> bytes:
    # No exponents: YAML 1.1 readers, PyYAML among them, take 1e-05 for text.
    lines = [f"{k}: {np.format_float_positional(v, trim='0') if isinstance(v, float) else v}" for k, v in best.items()]
    heading = f"# Trial {trial}, as arguments for TabMixerRegressor.", f"{_TUNED_ON} {fingerprint}"
    return "\n".join([*heading, *lines, ""]).encode()


def read_recipe(path: Path) -> tuple[Recipe, str | None]:
    """With the fingerprint of the data that it was tuned on, if it says. What it leaves out takes its default."""
    document, kinds = Document(path), KINDS | {"epochs": Epochs}
    nodes = document.entries("the file", document.root, kinds)
    values = {name: document.value(name, node, kinds[name]) for name, node in nodes.items()}
    document.raise_mistakes()
    with document.blaming(document.root):
        recipe = Recipe.checked(vars(Hyperparameters()) | values)
    document.raise_mistakes()
    tuned_on = re.search(rf"{_TUNED_ON} (\w+)".encode(), path.read_bytes())
    return recipe, tuned_on[1].decode() if tuned_on else None

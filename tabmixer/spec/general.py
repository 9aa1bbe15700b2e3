"""What is searched when the user does not say: the general space, its rungs and the portfolio, by the data's size."""

import json
import math
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, Self

from tabmixer.config import Hyperparameters
from tabmixer.spec.settings import Settings
from tabmixer.spec.space import Choices, Dimension, Params, Range, Space

PORTFOLIO_FILE = "portfolio.json"
"""Written by `benchmarks/accuracy/portfolio.py`."""

_TRAINING_SHARE = 0.8
_SMALLEST_BATCH, _USUAL_BATCH, _LARGEST_BATCH = 32, 128, 512
_FEWEST_STEPS, _MOST_STEPS = 6, 100
"""The batch is halved or doubled until an epoch has between so many steps."""
_USUAL_STEPS = 40
"""An epoch of the largest tables that the portfolio was chosen on."""


@dataclass(frozen=True)
class Defaults:
    """What stands in for all that a space file leaves out. A run keeps those that it began with."""

    values: dict[str, Any]
    varied: dict[str, Dimension]
    asha: dict[str, int] = field(default_factory=dict)
    """For the general space."""
    portfolio: list[Params] = field(default_factory=list)

    @classmethod
    def current(cls, rows: int) -> Self:
        """For so many search rows."""
        return cls(vars(Hyperparameters()), general_space(rows), general_asha(rows), portfolio(rows))

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Self:
        varied = {k: Choices(tuple(v["values"])) if "values" in v else Range(**v) for k, v in content["varied"].items()}
        return cls(content["values"], varied, content.get("asha", {}), content.get("portfolio", []))

    def completing(self, settings: Settings) -> Settings:
        space, asha = settings.space, settings.asha
        base = replace(space.base, **{name: self.values[name] for name in space.left_out})
        if not space.is_general:
            return replace(settings, space=Space(space.varied, base))
        asha = replace(asha, **{key: value for key, value in self.asha.items() if key not in settings.given_asha})
        if self.asha and "max_epochs" not in settings.given_asha:
            asha = replace(asha, max_epochs=max(asha.min_epochs, asha.max_epochs))
        return replace(settings, space=Space(self.varied, base), asha=asha)


def general_space(rows: int) -> dict[str, Dimension]:
    batch = _batch_size(rows)
    return {
        "depth": Range(1, 4),
        "width": Choices((64, 128, 256)),
        "channels": Choices((32, 64, 128)),
        "frequencies": Choices((0, 4, 8)),
        "frequency_scale": Range(0.05, 1.5, log=True),
        "bins": Choices((0, 16, 48)),
        "aug_width": Choices((1, 2)),
        "aug_scale": Choices((0.0, 0.01, 0.03, 0.1, 0.2, 0.4, 0.6)),
        "swap_rate": Choices((0.0, 0.03, 0.1, 0.3)),
        "mixup": Choices((0.0, 0.5)),
        # Only its ratio to beta matters.
        "alpha": Range(0.0, 2.0),
        "learning_rate": Range(1.5e-3, 2e-2, log=True),
        "weight_decay": Range(0.01 if batch <= _USUAL_BATCH else 0.001, 1.0, log=True),
        **({"batch_size": Choices((batch, max(2 * batch, _USUAL_BATCH)))} if batch != _USUAL_BATCH else {}),
        "ema_decay": Choices((0.98, 0.99, 0.997)),
        "scaling": Choices(("auto", "robust", "common")),
    }


def general_asha(rows: int) -> dict[str, int]:
    """Set in steps, since an epoch is a few steps on one table and a thousand on another."""

    def epochs(steps: int, least: int, most: int) -> int:
        return min(most, max(least, round(steps / _steps_per_epoch(rows))))

    return {
        "min_epochs": epochs(200, 1, 30),
        "max_epochs": epochs(5000, 60, 200),
        "patience": epochs(250, 5, 25),
    }


def portfolio(rows: int) -> list[Params]:
    """Unlike configurations, the most useful first. Longer epochs get larger batches and less decay per step."""
    chosen = json.loads((files(__package__) / PORTFOLIO_FILE).read_text())
    share, batch = min(1, _USUAL_STEPS / _steps_per_epoch(rows)), _batch_size(rows)
    decay = general_space(rows)["weight_decay"]
    return [
        one | {"batch_size": batch, "weight_decay": decay.nearest(float(f"{share * one['weight_decay']:.2g}"))}
        for one in chosen
    ]


def _batch_size(rows: int) -> int:
    batch = _USUAL_BATCH
    while batch > _SMALLEST_BATCH and _TRAINING_SHARE * rows < _FEWEST_STEPS * batch:
        batch //= 2
    while batch < _LARGEST_BATCH and _TRAINING_SHARE * rows > _MOST_STEPS * batch:
        batch *= 2
    return batch


def _steps_per_epoch(rows: int) -> int:
    return math.ceil(_TRAINING_SHARE * rows / _batch_size(rows))

"""The configurations that a search may try."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from tabmixer.config import Hyperparameters

Params = dict[str, Any]
"""Values for the varied hyperparameters."""


def tidy(value: Any) -> Any:
    """0.30000000000000004 is the configuration 0.3."""
    return float(f"{value:.12g}") if isinstance(value, float) else value


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    def __contains__(self, value: Any) -> bool:
        return value in self.values

    def grid(self) -> Sequence[Any]:
        return self.values

    def extremes(self) -> Sequence[Any]:
        return self.values

    def nearest(self, value: Any) -> Any:
        """None if there is no telling."""
        if value in self.values:
            return self.values[self.values.index(value)]
        numbers = [] if isinstance(value, str) else [choice for choice in self.values if not isinstance(choice, str)]
        return min(numbers, key=lambda choice: abs(choice - value), default=None)

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.values))}]"


@dataclass(frozen=True)
class Range:
    """Of integers if `low` is one. Both ends are included."""

    low: float
    high: float
    log: bool = False
    step: float | None = None

    @property
    def spacing(self) -> float | None:
        return self.step or (1 if isinstance(self.low, int) else None)

    def __contains__(self, value: Any) -> bool:
        if isinstance(value, str) or not self.low <= value <= self.high:
            return False
        return not self.spacing or abs(math.remainder(value - self.low, self.spacing)) < 1e-9 * self.spacing

    def grid(self) -> Sequence[Any] | None:
        """None where the range is continuous."""
        if not self.spacing:
            return None
        count = round((self.high - self.low) / self.spacing) + 1
        return [tidy(self.low + index * self.spacing) for index in range(count)]

    def extremes(self) -> Sequence[Any]:
        return self.low, self.high

    def nearest(self, value: Any) -> Any:
        if isinstance(value, str):
            return None
        inside = min(max(value, self.low), self.high)
        return tidy(self.low + round((inside - self.low) / self.spacing) * self.spacing) if self.spacing else inside

    def __str__(self) -> str:
        options = (", log: true" if self.log else "") + (f", step: {self.step}" if self.step else "")
        return f"{{low: {self.low}, high: {self.high}{options}}}"


Dimension = Choices | Range


@dataclass(frozen=True)
class Space:
    varied: Mapping[str, Dimension]
    base: Hyperparameters
    """Constants, and the default of each varied hyperparameter."""
    left_out: frozenset[str] = field(default=frozenset(), compare=False)
    """The hyperparameters to which neither the file nor its preset gives a value."""
    is_general: bool = False
    """Whether the file also leaves open what to vary."""

    def values(self, params: Params) -> dict[str, Any]:
        return vars(self.base) | params

    def hyperparameters(self, params: Params) -> Hyperparameters:
        return Hyperparameters(**self.values(params))

    def nearest(self, values: Mapping[str, Any]) -> Params:
        """What the space has that is most like `values`."""
        found = {name: self.varied[name].nearest(value) for name, value in values.items() if name in self.varied}
        return {name: value for name, value in found.items() if value is not None}

    def holds(self, values: Mapping[str, Any]) -> bool:
        return values.items() <= self.values(self.nearest(values)).items()

    def extremes(self, name: str) -> Sequence[Any]:
        """Values of `name` among which are its least and its greatest."""
        return self.varied[name].extremes() if name in self.varied else [getattr(self.base, name)]

    def admitted(self, values: Mapping[str, Any]) -> Params:
        """Those of `values` that the space can take."""
        return {name: values[name] for name, dimension in self.varied.items() if values[name] in dimension}

    def key(self, params: Params) -> tuple[Any, ...]:
        """Equal for equal configurations."""
        return tuple(tidy(params[name]) for name in self.varied)

    def grid(self) -> Iterator[Params]:
        """Every configuration; nothing if any range is continuous."""
        for values in product(*(dimension.grid() or () for dimension in self.varied.values())):
            yield dict(zip(self.varied, values, strict=True))

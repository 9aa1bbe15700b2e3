"""Whether the winner lies at the edge of a hyperparameter's range, and how to widen that range."""

import math
from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from tabmixer.config import KINDS, checked
from tabmixer.errors import InputError
from tabmixer.report.run import Run
from tabmixer.spec.space import Choices, Dimension, Range, tidy

_EDGE_SHARE = 0.05
_MIN_TRIAL_COUNT = 10
_MIN_VALUE_COUNT = 3
_WIDENING_FRACTIONS = 1, 0.5, 0.25, 0.1, 0.01, 0.001
"""Of the full widening. The largest one whose value is allowed is used."""
_LOG_WIDENING_FACTOR = 4


@dataclass(frozen=True)
class Edge:
    side: str
    """`lower` or `upper`."""
    end: float
    can_widen: bool
    """False where the hyperparameter itself ends, as a depth does at 1."""


def find_edges(run: Run) -> dict[str, Edge]:
    """Only where the winner has beaten other values. In a short search, it lies wherever the first trials were put."""
    if len(run.finished) < _MIN_TRIAL_COUNT and not run.is_space_exhausted:
        return {}
    edges = {
        name: edge_of(name, run.summary.winner.hyperparameters[name], distribution)
        for name, distribution in run.distributions.items()
        if len({trial.params[name] for trial in run.finished}) >= _MIN_VALUE_COUNT
    }
    return {name: edge for name, edge in edges.items() if edge}


def edge_of(name: str, value: Any, distribution: BaseDistribution) -> Edge | None:
    """None too where there are only two values, either of which is at an edge."""
    if isinstance(distribution, CategoricalDistribution):
        numbers = [choice for choice in distribution.choices if isinstance(choice, int | float)]
        if len(numbers) < _MIN_VALUE_COUNT or value not in numbers:
            return None
        low, high = min(numbers), max(numbers)
        position = 0 if value == low else 1 if value == high else 0.5
    else:
        assert isinstance(distribution, IntDistribution | FloatDistribution)
        low, high = distribution.low, distribution.high
        if distribution.step and round((high - low) / distribution.step) < 2:
            return None
        position = math.log(value / low, high / low) if distribution.log else (value - low) / (high - low)
    if _EDGE_SHARE < position < 1 - _EDGE_SHARE:
        return None
    side, end, outward = ("lower", low, -1) if position < 0.5 else ("upper", high, 1)
    beyond = end + outward if isinstance(end, int) else math.nextafter(end, outward * math.inf)
    return Edge(side, end, _is_allowed(name, beyond))


def widen_dimension(name: str, distribution: BaseDistribution, edge: Edge, max_epochs: int) -> Dimension | None:
    """`distribution` with values beyond `edge`, or None if a space file with `max_epochs` allows none."""
    outward = 1 if edge.side == "upper" else -1
    is_integer = isinstance(edge.end, int)
    if isinstance(distribution, CategoricalDistribution):
        step, is_log = None, False
        distance = edge.end if outward > 0 else edge.end / 2
    else:
        assert isinstance(distribution, IntDistribution | FloatDistribution)
        step, is_log = distribution.step, distribution.log
        distance = distribution.high - distribution.low
        if is_log:
            distance = abs(edge.end * _LOG_WIDENING_FACTOR**outward - edge.end)
    spacing = step or (1 if is_integer else None)
    for fraction in _WIDENING_FRACTIONS:
        offset = fraction * distance
        end = tidy(edge.end + outward * (spacing * math.ceil(tidy(offset / spacing)) if spacing else offset))
        is_in_epochs = name != "pretrain_epochs" or end < max_epochs
        if end == edge.end or (is_log and end <= 0) or not (is_in_epochs and _is_allowed(name, end)):
            continue
        if isinstance(distribution, CategoricalDistribution):
            return Choices((*distribution.choices, end) if outward > 0 else (end, *distribution.choices))
        low, high = min(distribution.low, end), max(distribution.high, end)
        return Range(low, high, is_log, None if is_integer and step == 1 else step)
    return None


def _is_allowed(name: str, value: float) -> bool:
    try:
        checked(name, value, KINDS.get(name, float))
    except InputError:
        return False
    return True

"""From a data set's columns to a model's features: gaps filled in and marked, text one-hot, and dates as cycles."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tabmixer.data.columns import numbered
from tabmixer.data.dataset import Dataset
from tabmixer.data.formats import ColumnProfile, DateFormat
from tabmixer.data.limits import require_room
from tabmixer.data.matrices import Array, Indices, has_missing
from tabmixer.data.rules import Notation, Rules
from tabmixer.errors import InputError

FEWEST_CATEGORIES = 64
"""So many of a text column's most frequent values always get a feature each."""
_ONE_HOT_VALUES = 2**25
"""Further values get one while the one-hot columns together stay within this size."""
CYCLE_DAYS = {"year": 365.2425, "week": 7.0, "day": 1.0}


@dataclass(frozen=True)
class Encoding:
    input_names: tuple[str, ...]
    label_names: tuple[str, ...]
    named: bool = False
    """Whether `input_names` are the user's own, so that tables are matched by them."""
    fills: tuple[float, ...] = ()
    """For each input what stands in for a missing value."""
    categories: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each text input, the values that have a feature, with their codes in the data set."""
    carried_names: tuple[str, ...] = ()
    """The id, ignored, group, weight and time columns, which a file of predictions repeats."""
    array_names: tuple[str, ...] = ()
    gap_names: tuple[str, ...] = ()
    """The numeric inputs that had gaps in training. Each has a second feature, which is 1 at a gap."""
    dates: dict[str, DateFormat] = field(default_factory=dict)
    """For each date input, its format in training."""
    cycles: tuple[tuple[str, str], ...] = ()
    """Date inputs with their cycles, such as the year. Each pair has a sine and a cosine as further features."""
    rules: Rules = Rules()
    notation: Notation = Notation()
    """Of the training file."""
    weight_name: str | None = None
    """The column or array that weighted the training rows, and so weights the scores of new ones."""
    time_name: str | None = None
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)

    @classmethod
    def fit(cls, dataset: Dataset, rows: Indices) -> "Encoding":
        """Learns from `rows` only."""
        X, columns, rules = dataset.X[rows], dataset.columns, dataset.columns.rules
        fills, categories, gaps, cycles = [], {}, [], []
        profiles = {}
        room = min(rules.most_categories, _ONE_HOT_VALUES // (len(dataset.X) * max(1, len(columns.categories))))
        for name, values in zip(columns.features, X.T, strict=True):
            known = values[~np.isnan(values)]
            fills.append(float(getattr(np, rules.fill)(known)) if len(known) else 0.0)
            bounds = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
            profiles[name] = ColumnProfile(columns.units.get(name, ""), *bounds, len(known) < len(values))
            if name in columns.categories:
                categories[name] = {columns.categories[name][code]: code for code in _frequent(known, room)}
            elif rules.marks_gaps and 0 < len(known) < len(values):
                gaps.append(name)
            if name in columns.dates:
                # Weekly dates say nothing about the weekday.
                step = np.diff(np.unique(known)).min(initial=np.inf)
                cycles += [(name, cycle) for cycle, days in CYCLE_DAYS.items() if step < 0.9 * days]
        weight = None if columns.weight in columns.features else columns.weight
        others = [name for name in (columns.group, weight, columns.time) if name]
        encoding = cls(
            columns.features,
            columns.labels,
            columns.named,
            tuple(fills),
            categories,
            carried_names=tuple(dict.fromkeys([*columns.ids, *columns.ignored, *others])),
            array_names=columns.arrays,
            gap_names=tuple(gaps),
            dates=columns.dates,
            cycles=tuple(cycles),
            rules=rules,
            notation=columns.notation,
            weight_name=columns.weight,
            time_name=columns.time,
            profiles=profiles,
        )
        if not encoding.feature_names:
            raise InputError("every feature is missing in all training rows")
        if categories:
            require_room("the data with its text columns one-hot", len(dataset.X), len(encoding.feature_names))
        return encoding

    def to_json(self) -> dict[str, Any]:
        # As pairs, since their order matters and a JSON object's may be lost.
        return asdict(self) | {"categories": {name: list(kept.items()) for name, kept in self.categories.items()}}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> "Encoding":
        values: dict[str, Any] = {key: tuple(v) if isinstance(v, list) else v for key, v in content.items()}
        values |= {
            "categories": {name: dict(kept) for name, kept in content["categories"].items()},
            "cycles": tuple(map(tuple, content.get("cycles", ()))),
            "dates": {name: DateFormat(**values) for name, values in content.get("dates", {}).items()},
            "profiles": {name: ColumnProfile(**values) for name, values in content.get("profiles", {}).items()},
            "rules": Rules.from_json(content["rules"]),
            "notation": Notation(**content.get("notation", {})),
        }
        encoding = cls(**values)
        if len(encoding.fills) != len(encoding.input_names) or not np.isfinite(encoding.fills).all():
            raise ValueError("its fill values do not fit its columns")
        return encoding

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """What the model sees: `colour=red` is 1 where the input `colour` is red."""
        one_hot = {name: [f"{name}={value}" for value in kept] for name, kept in self.categories.items()}
        features = (feature for name in self.input_names for feature in one_hot.get(name, [name]))
        waves = (f"{name} in its {cycle} ({wave})" for name, cycle in self.cycles for wave in ("sine", "cosine"))
        return *features, *(f"{name} is missing" for name in self.gap_names), *waves

    @property
    def own_label_names(self) -> tuple[str, ...]:
        """None if they were made up."""
        return () if self.label_names == numbered("label", len(self.label_names)) else self.label_names

    def of_dataset(self, X: Array) -> Array:
        """For rows as the data set holds them. `X` itself if there is nothing to do."""
        filled = np.where(np.isnan(X), self.fills, X) if has_missing(X) else X
        if not (self.categories or self.gap_names or self.cycles):
            return filled
        blocks = [
            X[:, [column]] == list(self.categories[name].values()) if name in self.categories else filled[:, [column]]
            for column, name in enumerate(self.input_names)
        ]
        blocks.append(np.isnan(X[:, np.isin(self.input_names, self.gap_names)]))
        for name, cycle in self.cycles:
            angle = 2 * np.pi * (filled[:, [self.input_names.index(name)]] / CYCLE_DAYS[cycle] % 1)
            # Rounded, or scaling would stretch the last bits of a sine that is always 0.
            blocks += [np.sin(angle).round(6), np.cos(angle).round(6)]
        return np.ascontiguousarray(np.concatenate(blocks, axis=1, dtype=np.float64))


def _frequent(codes: Array, room: int) -> list[int]:
    """Of the values that get a feature. A rarer, unseen or missing one is 0 in all of them."""
    values, counts = np.unique(codes.astype(int), return_counts=True)
    kept = max(FEWEST_CATEGORIES, min(room, int((counts > 1).sum())))
    return np.sort(values[np.argsort(-counts, kind="stable")[:kept]]).tolist()

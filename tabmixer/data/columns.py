"""What the columns of a data set are called, and finding them by name."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase

from tabmixer.data.formats import DateFormat
from tabmixer.data.rules import Notation, Rules
from tabmixer.errors import InputError, listed

_ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|identifier)|id[\W_].*|index|row|unnamed.*|__index.*)|.*[a-z]I[Dd]")


class ImportantNote(str):
    """A note on rows or columns that are not used as they were given. In Python, it becomes a warning."""


@dataclass(frozen=True)
class Columns:
    features: tuple[str, ...]
    labels: tuple[str, ...]
    named: bool = False
    """Whether the features' names are the user's own, and not made up."""
    categories: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """For each text feature its sorted values. X holds positions among them."""
    dates: dict[str, DateFormat] = field(default_factory=dict)
    """For each date feature its format. X holds days since 1970."""
    units: dict[str, str] = field(default_factory=dict)
    """For each numeric feature that has one, as in `ColumnProfile.unit`."""
    ids: tuple[str, ...] = ()
    """Left out because they look like ids."""
    ignored: tuple[str, ...] = ()
    """Left out by request."""
    group: str | None = None
    arrays: tuple[str, ...] = ()
    """In a .mat or .npz file, the arrays that held the features and the labels."""
    rules: Rules = Rules()
    notation: Notation = Notation()
    weight: str | None = None
    time: str | None = None
    time_format: DateFormat | None = None
    """If the times are dates."""

    @classmethod
    def made_up(cls, features: int, labels: int) -> "Columns":
        return cls(numbered("feature", features), numbered("label", labels))


def numbered(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}_{number}" for number in range(1, count + 1))


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.fullmatch(name))


def loosely(name: str) -> str:
    """Equal for names that differ in letter case or spacing. A space counts as an underscore."""
    return re.sub(r"[\s_]+", "_", unicodedata.normalize("NFKC", name).strip().casefold())


def matched(wanted: Iterable[str], names: Sequence[str]) -> dict[str, str]:
    """For those of `wanted` that are among `names`, their spelling there. An exact match comes first."""
    wanted = list(wanted)
    exact = set(wanted) & set(names)
    alike = defaultdict(list)
    for name in names:
        if name not in exact:
            alike[loosely(name)].append(name)
    found = {}
    for name in wanted:
        spellings = [name] if name in exact else alike.pop(loosely(name), [])
        if len(spellings) > 1:
            raise InputError(f"{name!r} could be any of the columns {listed(spellings)}")
        if spellings:
            found[name] = spellings[0]
    return found


def selected(option: str, patterns: Iterable[str], names: Sequence[str]) -> list[str]:
    """The columns for `patterns`, each of which is a name, a pattern with * or ?, or several with commas between."""
    patterns, chosen = list(patterns), []
    by_name = matched(patterns, names)
    for pattern in patterns:
        if pattern in by_name:
            chosen.append(by_name[pattern])
            continue
        loose = loosely(pattern)
        if fitting := [name for name in names if fnmatchcase(loosely(name), loose)]:
            chosen += fitting
        elif "," in pattern:
            chosen += selected(option, filter(str.strip, pattern.split(",")), names)
        else:
            near = get_close_matches(pattern, names, n=1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise InputError(f"{option}: no column matches {pattern!r}.{hint} The columns are {listed(names)}.")
    return list(dict.fromkeys(chosen))


def near_duplicates(column: str, values: Iterable[str]) -> list[str]:
    """A note, if two values may be one that was typed in two ways. They are not merged: Aa and AA can differ."""
    first: dict[str, str] = {}
    for value in values:
        if (earlier := first.setdefault(loosely(value).rstrip("."), value)) != value:
            return [f"{column!r} has both {earlier!r} and {value!r}, which count as different values."]
    return []

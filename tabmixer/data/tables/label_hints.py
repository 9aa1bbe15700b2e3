"""Which columns are likely to be the labels, for a user who has not said."""

import re
import shlex
from collections.abc import Iterator
from os.path import commonprefix

import numpy as np

from tabmixer.data.columns import selected
from tabmixer.data.labels import has_labels
from tabmixer.data.matrices import Array
from tabmixer.data.tables.table import Table
from tabmixer.data.tables.totals import total_column
from tabmixer.errors import listed

_ROWS_FOR_A_GUESS = 200
_ROUNDING = 0.03
_MOST_GUESSES = 3
_FEATURE_STEM = re.compile(r"(?i)(f|x|v|c|col|column|var|pc|feat|features?|inputs?)?[\W_]*")


def label_hint(table: Table) -> str:
    columns = f"The columns are {listed(table.names)}."
    guesses = [_options(labels, table.names) for labels in _guesses(_possible_degrees(table))[:_MOST_GUESSES]]
    return f"Likely: {', or '.join(guesses)}. {columns}" if guesses else columns


def _options(guess: tuple[list[str], list[str]], names: list[str]) -> str:
    labels, totals = guess
    pattern = commonprefix(labels + totals) + "*"  # noqa: RUF071 (these are no paths)
    fits = re.fullmatch(r"[^*?[]+\*", pattern) and {*selected("labels", [pattern], names)} == {*labels, *totals}
    return shlex.join(["--labels", *([pattern] if fits else labels), *(["--ignore", *totals] if totals else [])])


def _possible_degrees(table: Table) -> dict[str, Array]:
    """Some rows of each column whose values are numbers from 0 up and not all alike, with 0 for a gap."""
    rows, possible = slice(None, None, len(table.rows) // _ROWS_FOR_A_GUESS + 1), {}
    for name in (name for name, column in table.columns.items() if not column.type.num_fields):
        values, stray = table.numbers_and_strays(name)
        values = np.nan_to_num(values[rows], posinf=-1)
        if not stray.any() and 0 <= values.min() < values.max():
            possible[name] = values
    return possible


def _guesses(values: dict[str, Array]) -> list[tuple[list[str], list[str]]]:
    """The labels and any total beside them. Shares come first, then counts, and one-hot columns last.

    Among equals, those further right come first.
    """
    families: dict[str, list[str]] = {}
    for name in values:
        families.setdefault(re.sub(r"(?<=[\W_])[^\W_]*$|\d+$", "", name), []).append(name)
    named = [family for stem, family in families.items() if len(family) > 1 and not _FEATURE_STEM.fullmatch(stem)]
    ranked = []
    for names in [*reversed(named), *reversed(list(_runs_of_shares(values)))]:
        degrees = np.column_stack([values[name] for name in names])
        if not len(degrees := degrees[has_labels(degrees)]):
            continue
        total = total_column(degrees / degrees.sum(1, keepdims=True))
        parts = [column != total for column in range(len(names))]
        labels, degrees = np.array(names)[parts], degrees[:, parts]
        are_shares = any(_error(degrees.sum(1), whole) <= _ROUNDING for whole in (1, 100))
        # Counts have no sum to check, so they must end where the table's counts do.
        later = list(values)[list(values).index(names[-1]) + 1 :][:1]
        are_counts = (degrees % 1 == 0).all() and not any((values[name] % 1 == 0).all() for name in later)
        if are_shares or total is not None or are_counts:
            rank = 2 if np.isin(degrees, (0, 1)).all() else 0 if are_shares or total is not None else 1
            ranked.append((rank, labels.tolist(), [] if total is None else [names[total]]))
    best, guesses, taken = min((rank for rank, *_ in ranked), default=0), [], set[str]()
    for rank, labels, totals in ranked:
        if rank == best and taken.isdisjoint(labels):
            guesses.append((labels, totals))
            taken.update(labels)
    return sorted(guesses, key=lambda guess: -list(values).index(guess[0][-1]))


def _runs_of_shares(values: dict[str, Array]) -> Iterator[list[str]]:
    """Neighbouring columns that sum to 1 or 100. The closest come last, and of equals the shortest."""
    names, runs = list(values), []
    running = np.cumsum([0 * next(iter(values.values()), np.zeros(1)), *values.values()], axis=0)
    for whole in 1, 100:
        for start in range(len(names)):
            # The median of a few rows, since one without labels never gets there.
            reach = np.median(running[start:, :9] - running[start, :9], axis=1)
            after = start + int(np.searchsorted(reach, whole))
            for end in range(max(after - 1, start + 2), min(after, len(names)) + 1):
                if (error := _error(running[end] - running[start], whole)) <= _ROUNDING:
                    runs.append((round(error, 6), end - start, -start))
    for _, length, before in sorted(runs, reverse=True):
        yield names[-before : length - before]


def _error(sums: Array, whole: float) -> float:
    """Over the rows that have labels, if those are most."""
    labelled = sums[sums > 1e-9]
    return float(np.abs(labelled / whole - 1).max()) if 2 * len(labelled) > len(sums) else np.inf

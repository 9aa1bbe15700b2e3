"""The rules for label degrees, whatever they were read from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from tabmixer.data.columns import ImportantNote, matched
from tabmixer.data.matrices import Array, Indices, Place, refuse_first
from tabmixer.data.weights import normalised
from tabmixer.errors import InputError, counted, listed

_ROWS_NAMED = 10


@dataclass(frozen=True)
class Labels:
    """Of the rows that have any, and whose weight is not 0."""

    degrees: Array
    """As they were given."""
    D: Array
    """Each row divided by its sum."""
    kept: NDArray[np.bool_]
    """For each given row, whether it is among these."""
    left_out: tuple[str, ...]
    """A line for each kind of the others."""
    weights: Array | None = None
    """With a mean of 1."""

    @classmethod
    def of(cls, degrees: Array, place: Place, numbers: Indices | None = None, weights: Array | None = None) -> Self:
        """`numbers` are the rows' own, if they do not count from 1. `weights` are as `Table.weights` gives them."""
        kept = labelled = has_labels(degrees)
        if weights is not None:
            kept = labelled & (weights > 0)
            degrees = np.where(weights[:, None] == 0, 0.0, degrees)
        D = distributions(degrees, place)
        if not labelled.any():
            raise InputError("no row has labels: in each, the degrees are all missing or all zeros")
        if not kept.any():
            raise InputError("every weight is zero, which leaves no rows")
        weights = None if weights is None else normalised(weights[kept])
        if kept.all():
            return cls(degrees, D, kept, (), weights)
        numbers = np.arange(len(kept)) + 1 if numbers is None else numbers
        kinds = {"without labels": numbers[~labelled], "of weight 0": numbers[labelled & ~kept]}
        lines = tuple(_left_out(kind, rows) for kind, rows in kinds.items() if len(rows))
        return cls(degrees[kept], D[kept], kept, lines, weights)

    def notes(self) -> list[str]:
        count = int((np.abs(self.degrees.sum(1) - 1) > 1e-3).sum())
        divided = "was divided by its sum" if count == 1 else "were divided by their sums"
        lines = *self.left_out, count and f"{counted(count, 'label row')} did not sum to 1 and {divided}."
        return [line for line in lines if line]

    def require_rows(self, what: str, rows: int) -> None:
        if rows != len(self.kept):
            raise InputError(f"{what} has {rows} rows but labels has {len(self.kept)}")


def _left_out(kind: str, rows: Indices) -> str:
    named = ", ".join(map(str, rows[:_ROWS_NAMED])) + (", ..." if len(rows) > _ROWS_NAMED else ".")
    return ImportantNote(f"Left out {counted(len(rows), 'row')} {kind}: row{'s' * (len(rows) > 1)} {named}")


def has_labels(degrees: Array) -> NDArray[np.bool_]:
    """False for the rows in which every degree is missing or 0."""
    return np.asarray((np.abs(degrees) > 0).any(1))


def distributions(degrees: Array, place: Place) -> Array:
    """Each row divided by its sum, or NaN if it has no labels."""
    if degrees.shape[1] < 2:
        raise InputError("there is only 1 label; a distribution needs at least 2")
    labelled = has_labels(degrees)[:, None]
    rule = "every label needs a degree, so write 0 where it does not apply"
    refuse_first(degrees, np.isnan(degrees) & labelled, place, rule)
    refuse_first(degrees, degrees < 0, place, "degrees cannot be negative")
    return degrees / np.where(labelled, degrees.sum(1, keepdims=True), np.nan)


def in_order(D: Array, names: Sequence[str], wanted: Sequence[str]) -> Array:
    """The columns of D in the order of `wanted`. Where either side has no names, they go by position."""
    if names and not wanted and set(names) == set(positions := list(map(str, range(len(names))))):
        # The columns of a pandas frame without names, in another order.
        wanted = positions
    if not (names and wanted):
        return D
    found = matched(wanted, names)
    if not len(found) == len(wanted) == len(names):
        raise InputError(
            f"the labels {listed(names)} do not match {listed(wanted)}. "
            "Give them the same names, or pass an array to match them by position."
        )
    return D[:, [names.index(name) for name in found.values()]]

"""The rules for matrices of features and degrees, whatever they were read from."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tabmixer.data.limits import require_few_columns, require_room
from tabmixer.errors import InputError

Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Place = Callable[[int, int | None], str]
"""Says where a matrix's (row, column), or a whole row, is in the user's own terms."""

LARGEST_VALUE = 1e30
"""Beyond this, float32 arithmetic overflows."""


class NotNumbers(InputError, TypeError):
    """Also a TypeError, which scikit-learn expects for objects that are neither numbers nor text."""


def array_place(name: str, transposed: bool = False) -> Place:
    def place(row: int, column: int | None) -> str:
        if column is None:
            return f"column {row + 1} of {name}" if transposed else f"row {row + 1} of {name} ({name}[{row}])"
        first, second = (column, row) if transposed else (row, column)
        return f"row {first + 1}, column {second + 1} of {name} ({name}[{first}, {second}])"

    return place


def as_matrix(name: str, values: Any) -> NDArray[Any]:
    """Dense and with two axes, but of any type. The wording of the errors is that of scikit-learn's checks."""
    if hasattr(values, "toarray"):
        require_room(f"{name}, made dense,", values.shape[0], values.shape[-1])
        values = values.toarray()
    try:
        matrix = np.asarray(np.ma.filled(values * 1.0, np.nan) if np.ma.isMaskedArray(values) else values)
    except ValueError as error:
        raise InputError(f"{name} must be a matrix with rows of one length: {error}") from None
    if np.iscomplexobj(matrix):
        raise InputError(f"Complex data not supported: {name} holds complex numbers")
    require_matrix_shape(name, matrix.shape)
    return matrix


def require_matrix_shape(name: str, shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}. Reshape your data into a matrix with a row per example.")
    if 0 in shape:
        lacking = "feature(s)" if shape[0] else "sample(s)"
        raise InputError(f"{name} has 0 {lacking} (shape={shape}) while a minimum of 1 is required.")


def checked_matrix(name: str, values: Any, place: Place | None = None) -> Array:
    """`values` as a float64 matrix in which NaN marks a missing value. Such a matrix is not copied."""
    given = as_matrix(name, values)
    require_few_columns(given.shape[1])
    try:
        matrix = np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise NotNumbers(f"{name} must be a matrix of real numbers: {error}") from None
    require_finite(matrix, place or array_place(name))
    return matrix


def require_finite(matrix: Array, place: Place) -> None:
    # Reductions, so that clean data needs no mask of its own size.
    if matrix.size and max(np.fmax.reduce(matrix, None), -np.fmin.reduce(matrix, None)) > LARGEST_VALUE:
        rule = f"values must be finite and within ±{LARGEST_VALUE:g}"
        refuse_first(matrix, np.abs(matrix) > LARGEST_VALUE, place, rule)


def has_missing(matrix: Array) -> bool:
    return bool(matrix.size and np.isnan(matrix.min()))


def refuse_first(matrix: Array, wrong: NDArray[np.bool_], place: Place, rule: str) -> None:
    if wrong.any():
        row, column = divmod(int(wrong.argmax()), matrix.shape[1])
        value = "missing" if np.isnan(matrix[row, column]) else f"{matrix[row, column]:g}"
        others = f" ({wrong.sum():,} values break this rule)" if wrong.sum() > 1 else ""
        raise InputError(f"{place(row, column)} is {value}: {rule}{others}")

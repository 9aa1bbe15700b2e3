"""MATLAB and NumPy files of named arrays. Only those that are used get loaded, and never a pickle."""

import math
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from tabmixer.data.columns import Columns, loosely
from tabmixer.data.dataset import Dataset, assembled
from tabmixer.data.labels import Labels, has_labels
from tabmixer.data.limits import require_memory, require_room
from tabmixer.data.matrices import Array, array_place, as_matrix, checked_matrix
from tabmixer.data.source import NO_GROUP, VECTOR_OPTIONS, DataSource, flag
from tabmixer.errors import InputError, reading

USUAL_NAMES = {
    "features": ("features", "feature", "x", "data", "inputs"),
    "labels": ("labels", "label", "label_distribution", "labeldistribution", "d", "y", "targets", "target"),
}


class ArrayFile:
    def __init__(self, path: Path, source: DataSource) -> None:
        if misplaced := source.options().keys() - {"features", "labels", *VECTOR_OPTIONS}:
            raise InputError(f"holds arrays, not a table, so {min(misplaced)!r} cannot apply")
        self._path, self._is_npz = path, path.suffix.lower() == ".npz"
        self._failure = f"cannot be read as {'a NumPy archive' if self._is_npz else 'a MATLAB file'}"
        with reading(self._failure):
            self.shapes = _npz_shapes(path) if self._is_npz else _mat_shapes(path)

    def find(self, candidates: Sequence[str]) -> str | None:
        """The first of `candidates` that is here, letter case aside."""
        loose = {loosely(name): name for name in self.shapes}
        return next(
            filter(None, (name if name in self.shapes else loose.get(loosely(name)) for name in candidates)), None
        )

    def require(self, role: str, given: Sequence[str], otherwise: Sequence[str] = ()) -> str:
        if len(given) > 1:
            raise InputError(f"{role} must name one array, not {len(given)}")
        if name := self.find(given or otherwise):
            return name
        held = ", ".join(f"{name!r} ({' × '.join(map(str, shape))})" for name, shape in self.shapes.items())
        wanted = (given or otherwise)[0]
        raise InputError(f"has no array named {wanted!r}, but holds: {held or 'nothing'}. Name one with {flag(role)}.")

    def load(self, name: str) -> Any:
        shape = self.shapes[name] or (1,)
        require_room(f"array {name!r}", shape[0], math.prod(shape[1:]))
        with reading(self._failure):
            if not self._is_npz:
                return _mat_array(self._path, name, shape)
            with np.load(self._path, allow_pickle=False) as arrays:
                return arrays[name]

    def matrix(self, name: str) -> Any:
        values = self.load(name)
        if isinstance(values, str | dict | list):
            raise InputError(f"{name} must be a matrix of real numbers, not text, a struct or a cell array")
        return as_matrix(name, values[:, None] if np.ndim(values) == 1 else values)


def dataset_of_arrays(path: Path, source: DataSource) -> Dataset:
    file = ArrayFile(path, source)
    names = [file.require(role, getattr(source, role), usual) for role, usual in USUAL_NAMES.items()]
    if names[0] == names[1]:
        raise InputError(f"array {names[0]!r} cannot be both the features and the labels")
    matrices = [file.matrix(name) for name in names]
    flips = _transpositions(*matrices)
    X, degrees = map(oriented, names, matrices, flips)
    notes = [
        f"Transposed {name!r}, which has a column per example." for name, flip in zip(names, flips, strict=True) if flip
    ]
    notes += [
        f"Took the array {name!r} as the {role}."
        for role, name in zip(USUAL_NAMES, names, strict=True)
        if loosely(name) != role and not getattr(source, role)
    ]
    source = replace(source, group=None) if source.group == NO_GROUP and not file.find([NO_GROUP]) else source
    group, weight, time = (
        file.require(role, [name]) if (name := getattr(source, role)) else None for role in VECTOR_OPTIONS
    )
    if group or weight or time:
        # Late: it needs pandas.
        from tabmixer.data.readers.frames import groups_of, times_of, weights_of
    if len(X) != len(degrees):
        raise InputError(f"features has {len(X)} rows but labels has {len(degrees)}")
    weights = weights_of(weight, file.load(weight), has_labels(degrees)) if weight else None
    labels = Labels.of(degrees, array_place(names[1], flips[1]), weights=weights)
    groups = groups_of(group, file.load(group), labels.kept, source) if group else None
    times = times_of(time, file.load(time), labels.kept) if time else None
    columns = Columns.made_up(X.shape[1], degrees.shape[1])
    columns = replace(columns, group=group, weight=weight, time=time, arrays=tuple(names))
    return assembled(path.name, X[labels.kept] if labels.left_out else X, labels, columns, groups, notes, times)


def oriented(name: str, matrix: Any, transposed: bool) -> Array:
    return checked_matrix(name, matrix.T if transposed else matrix, array_place(name, transposed))


def _transpositions(X: Any, degrees: Any) -> tuple[bool, ...]:
    """Which of the two to transpose so that their rows agree. Where that leaves a choice, the sums decide."""
    fitting = [flips for flips in product((False, True), repeat=2) if X.shape[flips[0]] == degrees.shape[flips[1]]]
    if len(fitting) < 2 or degrees.dtype.kind not in "fiub":
        return fitting[0] if fitting else (False, False)

    def plausibility(flips: tuple[bool, ...]) -> tuple[bool, int]:
        sums = degrees.sum(int(not flips[1]))
        return np.allclose(sums, 1, atol=0.01), len(sums)

    return max(fitting, key=plausibility)


def _npz_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    shapes = {}
    with ZipFile(path) as archive:
        for entry in archive.infolist():
            if entry.filename.endswith(".npy"):
                require_memory(f"{entry.filename!r}, unpacked,", entry.file_size, "Use fewer rows or columns.")
                with archive.open(entry) as part:
                    read = npy.read_array_header_1_0 if npy.read_magic(part) == (1, 0) else npy.read_array_header_2_0
                    shapes[entry.filename.removesuffix(".npy")] = read(part)[0]
    return shapes


def _mat_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    # Late, as below: it loads SciPy.
    from pymatreader import whosmat
    from scipy.io import matlab

    try:
        variables = whosmat(path)
    except TypeError:
        # SciPy cannot list a MATLAB object, such as a string or a table, but can list the others one by one.
        variables = []
        with path.open("rb") as file:
            for _, variable in matlab.varmats_from_mat(file):
                with suppress(TypeError):
                    variables += matlab.whosmat(variable)
    return {name: tuple(map(int, shape)) for name, shape, _ in variables if not name.startswith(("__", "#"))}


def _mat_array(path: Path, name: str, shape: tuple[int, ...]) -> Any:
    from pymatreader import read_mat

    with warnings.catch_warnings(action="ignore"):  # They concern types that we go on to refuse.
        values = read_mat(path, variable_names=[name])[name]
    if hasattr(values, "check_format"):
        # Expanding a sparse matrix trusts its indices.
        values.check_format()
    # The reader drops axes of length 1.
    return np.reshape(values, shape) if isinstance(values, np.ndarray | int | float) else values

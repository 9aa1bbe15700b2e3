"""A data set from its source: a file of the user's, or a built-in set."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tabmixer.data.builtin.catalog import SOURCES
from tabmixer.data.builtin.download import fetch
from tabmixer.data.columns import Columns
from tabmixer.data.dataset import Dataset
from tabmixer.data.source import DataSource
from tabmixer.errors import InputError, listed, naming


def load_dataset(source: DataSource | str | Path) -> Dataset:
    """A built-in set's name or a file's Path stands for a source without options."""
    if not isinstance(source, DataSource):
        source = DataSource(source)
    if isinstance(name := source.location, Path):
        return _read(name, source)
    if options := source.options():
        raise InputError(f"{name} is a built-in set, to which {listed(list(options))} cannot apply")
    files = [fetch(download) for download in SOURCES[name]]
    if name in ("digits", "mnist"):
        return _synthetic(name, files)
    return replace(_read(files[0], replace(source, location=files[0])), name=name)


def _read(path: Path, source: DataSource) -> Dataset:
    # Late, here and below: each format brings libraries of its own.
    with naming(path):
        if source.kind == "table":
            from tabmixer.data.readers.files import read_tables
            from tabmixer.data.tables.assembly import dataset_of_tables

            return dataset_of_tables(path.name, read_tables(source), source)
        from tabmixer.data.readers.arrays import dataset_of_arrays

        return dataset_of_arrays(path, source)


def _synthetic(name: str, files: list[Path]) -> Dataset:
    from sklearn.datasets import load_digits

    from tabmixer.data.builtin.synthetic import synthesise

    if name == "digits":
        pixels, digits = load_digits(return_X_y=True)
        pixels = pixels / 16
    else:
        pixels, digits = _idx_values(files[0], 16).reshape(-1, 28 * 28) / 255, _idx_values(files[1], 8)
    X, D = synthesise(pixels, digits)
    # The name stands in for the fingerprint of the content, whose last bits could differ between machines.
    return Dataset(name, X, D, name, Columns.made_up(X.shape[1], D.shape[1]), np.arange(len(X)))


def _idx_values(path: Path, header_bytes: int) -> NDArray[np.uint8]:
    return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)

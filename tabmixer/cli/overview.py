"""A data set in a screenful."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np

from tabmixer.data.dataset import Dataset
from tabmixer.data.source import DATE_ORDERS, DECIMAL_MARKS, SEPARATORS, name_of
from tabmixer.data.splits import row_keys
from tabmixer.data.splits.time_order import spelled_time
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.weights import effective_count
from tabmixer.errors import counted, listed
from tabmixer.metrics import kl


def overview(data: Dataset) -> str:
    lines = [f"  {heading:<19}{text}" for heading, text in _facts(data)]
    return "\n".join([str(data), "", *lines, *([""] if data.notes else []), *data.notes])


def _facts(data: Dataset) -> Iterator[tuple[str, str]]:
    X, columns = data.X, data.columns
    if (notation := columns.notation).separator:
        separator, mark = name_of(notation.separator, SEPARATORS), name_of(notation.decimal, DECIMAL_MARKS)
        yield "read with", shlex.join(["--separator", separator, "--encoding", notation.encoding, "--decimal", mark])
    yield "labels", listed(columns.labels)
    yield (
        "numeric features",
        _or_none([name for name in columns.features if name not in columns.categories | columns.dates]),
    )
    for name, date_format in columns.dates.items():
        order = date_format.order
        days = np.datetime64(0, "D") + np.array(np.nanquantile(X[:, columns.features.index(name)], [0, 1]) // 1, int)
        yield (
            "date feature",
            f"{name!r}, from {days[0]} to {days[1]}{order and f', read {name_of(order, DATE_ORDERS)}'}",
        )
    used = Encoding.fit(data, np.arange(len(X))).categories if columns.categories else {}
    for name, values in columns.categories.items():
        capped = f"; only the {len(used[name]):,} most frequent are used" if len(values) > len(used[name]) else ""
        yield "text feature", f"{name!r}, with {counted(len(values), 'value')}: {listed(values, 6)}{capped}"
    if left_out := columns.ids + columns.ignored:
        yield "left out", listed(left_out)
    if data.groups is not None:
        sizes = np.bincount(data.groups)
        yield "groups", f"{len(sizes):,} in {columns.group!r}, of {sizes.min():,} to {sizes.max():,} rows"
    if data.weights is not None:
        spread = f"from {data.weights.min():.3g} to {data.weights.max():.3g} times their mean"
        worth = counted(round(effective_count(data.weights)), "equal row")
        yield "weights", f"in {columns.weight!r}, {spread}; a score is as steady as on {worth}"
    if data.times is not None:
        times = np.unique(data.times)
        first, last = (spelled_time(time, columns.time_format is not None) for time in times[[0, -1]])
        read = (
            f", read {name_of(order, DATE_ORDERS)}"
            if (order := columns.time_format.order if columns.time_format else "")
            else ""
        )
        yield "times", f"{len(times):,} in {columns.time!r}, from {first} to {last}{read}"
    missing = np.isnan(X)
    gaps = f"{missing.sum():,}, in {counted(missing.any(1).sum(), 'row')} and {counted(missing.any(0).sum(), 'column')}"
    yield "missing values", gaps if missing.any() else "none"
    repeats = len(X) - len(np.unique(row_keys(X)))
    yield "repeated rows", f"{repeats:,} with the features of an earlier row" if repeats else "none"
    constant = [columns.features[column] for column in np.flatnonzero(~(np.fmax.reduce(X) > np.fmin.reduce(X)))]
    yield "constant features", f"{len(constant):,}: {listed(constant, 6)}" if constant else "none"
    yield "zero degrees", f"{(data.D == 0).mean():.1%}"
    mean_kl = np.average(kl(data.D, np.average(data.D, 0, data.weights)), weights=data.weights)
    yield "mean predictor", f"KL {mean_kl:.5g}, which a model has to beat"


def _or_none(names: Sequence[str]) -> str:
    return listed(names) or "none"

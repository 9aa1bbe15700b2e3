"""A data set from the chunks of a table."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np
import pyarrow as pa

from tabmixer.data.columns import near_duplicates
from tabmixer.data.dataset import Dataset, assembled
from tabmixer.data.labels import Labels, has_labels
from tabmixer.data.limits import require_memory, require_room
from tabmixer.data.matrices import Array, Indices
from tabmixer.data.source import DataSource
from tabmixer.data.tables import features as feature_columns
from tabmixer.data.tables.features import Feature
from tabmixer.data.tables.identifiers import FILE_ADVICE, may_identify, separate_identifiers
from tabmixer.data.tables.roles import Roles, assign_roles
from tabmixer.data.tables.table import Table, UnreadableColumns
from tabmixer.data.tables.totals import SummaryRows, total_column
from tabmixer.errors import InputError, listed


def dataset_of_tables(name: str, chunks: Iterator[Table], source: DataSource) -> Dataset:
    first = next(chunks)
    try:
        return _dataset(name, first, chain([first], chunks), source)
    except InputError as error:
        # The choice of sheet or header may be the real cause.
        raise InputError("\n".join([str(error), *first.notes])) from None


def _dataset(name: str, first: Table, chunks: Iterator[Table], source: DataSource) -> Dataset:
    roles = assign_roles(first, source)
    require_room("the table", first.expected_rows, len(roles.features) + len(roles.labels))
    text = {*roles.text, *feature_columns.categorical(first)}
    numeric = [name for name in roles.features if name not in text and _is_plainly_numeric(first, name)]
    used = {*roles.features, *roles.labels, *roles.group, *roles.weight, *roles.time}
    unused = [name for name in first.names if name not in used and may_identify(name) and not _is_nested(first, name)]
    try:
        features, labels, rest = _gathered(first, chunks, roles, numeric, unused)
        times = rest.times(roles.time[0]) if roles.time else None
        features |= feature_columns.read_features(rest, [name for name in roles.features if name not in features], text)
    except UnreadableColumns as error:
        raise InputError(f"{error} {_advice(error.names, roles)}") from None
    _refuse_a_total_column(labels, roles, source)
    group, weight, time = (next(iter(names), None) for names in (roles.group, roles.weight, roles.time))
    groups = rest.groups(group) if group else None
    found = separate_identifiers(
        rest,
        {name: features.pop(name) for name in roles.features},
        requested=roles.features if source.features else roles.text + roles.time,
        unused=unused,
        groups=groups,
        # In time order, the later rows of known groups are what the model is for.
        infers_group=not (source.group or time),
        advice=FILE_ADVICE,
    )
    features, notes = found.features, [*first.notes, *found.notes]
    if not source.features:
        notes += feature_columns.doubts(first, {name: feature for name, feature in features.items() if name != time})
        if weight and weight not in roles.group + roles.ignored:
            notes.append(f"The weight is a feature only if --features lists it: {weight!r}.")
    if not features:
        raise InputError(" ".join(["no column is left to be a feature.", *notes[len(first.notes) :]]))
    group, groups = (group, groups) if group else (found.group_name, found.groups)
    if group and groups:
        notes += near_duplicates(group, groups.names)
    columns = replace(
        feature_columns.describe_columns(first, features),
        labels=tuple(roles.labels),
        ids=tuple(found.ids),
        ignored=tuple(name for name in roles.ignored if name != group),
        group=group,
        weight=weight,
        time=time,
    )
    X = feature_columns.stacked(features.values())
    features.clear()
    return assembled(name, X, labels, columns, groups, notes, times)


def _is_plainly_numeric(table: Table, name: str) -> bool:
    values, stray = table.numbers_and_strays(name)
    return not (stray.any() or np.isnan(values).all() or may_identify(name) or table.has_dates(name))


def _is_nested(table: Table, name: str) -> bool:
    return bool(pa.types.is_nested(table.columns[name].type) or pa.types.is_binary(table.columns[name].type))


def _gathered(
    first: Table, chunks: Iterator[Table], roles: Roles, numeric: list[str], unused: list[str]
) -> tuple[dict[str, Feature], Labels, Table]:
    """Numbers are converted as they come, since their text is far larger. The other columns are kept as they are."""
    converted = set(numeric)
    kept: dict[str, list[pa.Array]] = {name: [] for name in roles.features if name not in converted}
    kept |= {name: [] for name in roles.group + roles.time + unused}
    degrees: list[Array] = []
    weights: list[Array] = []
    rows: list[Indices] = []

    def labelled_chunks() -> Iterator[Table]:
        for chunk in chunks:
            degrees.append(chunk.numbers(roles.labels))
            rows.append(chunk.rows)
            require_room("the table", sum(map(len, rows)), len(roles.features) + len(roles.labels))
            used = has_labels(degrees[-1])
            for name in roles.weight:
                weights.append(chunk.weights(name, used))
                used &= weights[-1] > 0
            summaries.add_labels(chunk, np.where(weights[-1][:, None] == 0, 0, degrees[-1]) if weights else degrees[-1])
            if used.any():
                yield chunk.only(used)

    blocks, kept_bytes, summaries = [], 0, SummaryRows()
    for chunk, following in pairwise(chain(labelled_chunks(), [None])):
        assert chunk
        summaries.add(chunk, is_last=following is None)
        blocks.append(chunk.numbers(numeric))
        for name, pieces in kept.items():
            # A duration's text would have lost its unit.
            is_duration = pa.types.is_duration(chunk.columns[name].type)
            pieces.append(chunk.columns[name] if is_duration else chunk.verbatim(name))
            kept_bytes += pieces[-1].nbytes
        require_memory("the table's text", 4 * kept_bytes, "Leave columns of long text out with --ignore.")
    summaries.refuse_a_sum()
    whole = replace(first, rows=np.concatenate(rows))
    labels = Labels.of(
        np.concatenate(degrees), whole.place(roles.labels), whole.rows, np.concatenate(weights) if weights else None
    )
    columns = {name: pa.concat_arrays(pieces) for name, pieces in kept.items()}
    by_column = zip(numeric, np.concatenate(blocks).T, strict=True)
    features = {name: Feature(values, unit=first.get_unit(name)) for name, values in by_column}
    return features, labels, replace(first, columns=columns, rows=whole.rows[labels.kept])


def _advice(names: list[str], roles: Roles) -> str:
    others = f"There are such cells in {listed(names[1:])} too. " if names[1:] else ""
    if names[0] in roles.labels:
        return f"{others}Correct them, or choose other --labels."
    spelled = shlex.join(names) if len(names) <= 20 else "NAMES"
    return f"{others}Correct or empty them, or give --ignore {spelled}, or for categories --text {spelled}"


def _refuse_a_total_column(labels: Labels, roles: Roles, source: DataSource) -> None:
    if (column := total_column(labels.D)) is not None:
        name = roles.labels[column]
        also = "Take it out of --labels, and leave" if name in source.labels else "Leave"
        raise InputError(
            f"the label {name!r} is the sum of the other labels. {also} it out with --ignore {shlex.quote(name)}"
        )

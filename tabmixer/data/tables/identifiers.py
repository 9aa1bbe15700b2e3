"""Which columns identify a row or a cluster of rows, by their values as well as their names."""

import re
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np

from tabmixer.data.columns import ImportantNote, is_id_name, loosely
from tabmixer.data.dataset import Groups
from tabmixer.data.tables import cells
from tabmixer.data.tables.features import Feature, is_integral, read_categories
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError, listed

MIN_DISTINCT_COUNT = 10
"""Fewer distinct values than this identify nothing, unless each row has its own."""
MIN_DISTINCT_FRACTION = 0.9
"""Of the rows, for a column to identify single rows."""
MAX_CLUSTER_SIZE = 30
"""The mean number of rows for each value, up to which a column with an id's name identifies a cluster."""

_PERSON = "patient|subject|participant|respondent|person|user|customer|player|student"
_PERSON_NAME = re.compile(rf"({_PERSON})(_?(no\.?|nr|num|number|code|name))?")
_PERSON_ID_NAME = re.compile(rf".*({_PERSON}|client|individual|household).*")
_PERIOD_NAME = re.compile(r"(.*_)?(year|season|quarter|month|week|day|date|time)_?id")
_INDEX_NAME = re.compile(r"index|row|unnamed.*|_index.*")
_ROW_NUMBER_NAME = re.compile(
    r"(?i:#|no\.?|nr\.?|obs|_n_|_c0|level_0|x?\.\.\.1|row[\W_]?(names?|num(ber)?|no|nr))|X\.\d|(?P<stem>X|V|[Cc]olumn)1?"
)
"""What R, readr, pandas, Spark, SAS and people call a column of row numbers."""


@dataclass(frozen=True)
class Advice:
    """How the user overrides an inferred role, on the command line or in Python."""

    for_ids: str
    for_group: str
    group_option: str
    """With {} for a column's name."""


FILE_ADVICE = Advice("Use --ignore, --group or --features to decide yourself.", "--group none", "--group {}")
FRAME_ADVICE = Advice("Drop them, or rename one to use it.", 'groups="none"', "groups=X[{}]")


@dataclass(frozen=True)
class Identifiers:
    features: dict[str, Feature]
    """Those that remain."""
    ids: list[str]
    group_name: str | None
    groups: Groups | None
    """These two are set only for a group that was inferred."""
    notes: list[str]


def may_identify(name: str) -> bool:
    """Whether the name alone makes a column a candidate."""
    is_period = _PERIOD_NAME.fullmatch(loosely(name))
    return bool((is_id_name(name) and not is_period) or _PERSON_NAME.fullmatch(loosely(name)))


def separate_identifiers(
    table: Table,
    features: Mapping[str, Feature],
    requested: Collection[str],
    unused: Collection[str],
    groups: Groups | None,
    infers_group: bool,
    advice: Advice,
) -> Identifiers:
    """`requested` features stay features. The `unused` columns of `table` are no features, but can be the group.

    `groups` are the user's own. Without them, `infers_group` says whether a column of clusters becomes the group.
    """
    names = [name for name in (*features, *unused) if name not in requested]
    clusters = {name: found for name in names if may_identify(name) and (found := _read_clusters(table, name))}
    ids = [name for name in features if name not in requested and _identifies_rows(name, features, table, clusters)]
    candidates = [name for name, found in clusters.items() if _identifies_clusters(name, found)]
    group_name, notes = None, list[str]()
    repeated = [name for name in candidates if not _INDEX_NAME.fullmatch(loosely(name))]
    # The id of a row that occurs twice gives way to that of a cluster.
    repeated = [name for name in repeated if name not in ids] or repeated
    if repeated and infers_group and groups is None:
        if len(repeated) > 1:
            options = [advice.group_option.format(_quote(name, advice)) for name in repeated]
            raise InputError(
                f"the columns {listed(repeated)} each identify clusters of rows, which a random split would separate. "
                f"Say what the model must generalize to, with {', '.join(options)} or {advice.for_group}."
            )
        (group_name,) = repeated
        note = f"Grouped by {group_name!r}, whose values repeat, so that scores hold for new ones."
        note += f" To split by rows, give {advice.for_group}."
        notes.append(ImportantNote(note))
    # A column that cuts across the user's groups describes them, as a team does its players.
    ids += [
        name
        for name in candidates
        if name in features and name not in (*ids, group_name) and _is_redundant(name, clusters[name], groups)
    ]
    ids = [name for name in features if name in ids and name != group_name]
    if ids:
        notes.append(ImportantNote(f"Left out as ids: {listed(ids)}. {advice.for_ids}"))
    remaining = {name: feature for name, feature in features.items() if name not in (*ids, group_name)}
    if codes := [name for name in remaining if name in clusters and is_id_name(name)]:
        remaining |= {name: read_categories(table, name) for name in codes if not _INDEX_NAME.fullmatch(loosely(name))}
        notes.append(f"Used as features, since many rows have each value: {listed(codes)}.")
    return Identifiers(remaining, ids, group_name, clusters[group_name] if group_name else None, notes)


def _read_clusters(table: Table, name: str) -> Groups | None:
    """None for a column of fractions, or of values that are no text. A row without a value is a cluster of its own."""
    try:
        values, is_text = table.numbers_and_strays(name)
    except InputError:
        return None
    if not (is_text.any() or is_integral(values)):
        return None
    encoded = table.words(name).dictionary_encode()
    numbers = encoded.indices.fill_null(-1).to_numpy().astype(np.intp)
    missing = np.flatnonzero(cells.mask(table.measurements(name).is_null()))
    names = [*encoded.dictionary.to_pylist(), *(f"(row {row})" for row in table.rows[missing])]
    numbers[missing] = len(encoded.dictionary) + np.arange(len(missing))
    _, first_rows, numbers_by_value = np.unique(numbers, return_index=True, return_inverse=True)
    order = np.argsort(first_rows)
    return Groups(np.argsort(order)[numbers_by_value], tuple(names[number] for number in numbers[first_rows[order]]))


def _identifies_rows(name: str, features: Mapping[str, Feature], table: Table, clusters: Mapping[str, Groups]) -> bool:
    feature = features[name]
    if name in clusters and len(clusters[name].names) >= MIN_DISTINCT_FRACTION * len(table.rows):
        return True
    if feature.categories is None:
        return _is_row_number(name, features)
    # A name that is mostly `NA` is no more a feature than one that is mostly empty.
    codes = [code for code, word in enumerate(feature.categories) if word.lower() not in table.rules.number_gaps]
    return len(codes) >= max(MIN_DISTINCT_FRACTION * np.isin(feature.values, codes).sum(), MIN_DISTINCT_COUNT)


def _identifies_clusters(name: str, clusters: Groups) -> bool:
    """A person's id does so however many rows each person has."""
    row_count, cluster_count = len(clusters.numbers), len(clusters.names)
    is_small = row_count <= MAX_CLUSTER_SIZE * cluster_count
    is_person_id = is_id_name(name) and _PERSON_ID_NAME.fullmatch(loosely(name))
    return MIN_DISTINCT_COUNT <= cluster_count < row_count and bool(is_small or is_person_id)


def _is_redundant(name: str, clusters: Groups, groups: Groups | None) -> bool:
    """Whether a model could only memorize the column: each of its values lies within one group, or there are none."""
    if groups is None:
        return is_id_name(name)
    return len(np.unique(np.c_[clusters.numbers, groups.numbers], axis=0)) == len(clusters.names)


def _is_row_number(name: str, features: Mapping[str, Feature]) -> bool:
    """Distinct integers in one of the first columns. `X` beside `Y`, or `V1` beside `V2`, is a measurement."""
    match = _ROW_NUMBER_NAME.fullmatch(name)
    if not match or name not in list(features)[: min(3, len(features) - 1)]:
        return False
    values = features[name].values
    is_measurement = match["stem"] and {"Y", f"{match['stem']}2"} & {*features}
    return not is_measurement and is_integral(values) and len(np.unique(values)) == len(values) >= MIN_DISTINCT_COUNT


def _quote(name: str, advice: Advice) -> str:
    return shlex.quote(name) if advice is FILE_ADVICE else repr(name)

"""Data given from Python: arrays, sparse matrices and data frames."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tabmixer.data.columns import Columns, numbered
from tabmixer.data.dataset import Dataset, Groups, assembled
from tabmixer.data.labels import Labels, has_labels
from tabmixer.data.matrices import Array, array_place, checked_matrix, has_missing
from tabmixer.data.readers.frames import check_indexes, groups_of, table_or_matrix, times_of, weights_of
from tabmixer.data.rules import FORMAT_2_RULES, Rules
from tabmixer.data.source import ARRAYS, NO_GROUP, DataSource
from tabmixer.data.tables import features as feature_columns
from tabmixer.data.tables.encoding import Encoding
from tabmixer.data.tables.identifiers import FRAME_ADVICE, Identifiers, may_identify, separate_identifiers
from tabmixer.data.tables.matching import Matcher, require_width
from tabmixer.data.tables.profiles import NoveltyCounter
from tabmixer.data.tables.table import Table, UnreadableColumns
from tabmixer.data.tables.totals import SummaryRows, total_column
from tabmixer.errors import InputError, listed


def checked_dataset(
    name: str,
    features: Any,
    labels: Any,
    groups: Any = None,
    weights: Any = None,
    times: Any = None,
) -> Dataset:
    if labels is None:
        raise InputError("training requires y to be passed, but the target y is None")
    check_indexes(X=features, D=labels, groups=groups, sample_weight=weights, times=times)
    given = table_or_matrix("features", features)
    X = None if isinstance(given, Table) else checked_matrix("features", given)
    read, label_names = read_labels("labels", labels, weights=weights)
    read.require_rows("features", len(given.rows if X is None else X))
    is_ungrouped = groups is None or (isinstance(groups, str) and groups == NO_GROUP)
    grouped, notes = None if is_ungrouped else groups_of("groups", groups, read.kept), list[str]()
    if X is None:
        X, columns, found = _of_table(given.only(read.kept), grouped, infers_group=groups is None and times is None)
        grouped, notes = grouped or found.groups, found.notes
    else:
        X, columns = X[read.kept] if read.left_out else X, Columns.made_up(X.shape[1], 0)
    columns = replace(columns, labels=label_names or numbered("label", read.D.shape[1]))
    timed = None if times is None else times_of("times", times, read.kept)
    return assembled(name, X, read, columns, grouped, notes, timed)


def read_labels(name: str, values: Any, rules: Rules = Rules(), weights: Any = None) -> tuple[Labels, tuple[str, ...]]:
    """With their names, if they have any."""
    given = table_or_matrix(name, values, DataSource(ARRAYS, rules=rules))
    degrees = given.numbers(given.names) if isinstance(given, Table) else checked_matrix(name, given)
    weights = None if weights is None else weights_of("sample_weight", weights, has_labels(degrees))
    if not isinstance(given, Table):
        return Labels.of(degrees, array_place(name), weights=weights), ()
    labels, summaries = Labels.of(degrees, given.place(given.names), weights=weights), SummaryRows()
    if given.named:
        summaries.add_labels(given.only(labels.kept), labels.degrees)
        summaries.refuse_a_sum()
        if (column := total_column(labels.D)) is not None:
            raise InputError(f"the label {given.names[column]!r} is the sum of the other labels; drop it from {name}")
    return labels, tuple(given.names) if given.named else ()


def encoded(encoding: Encoding, values: Any) -> Array:
    """New rows, as the model's features. Values that the model cannot use well get a warning."""
    X, notes = encode_rows(encoding, values, notes_missing_values=True)
    for note in notes:
        warnings.warn(note, stacklevel=3)
    return X


def encode_rows(encoding: Encoding, values: Any, notes_missing_values: bool = False) -> tuple[Array, list[str]]:
    """New rows, as the model's features, with notes for the user."""
    source = DataSource(
        ARRAYS, rules=encoding.rules, known_names=encoding.input_names, known_notation=encoding.notation
    )
    given = table_or_matrix("features", values, source)
    if not isinstance(given, Table):
        X = checked_matrix("features", given)
        require_width(encoding, X.shape[1])
        if not (encoding.categories or encoding.dates or any(profile.unit for profile in encoding.profiles.values())):
            (novelties := NoveltyCounter(encoding)).add_rows(X)
            missing_counts = np.isnan(X).sum(0).tolist() if notes_missing_values and has_missing(X) else []
            notes = [novelties.describe_outliers(), novelties.describe_new_missing(missing_counts)]
            return encoding.of_dataset(X), list(filter(None, notes))
        for name, kept in encoding.categories.items():
            if kept and not any(value.lstrip("-")[:1].isdigit() for value in kept):
                raise InputError(f"{name!r} is text such as {next(iter(kept))!r}, but these rows hold only numbers")
        given = table_or_matrix("features", pd.DataFrame(X), source)
    matcher = Matcher(encoding, given.names, given.named)
    X = matcher.encoded(given)
    missing = matcher.missing - matcher.unknown
    notes = [
        matcher.note_on_unknown_values(),
        matcher.novelties.describe_outliers(),
        matcher.novelties.describe_new_missing(
            [missing[name] for name in matcher.columns.values()] * notes_missing_values
        ),
        *_words_lost_by_pandas(encoding, matcher),
    ]
    return X, list(filter(None, notes))


def _of_table(table: Table, groups: Groups | None, infers_group: bool) -> tuple[Array, Columns, Identifiers]:
    try:
        read = feature_columns.read_features(table, table.names, feature_columns.categorical(table))
    except UnreadableColumns as error:
        raise InputError(f"{error} Correct {listed(error.names)}, drop it, or give it the dtype 'category'.") from None
    # Columns without names are matched by position, so none can be left out.
    declared = [name for name in feature_columns.categorical(table) if not may_identify(name)]
    found = separate_identifiers(table, read, declared if table.named else read, (), groups, infers_group, FRAME_ADVICE)
    if not found.features:
        raise InputError(" ".join(["no column is left to be a feature.", *found.notes]))
    columns = feature_columns.describe_columns(table, found.features)
    columns = replace(columns, ids=tuple(found.ids), group=found.group_name)
    return feature_columns.stacked(found.features.values()), columns, found


def _words_lost_by_pandas(encoding: Encoding, matcher: Matcher) -> list[str]:
    gaps = matcher.missing - matcher.unknown
    return [
        f"{name!r} has gaps, and the model knows {word!r} as one of its values, which pandas reads as a gap. "
        "To keep the two apart, read the file with keep_default_na=False."
        for name, known in encoding.categories.items()
        for word in [word for word in known if word.lower() in FORMAT_2_RULES.text_gaps][:1]
        if gaps[matcher.columns[name]]
    ]

"""Which columns of a table are labels, features, ignored, the group, the weight or the time."""

from dataclasses import dataclass, replace

from tabmixer.data.columns import matched, selected
from tabmixer.data.source import NO_GROUP, VECTOR_OPTIONS, DataSource
from tabmixer.data.tables.label_hints import label_hint
from tabmixer.data.tables.table import Table
from tabmixer.errors import InputError, listed


@dataclass(frozen=True)
class Roles:
    labels: list[str]
    features: list[str]
    text: list[str]
    ignored: list[str]
    group: list[str]
    """One column or none, like the next two."""
    weight: list[str]
    time: list[str]


def assign_roles(table: Table, source: DataSource) -> Roles:
    if not source.labels:
        raise InputError(
            f"say which columns are the labels, with --labels or a space file's data.labels. {label_hint(table)}"
        )
    labels, ignored = selected("labels", source.labels, table.names), selected("ignore", source.ignore, table.names)
    if source.group == NO_GROUP and NO_GROUP not in table.names:
        source = replace(source, group=None)
    single = {option: _one_or_none(option, getattr(source, option), table) for option in VECTOR_OPTIONS}
    group, weight, time = single.values()
    # So that a pattern for the labels can have exceptions.
    labels = [name for name in labels if name not in ignored + weight + time or name in source.labels]
    ignored = [name for name in ignored if name not in group]
    for option, names in ({"ignore": ignored} | single).items():
        if both := sorted(set(labels) & set(names)):
            raise InputError(f"{listed(both)} cannot be in both labels and {option}")
    if len(labels) < 2:
        raise InputError(
            f"a distribution needs at least 2 label columns, not {listed(labels) or 0}. {label_hint(table)}"
        )
    wanted = set(selected("features", source.features, table.names)) or set(table.names) - {*weight}
    wanted -= {*labels, *ignored, *(set(group) - set(matched(source.features, table.names).values()))}
    text = selected("text", source.text, table.names)
    if unused := [name for name in text if name not in wanted]:
        raise InputError(f"text is for features, which {listed(unused)} is not")
    return Roles(labels, [name for name in table.names if name in wanted], text, ignored, group, weight, time)


def _one_or_none(option: str, pattern: str | None, table: Table) -> list[str]:
    names = selected(option, [pattern] if pattern else [], table.names)
    if len(names) > 1:
        raise InputError(f"{option} must be one column, not {listed(names)}")
    return names

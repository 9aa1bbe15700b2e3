"""From a space file to settings, or to a list of all that is wrong with it."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any, Literal

from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from tabmixer.config import KINDS, NO_LOSS, PRESETS, Hyperparameters, Seed, has_loss, number_type
from tabmixer.data.builtin.catalog import locate, locate_file
from tabmixer.data.source import FLAG_OPTIONS, LIST_OPTIONS, NOTATION_OPTIONS, SINGLE_OPTIONS, DataSource
from tabmixer.errors import InputError
from tabmixer.located_yaml import Document
from tabmixer.model.backend_choice import BackendName
from tabmixer.spec.settings import AshaSettings, ConfirmSettings, Settings, Trials, ValidationSettings
from tabmixer.spec.space import Choices, Dimension, Range, Space

_KEYS = ("data", "trials", "seed", "backend", "preset", "validation", "asha", "confirm", "space")
_DATA_KEYS = ("path", "test", *LIST_OPTIONS, *SINGLE_OPTIONS, *FLAG_OPTIONS)
_PRESET_NAMES: Any = Literal[tuple(PRESETS)]
_MOST_STEPS = 10**7
_FILE_HINTS = dict.fromkeys(KINDS, "It belongs under 'space', indented.") | dict.fromkeys(
    _DATA_KEYS, "It belongs under 'data', as in data: {path: FILE, labels: [a, b]}."
)
_SPACE_HINTS = {"lr": "Did you mean 'learning_rate'?", "epochs": "Each trial finds its best; set asha.max_epochs."}


def read_settings(path: Path | None, **command_line: Any) -> Settings:
    """`command_line` may replace the file's `data`, `trials` and `seed`, and any option of its data. None does not."""
    given = {key: value for key, value in command_line.items() if value is not None}
    document = Document(path)
    top = document.entries("the file", document.root, _KEYS, _FILE_HINTS)
    preset = PRESETS[_values(document, top, {"preset": _PRESET_NAMES}).get("preset", "default")]
    preset_epochs = {"max_epochs": preset["epochs"]} if "epochs" in preset else {}
    asha, given_asha = _asha(document, top.get("asha"), preset_epochs)
    validation = ValidationSettings(**_section(document, "validation", top.get("validation"), ValidationSettings))
    confirm = _confirm(document, top.get("confirm"))
    counts = _values(document, top, {"trials": Trials, "seed": Seed, "backend": BackendName})
    space = _space(document, top, preset, asha)
    source = _data(document, top.get("data"), given.pop("data", None))
    document.raise_mistakes()
    assert source is not None
    counts |= {key: given.pop(key) for key in ("trials", "seed") if key in given}
    return Settings(replace(source, **given), space, validation, asha, confirm, **counts, given_asha=given_asha)


def _values(document: Document, nodes: dict[str, Node], kinds: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """The valid values among `nodes`."""
    values = {key: document.value(prefix + key, nodes[key], kind) for key, kind in kinds.items() if key in nodes}
    return {key: value for key, value in values.items() if value is not None}


def _section(document: Document, name: str, node: Node | None, section: type) -> dict[str, Any]:
    kinds = {field.name: field.type for field in fields(section)}
    return _values(document, document.entries(name, node, kinds), kinds, f"{name}.")


def _asha(document: Document, node: Node | None, defaults: dict[str, Any]) -> tuple[AshaSettings, frozenset[str]]:
    given = _section(document, "asha", node, AshaSettings)
    asha = AshaSettings(**defaults | given)
    if node and "min_epochs" in given and asha.min_epochs > asha.max_epochs:
        document.blame(node, f"asha.min_epochs ({asha.min_epochs}) is above asha.max_epochs ({asha.max_epochs})")
    return asha, frozenset(given)


def _confirm(document: Document, node: Node | None) -> ConfirmSettings:
    given = _section(document, "confirm", node, ConfirmSettings)
    # Finalists or seeds that are asked for by number are all trained.
    if given.keys() & {"finalists", "seeds"}:
        given.setdefault("share", 1.0)
    return ConfirmSettings(**given)


def _data(document: Document, node: Node | None, replacement: str | Path | DataSource | None) -> DataSource | None:
    if isinstance(replacement, DataSource):
        return replacement
    nodes = document.entries("data", node, _DATA_KEYS) if isinstance(node, MappingNode) else {}
    options = _values(document, nodes, dict.fromkeys(SINGLE_OPTIONS, str) | dict.fromkeys(FLAG_OPTIONS, bool), "data.")
    for key in options.keys() & NOTATION_OPTIONS:
        with document.blaming(nodes[key]):
            value = options.pop(key)
            options[key] = getattr(DataSource("", **{key: value}), key)
    options |= {key: document.names(f"data.{key}", nodes[key]) for key in LIST_OPTIONS if key in nodes}
    if document.path and "test" in nodes:
        with document.blaming(nodes["test"]):
            name = document.value("data.test", nodes["test"], str)
            options["test"] = name and locate_file(name, document.path.parent)
    path_node = nodes.get("path") if isinstance(node, MappingNode) else node
    if replacement is not None:
        source = DataSource(locate(str(replacement), Path()))
        replaced = path_node and document.peek(path_node, str)
        # The columns of one table suit its next version, but not a file of arrays or a built-in set.
        suits = DataSource(Path(replaced)).kind == source.kind if replaced else source.kind != "built-in set"
        return replace(source, **options) if suits else source
    if document.path is None:
        raise InputError("there is no data to search on: give --data, or a space file with --space")
    if path_node is None:
        missing = "data" if node is None else "data.path"
        document.blame(
            node or document.root, f"'{missing}' is missing: give a built-in set's name or the path of a file"
        )
        return None
    with document.blaming(path_node):
        name_or_path = document.value("data", path_node, str)
        return None if name_or_path is None else DataSource(locate(name_or_path, document.path.parent), **options)
    return None


def _space(document: Document, top: dict[str, Node], preset: dict[str, Any], asha: AshaSettings) -> Space:
    nodes = document.entries("space", top.get("space"), KINDS, _SPACE_HINTS)
    base = {name: value for name, value in preset.items() if name in KINDS}
    varied, left_out = {}, set(KINDS) - set(base)
    # In one order, so that moving a line in the file changes nothing.
    for name in filter(nodes.__contains__, KINDS):
        dimension = _dimension(document, name, nodes[name])
        if dimension is None:
            continue
        if len(set(dimension.extremes())) == 1:
            base[name] = dimension.extremes()[0]
            left_out.discard(name)
        else:
            varied[name] = dimension
    space = Space(varied, Hyperparameters(**base), frozenset(left_out), is_general=not nodes and "preset" not in top)
    if not has_loss({name: max(space.extremes(name)) for name in ("alpha", "beta")}):
        document.blame(nodes["beta"], NO_LOSS)
    pretraining = max(space.extremes("pretrain_epochs"))
    if pretraining >= asha.max_epochs:
        message = f"pretrain_epochs ({pretraining}) must be less than asha.max_epochs ({asha.max_epochs})"
        document.blame(nodes.get("pretrain_epochs") or top["asha"], message)
    return space


def _dimension(document: Document, name: str, node: Node) -> Dimension | None:
    with document.blaming(node):
        if isinstance(node, MappingNode):
            return _range(document, name, node)
        values = [
            document.value(name, item, KINDS[name])
            for item in (node.value if isinstance(node, SequenceNode) else [node])
        ]
        if not values:
            raise InputError(f"{name} has an empty list of choices")
        if None in values:
            return None
        if len(set(values)) < len(values):
            raise InputError(f"{name} lists {max(values, key=values.count)} more than once")
        return Choices(tuple(values))
    return None


def _range(document: Document, name: str, node: Node) -> Range | None:
    number = number_type(KINDS[name])
    if number is None:
        raise InputError(f"{name} is not a number, so it takes a list of choices and not a range")
    kinds = {"low": KINDS[name], "high": KINDS[name], "log": bool, "step": number}
    nodes = document.entries(name, node, kinds)
    if _starts_a_log_at_zero(document, nodes):
        raise InputError(f"the log range of {name} cannot start at 0; give a small positive low")
    given = _values(document, nodes, kinds, f"{name}.")
    if not {"low", "high"} <= nodes.keys():
        raise InputError(f"the range of {name} needs both low and high")
    if len(given) < len(nodes):
        return None
    span = Range(**given)
    if isinstance(span.low, str) or isinstance(span.high, str):
        raise InputError(f"the range of {name} needs numbers; put a word such as 'features' in a list of choices")
    if span.low > span.high:
        raise InputError(f"the range of {name} has low ({span.low}) above high ({span.high})")
    if span.step is not None:
        if span.log:
            raise InputError(f"the range of {name} cannot have both log and step")
        if not (span.step > 0 and (span.high - span.low) / span.step <= _MOST_STEPS and span.high in span):
            raise InputError(f"{name}.step must lead from low to high in at most {_MOST_STEPS:,} whole steps")
    return span


def _starts_a_log_at_zero(document: Document, nodes: dict[str, Node]) -> bool:
    """Asked before the bounds are checked, which would give a less helpful reason."""
    return (
        {"low", "log"} <= nodes.keys() and document.peek(nodes["low"], float) == 0 and document.peek(nodes["log"], bool)
    )

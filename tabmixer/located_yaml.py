"""YAML in which every value knows its line, and a reader that collects mistakes instead of stopping at one."""

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tabmixer.config import checked
from tabmixer.errors import InputError, suggest

MOST_BYTES = 64 * 1024
MOST_NESTING = 16


class Document:
    """Nodes are visited only where the caller expects something, so aliases are never expanded beyond that."""

    def __init__(self, path: Path | None) -> None:
        """Without a path, a document with no entries."""
        self.path = path
        self._mistakes: dict[tuple[int, str], None] = {}
        self._yaml = YAML(typ="safe", pure=True)
        self._yaml.max_depth = MOST_NESTING
        self.root = self._compose(path) if path else MappingNode("tag:yaml.org,2002:map", [])

    def blame(self, node: Node, message: str) -> None:
        self._mistakes[line_of(node), message] = None

    @contextmanager
    def blaming(self, node: Node) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.blame(node, str(error))

    def entries(
        self, name: str, node: Node | None, known: Collection[str], hints: Mapping[str, str] | None = None
    ) -> dict[str, Node]:
        """A mapping's values by key, less the unknown and repeated keys, which are blamed."""
        if node is None or is_empty(node):
            return {}
        if not isinstance(node, MappingNode):
            self.blame(node, f"{name} must hold 'key: value' entries, with keys from: {', '.join(known)}")
            return {}
        entries: dict[str, Node] = {}
        first_lines: dict[str, int] = {}
        for key_node, value in node.value:
            key = key_node.value if isinstance(key_node, ScalarNode) else "?"
            if key not in known:
                advice = "Put a space after the colon." if ":" in key else (hints or {}).get(key) or suggest(key, known)
                self.blame(key_node, f"unknown key '{key}' in {name}. {advice}")
            elif key in entries:
                self.blame(key_node, f"duplicate key '{key}' in {name}; it is already set on line {first_lines[key]}")
            else:
                entries[key], first_lines[key] = value, line_of(key_node)
        return entries

    def value(self, name: str, node: Node, kind: Any) -> Any:
        """A single value of `kind`, or None after blaming it."""
        with self.blaming(node):
            return self._value(name, node, kind)
        return None

    def names(self, name: str, node: Node) -> tuple[str, ...]:
        """One string or a list of them, less those that are blamed."""
        items = node.value if isinstance(node, SequenceNode) else [node]
        return tuple(filter(None, (self.value(name, item, str) for item in items)))

    def peek(self, node: Node, kind: Any) -> Any:
        """Like `value`, without blame."""
        with suppress(InputError):
            return self._value("", node, kind)
        return None

    def raise_mistakes(self) -> None:
        if self._mistakes:
            lines = [f"  line {line}: {message}" for line, message in sorted(self._mistakes, key=lambda m: m[0])]
            count = "1 mistake" if len(lines) == 1 else f"{len(lines)} mistakes"
            raise InputError("\n".join([f"{self.path} has {count}:", *lines]))

    def _value(self, name: str, node: Node, kind: Any) -> Any:
        if not isinstance(node, ScalarNode):
            raise InputError(f"{name} must be a single value")
        if is_empty(node):
            raise InputError(f"{name} has no value")
        return checked(name, node.value if kind is str else self._construct(node), kind)

    def _construct(self, node: ScalarNode) -> Any:
        try:
            return self._yaml.constructor.construct_non_recursive_object(node)
        except (YAMLError, ValueError, KeyError):
            raise InputError(f"cannot read {node.value[:40]!r} as {str(node.tag).rpartition(':')[2]}") from None

    def _compose(self, path: Path) -> Node:
        try:
            with path.open("rb") as file:
                content = file.read(MOST_BYTES + 1)
            if len(content) > MOST_BYTES:
                raise InputError(f"{path} is larger than {MOST_BYTES // 1024} KiB, the limit for a space file")
            with warnings.catch_warnings(action="ignore"):
                # Text pasted from a web page has non-breaking spaces.
                root = self._yaml.compose(content.replace("\N{NO-BREAK SPACE}".encode(), b" "))
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except MarkedYAMLError as error:
            raise InputError(f"{path}, {_syntax_mistake(error)}") from None
        except YAMLError as error:
            raise InputError(f"{path} is not UTF-8 text: {' '.join(str(error).split())}") from None
        if root is None:
            raise InputError(f"{path} is empty; it needs at least one 'key: value' line")
        return root


def line_of(node: Node) -> int:
    return int(node.start_mark.line) + 1


def is_empty(node: Node) -> bool:
    return str(node.tag) == "tag:yaml.org,2002:null"


def _syntax_mistake(error: MarkedYAMLError) -> str:
    problem = str(error.problem)
    if "max_depth" in problem:
        problem = f"nested more than {MOST_NESTING} deep"
    elif "'\\t'" in problem:
        problem = "YAML does not allow a tab here; use spaces"
    elif "'`'" in problem:
        problem = "a ``` fence is not YAML; remove it"
    elif "undefined alias" in problem or "scanning an alias" in str(error.context):
        problem += "; put a pattern that starts with * in quotes"
    elif error.context and error.context_mark:
        problem += f" ({error.context} from line {error.context_mark.line + 1})"
    return f"line {error.problem_mark.line + 1}: {problem}"

"""Writing ONNX nodes as calls."""

from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, helper, numpy_helper

OPSET = 20
"""The first that can take strings apart."""

Value = str
"""The name of a tensor in the graph."""


class Graph:
    """`graph.Add(x, graph.constant(1.0))` adds the nodes, and returns the result. Keywords are attributes."""

    def __init__(self, taken: Iterable[str]) -> None:
        self.nodes: list[NodeProto] = []
        # Inputs have the user's names, which may be anything.
        self.prefix = "_" * (1 + max(len(name) - len(name.lstrip("_")) for name in taken))
        self._numbers = count()

    def __getattr__(self, operator: str) -> Callable[..., Value]:
        return lambda *inputs, **attributes: self.node(operator, 1, *inputs, **attributes)[0]

    def node(self, operator: str, results: int, *inputs: Value, **attributes: Any) -> list[Value]:
        outputs = [self.create_name() for _ in range(results)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def create_name(self) -> Value:
        return f"{self.prefix}{next(self._numbers)}"

    def create_subgraph(self) -> "Graph":
        """An empty graph that shares this one's counter, so that names are unique across both."""
        subgraph = Graph([""])
        subgraph.prefix, subgraph._numbers = self.prefix, self._numbers
        return subgraph

    def constant(self, value: Any) -> Value:
        """Python's numbers become 64 bits wide."""
        return self.Constant(value=numpy_helper.from_array(np.array(value)))

    def full_like(self, like: Value, value: Any) -> Value:
        return self.Expand(self.constant(value), self.Shape(like))

    def trimmed(self, text: Value) -> Value:
        """Without spaces at its ends."""
        return self.split(text, "", 1)[0]

    def split(self, text: Value, mark: str, parts: int) -> list[Value]:
        """Always so many parts. The last has any further marks, and those that a string lacks are empty."""
        pieces, _ = self.node("StringSplit", 2, text, delimiter=mark, maxsplit=parts - 1)
        empty = self.Expand(self.constant(""), self.Concat(self.Shape(text), self.constant([parts]), axis=0))
        padded = self.Concat(pieces, empty, axis=1)
        return [self.Gather(padded, self.constant(part), axis=1) for part in range(parts)]

    def replace_first(self, text: Value, old: str, new: str) -> Value:
        before, after = self.split(text, old, 2)
        joined = self.StringConcat(self.StringConcat(before, self.constant(new)), after)
        return self.Where(self.Equal(before, text), text, joined)

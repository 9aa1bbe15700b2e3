"""Stripping Unicode whitespace inside the graph. ONNX Runtime's StringSplit strips U+0020 only."""

from collections.abc import Sequence

from onnx import GraphProto, TensorProto, helper

from tabmixer.export.graph import Graph, Value

WHITESPACE = "".join(filter(str.isspace, map(chr, range(ord("\N{IDEOGRAPHIC SPACE}") + 1))))
"""The characters that `data.tables.cells.trimmed` strips."""
_START, _END = "\ufdd0", "\ufdd1"
"""Unicode noncharacters, which anchor a replacement to either end of a string."""
_PADDED_PATTERN = f"(?s)[{WHITESPACE}].*|.*[{WHITESPACE}]"
_ANCHORED_PADDED_PATTERN = f"(?s).*({_START}[{WHITESPACE}]|[{WHITESPACE}]{_END}).*"


def strip_whitespace(graph: Graph, columns: Sequence[Value]) -> list[Value]:
    """`columns` are string tensors of shape (rows,). They share one loop, which runs on the padded strings only."""
    if not columns:
        return []
    # Flat, since ONNX Runtime's Gather copies only the first string of each row of a matrix.
    strings = graph.Concat(*columns, axis=0)
    indices = graph.Transpose(graph.NonZero(graph.RegexFullMatch(strings, pattern=_PADDED_PATTERN)))
    anchored = graph.StringConcat(graph.constant(_START), graph.GatherND(strings, indices))
    anchored = graph.StringConcat(anchored, graph.constant(_END))
    anchored = graph.Loop("", _has_padding(graph, anchored), anchored, body=_build_loop_body(graph))
    stripped = graph.split(graph.split(anchored, _START, 2)[1], _END, 2)[0]
    lengths = graph.Concat(*map(graph.Shape, columns), axis=0)
    return graph.node("Split", len(columns), graph.ScatterND(strings, indices, stripped), lengths)


def _build_loop_body(outer_graph: Graph) -> GraphProto:
    """An iteration removes at most one of each whitespace character from each end."""
    graph = outer_graph.create_subgraph()
    iteration, condition, strings = (graph.create_name() for _ in range(3))
    stripped = strings
    for character in WHITESPACE:
        stripped = graph.replace_first(stripped, _START + character, _START)
        stripped = graph.replace_first(stripped, character + _END, _END)
    next_condition, describe = _has_padding(graph, stripped), helper.make_tensor_value_info
    inputs = [
        describe(iteration, TensorProto.INT64, []),
        describe(condition, TensorProto.BOOL, []),
        describe(strings, TensorProto.STRING, [None]),
    ]
    outputs = [describe(next_condition, TensorProto.BOOL, []), describe(stripped, TensorProto.STRING, [None])]
    return helper.make_graph(graph.nodes, "strip_whitespace", inputs, outputs)


def _has_padding(graph: Graph, anchored: Value) -> Value:
    match_indices = graph.NonZero(graph.RegexFullMatch(anchored, pattern=_ANCHORED_PADDED_PATTERN))
    return graph.Greater(graph.Size(match_indices), graph.constant(0))

"""The whole ONNX model: the columns are read, and the traced ensemble predicts them a chunk at a time."""

import json

import numpy as np
import onnx
from onnx import TensorProto, helper

from tabmixer.export import columns
from tabmixer.export.files import require_fit
from tabmixer.export.graph import OPSET, Graph, Value
from tabmixer.export.tracing import traced
from tabmixer.model.saving import SavedModel
from tabmixer.version import VERSION

OUTPUT = "distribution"
_VALUES_AT_ONCE = 2**18
"""In a chunk's largest tensor, so that it stays in the cache, and memory does not grow with the rows."""
_FEWEST_ROWS_AT_ONCE = 8


def onnx_model(model: SavedModel) -> onnx.ModelProto:
    require_fit(sum(part.nbytes for pack in model.packs for part in (pack.weights, pack.bins, pack.bank, *pack.scaler)))
    encoding, output = model.encoding, OUTPUT
    while output in encoding.input_names:
        output += "_"
    graph = Graph(encoding.input_names)
    X, unreadable = columns.matrix(graph, encoding)
    predicted = _in_chunks(graph, traced(model).graph, X, _rows_at_once(model))
    checked = graph.Where(
        graph.Unsqueeze(unreadable, graph.constant([1])), graph.constant(np.float32("nan")), predicted
    )
    graph.nodes.append(helper.make_node("Identity", [checked], [output]))
    result = helper.make_tensor_value_info(output, TensorProto.FLOAT, ["rows", len(encoding.label_names)])
    proto = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, "tabmixer", columns.inputs(encoding), [result]),
        opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 2)],
        producer_name="tabmixer",
        producer_version=VERSION,
    )
    helper.set_model_props(proto, {"label_names": json.dumps(encoding.label_names, ensure_ascii=False)})
    return proto


def _in_chunks(graph: Graph, body: onnx.GraphProto, X: Value, rows_at_once: int) -> Value:
    """The results of `body` for all rows of X, which is padded to make equal chunks."""
    zero, one, rest = (graph.constant([number]) for number in (0, 1, -1))

    def ceiling(total: Value, divisor: Value) -> Value:
        """At least 1, since a scan cannot be empty."""
        return graph.Max(graph.Div(graph.Add(graph.Add(total, divisor), rest), divisor), one)

    rows = graph.Shape(X, end=1)
    count = ceiling(rows, graph.constant([rows_at_once]))
    size = ceiling(rows, count)
    padded = graph.Pad(X, graph.Concat(zero, zero, graph.Sub(graph.Mul(count, size), rows), zero, axis=0))
    chunks = graph.Reshape(padded, graph.Concat(count, size, rest, axis=0))
    results = graph.Scan(
        chunks, body=onnx.compose.add_prefix_graph(body, graph.prefix, inplace=True), num_scan_inputs=1
    )
    return graph.Slice(graph.Flatten(results, axis=2), zero, rows)


def _rows_at_once(model: SavedModel) -> int:
    shapes = [(len(pack), pack.architecture) for pack in model.packs]
    per_row = max(
        members * max(shape.aug_width * max(shape.width, shape.channels, shape.stem_inputs), shape.features)
        for members, shape in shapes
    )
    return max(_FEWEST_ROWS_AT_ONCE, _VALUES_AT_ONCE // per_row)

import numpy as np
import onnx
import onnxruntime
from onnx import helper

from tabmixer.export.graph import OPSET


def session_of(model):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def session_of_nodes(graph, inputs, outputs):
    """For a part of the model."""
    results = list(map(helper.make_empty_tensor_value_info, outputs))
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid("ai.onnx.ml", 2)]
    model = helper.make_model_gen_version(helper.make_graph(graph.nodes, "part", inputs, results), opset_imports=opsets)
    return onnxruntime.InferenceSession(model.SerializeToString())


def feed(session, frame):
    """As docs/export.md does it."""
    return {
        column.name: frame[column.name].astype("string").fillna("").to_numpy(object)
        if column.type == "tensor(string)"
        else frame[column.name].to_numpy(float, na_value=np.nan)
        for column in session.get_inputs()
    }

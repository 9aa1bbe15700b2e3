import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tabmixer import TabMixerRegressor, load
from tabmixer.data.in_memory import checked_dataset, encoded
from tabmixer.data.tables.encoding import Encoding
from tabmixer.export import columns
from tabmixer.export.graph import Graph
from tabmixer.export.model import onnx_model
from tabmixer.export.tracing import features
from tabmixer.model.pack import Pack
from tests.export.support import feed, session_of, session_of_nodes
from tests.support import ROOT, make_data

pytestmark = pytest.mark.filterwarnings("ignore:Treated as missing", "ignore:.*keep_default_na")


def table(rows, seed):
    """With names that the graph might have used itself."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "_0": rng.normal(size=rows),
            "distribution": rng.lognormal(0, 3, rows),
            "rows": 1.7e12 + rng.normal(size=rows),
            "größe / m²": pd.Categorical(rng.choice(["red", "None", "café", "01010", "7", "True"], rows)),
            "X": rng.integers(2, size=rows).astype(float),
            "when": (pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(10**8, size=rows), "s")).astype(str),
        }
    )
    return frame.mask(rng.random(frame.shape) < [0.1, 0, 0.1, 0.1, 0, 0.1])


FLOAT64_OPERATORS = {
    *("Add", "Cast", "Concat", "Div", "Equal", "Floor", "Gather", "GatherElements", "Greater", "Identity", "IsNaN"),
    *("Less", "Max", "Min", "Mul", "Pad", "Reshape", "Round", "Scan", "Shape", "Sin", "Slice", "Sub", "Unsqueeze"),
    "Where",
}
"""Each has a float64 kernel in ONNX Runtime 1.24, the oldest supported version. Check a new entry with that version."""


def find_float64_operators(graph):
    """The operators with a float64 input, in a graph with inferred types and in its subgraphs."""
    values = [*graph.input, *graph.value_info, *graph.output]
    names = {value.name for value in values if value.type.tensor_type.elem_type == onnx.TensorProto.DOUBLE}
    subgraphs = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    operators = {node.op_type for node in graph.node if names.intersection(node.input)}
    return operators.union(*map(find_float64_operators, subgraphs))


def fitted(X, D, **changes):
    """From a random start, so that every layer moves the prediction."""
    arguments = {"depth": 1, "width": 8, "epochs": 1, "init": "random", "random_state": 0, "device": "cpu"}
    return TabMixerRegressor(**arguments | changes).fit(X, D)


@pytest.fixture(scope="module")
def reading():
    encoding = Encoding.fit(checked_dataset("table", table(80, 0), make_data(80)[1]), np.arange(80))
    graph = Graph(encoding.input_names)
    return encoding, session_of_nodes(graph, columns.inputs(encoding), columns.matrix(graph, encoding))


SPELLINGS = ["red", " red ", "Red", "", "None", "blue", "cafe\u0301", "1010", "1010.0", "7.0", "TRUE", "#N/A"]
SPELLINGS += ["\tred", "red\xa0", "\u3000 \tNone\xa0\xa0\r\n", "r\ted", "\xa0"]


@given(words=st.lists(st.sampled_from(SPELLINGS), min_size=1, max_size=9), seed=st.integers(0, 999))
def test_columns_become_the_features_that_predict_makes(reading, words, seed):
    (encoding, session), rows = reading, table(len(words), seed).assign(**{"größe / m²": words})
    X, _ = session.run(None, feed(session, rows))
    np.testing.assert_array_equal(features(encoding, torch.tensor(X)), encoded(encoding, rows))


@pytest.mark.slow
def test_a_weighted_ensemble_of_unlike_packs():
    X, D = table(80, 0), pd.DataFrame(make_data(80)[1], columns=["a", 'b, "c"', "é", "X"])
    model, paper = fitted(X, D), {"channels": "features", "aug_width": "features", "aug_scale": 1, "aug_floor": 0}
    packs = [
        Pack.joined([*model.model_.packs, *fitted(X, D, random_state=1).model_.packs]),
        *fitted(X, D, scaling="robust", **paper).model_.packs,
    ]
    model.model_ = replace(model.model_, packs=packs, shares=[0.7, 0.3])
    session = session_of(exported := onnx_model(model.model_))
    assert [column.name for column in session.get_inputs()] == list(X)
    assert json.loads(session.get_modelmeta().custom_metadata_map["label_names"]) == list(D)
    assert str(ROOT).encode() not in exported.SerializeToString()
    assert {"Sin"} <= find_float64_operators(onnx.shape_inference.infer_shapes(exported).graph) <= FLOAT64_OPERATORS

    new = table(3001, 1).astype({"größe / m²": object})
    new.loc[0] = [1e30, np.nan, -1e30, "unknown", 5, "1850-01-01"]
    for rows in new, new[:1]:
        np.testing.assert_allclose(session.run(None, feed(session, rows))[0], model.predict(rows), atol=1e-5)
    assert session.run(None, feed(session, new[:0]))[0].shape == (0, 4)
    new.loc[2, "when"] = "last Tuesday"
    assert np.isnan(session.run(None, feed(session, new[:4]))[0]).all(1).tolist() == [False, False, True, False]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["one feature", "flags only"])
def test_models_of_arrays(kind):
    X, D = make_data(80, 1 if kind == "one feature" else 3)
    X = X if kind == "one feature" else (X > 0) * 1.0
    model = fitted(X, D)
    inputs = {f"feature_{number}": column for number, column in enumerate(X.T, 1)}
    np.testing.assert_allclose(session_of(onnx_model(model.model_)).run(None, inputs)[0], model.predict(X), atol=1e-5)


@pytest.mark.slow
def test_a_model_of_format_2():
    model, rows = load(ROOT / "tests/formats/2-table"), pd.read_csv(ROOT / "tests/formats/table.csv")
    session = session_of(onnx_model(model.model_))
    np.testing.assert_allclose(session.run(None, feed(session, rows))[0], model.predict(rows), atol=1e-5)

from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from onnx import TensorProto, helper

from tabmixer.export.graph import Graph
from tabmixer.export.whitespace import WHITESPACE, strip_whitespace
from tests.export.support import session_of_nodes

STRINGS = st.text(WHITESPACE + "aé\N{ZERO WIDTH SPACE}", max_size=6)


@cache
def create_session(names):
    graph, inputs = Graph(names), [helper.make_tensor_value_info(name, TensorProto.STRING, ["rows"]) for name in names]
    return session_of_nodes(graph, inputs, strip_whitespace(graph, names))


@pytest.mark.parametrize("names", [("left",), ("left", "right")])
@given(rows=st.lists(st.tuples(STRINGS, STRINGS), max_size=5))
@example(rows=[(f"{WHITESPACE * 2}a\t b{WHITESPACE[::-1]}", WHITESPACE), ("a", "")])
def test_strings_are_stripped_as_in_training(names, rows):
    columns = np.array(rows, object).reshape(-1, 2).T[: len(names)].copy()
    expected = [pc.utf8_trim_whitespace(pa.array(column, pa.string())).to_pylist() for column in columns]
    actual = create_session(names).run(None, dict(zip(names, columns, strict=True)))
    assert [column.tolist() for column in actual] == expected

"""From the graph's inputs to rows as a data set holds them: numbers, category codes and days, with NaN for gaps."""

import unicodedata
import warnings
from dataclasses import replace
from functools import reduce

import numpy as np
import pandas as pd
from onnx import TensorProto, ValueInfoProto, helper

from tabmixer.data.in_memory import encoded
from tabmixer.data.tables.encoding import Encoding
from tabmixer.export.dates import days
from tabmixer.export.graph import Graph, Value
from tabmixer.export.whitespace import strip_whitespace


def inputs(encoding: Encoding) -> list[ValueInfoProto]:
    """Numbers are 64 bits wide, since 32 would lose the differences among large ones, such as timestamps."""
    strings = encoding.categories.keys() | encoding.dates.keys()
    return [
        helper.make_tensor_value_info(name, TensorProto.STRING if name in strings else TensorProto.DOUBLE, ["rows"])
        for name in encoding.input_names
    ]


def matrix(graph: Graph, encoding: Encoding) -> tuple[Value, Value]:
    """(rows, inputs), and a mask of the rows with a date that cannot be read."""
    columns = {name: name for name in encoding.input_names}
    string_names = [*encoding.categories, *encoding.dates]
    columns.update(zip(string_names, strip_whitespace(graph, string_names), strict=True))
    unreadable = [graph.constant([False])]
    for name in encoding.categories:
        columns[name] = _codes(graph, columns[name], encoding, name)
    for name, date_format in encoding.dates.items():
        columns[name], mask = days(graph, columns[name], date_format, encoding.rules.number_gaps)
        unreadable.append(mask)
    second = graph.constant([1])
    return graph.Concat(*(graph.Unsqueeze(column, second) for column in columns.values()), axis=1), reduce(
        graph.Or, unreadable
    )


def _codes(graph: Graph, text: Value, encoding: Encoding, name: str) -> Value:
    known = _spellings(encoding, name) or {"": -1}
    codes = graph.LabelEncoder(
        text,
        domain="ai.onnx.ml",
        keys_strings=list(known),
        values_int64s=list(known.values()),
        default_int64=-1,
    )
    return graph.Cast(codes, to=TensorProto.DOUBLE)


def _spellings(encoding: Encoding, name: str) -> dict[str, int]:
    """A table cannot hold rules, so it lists the likely ways to write each category that `predict` would recognise."""
    if not (kept := encoding.categories[name]):
        return {}
    likely = set(kept)
    for word in kept:
        bare = word.lstrip("0") or "0"
        likely |= {unicodedata.normalize("NFD", word), word.lower(), word.upper(), word.title(), bare, f"{bare}.0"}
    words = sorted(likely)
    alone = replace(
        encoding, input_names=(name,), fills=(0.0,), categories={name: kept}, gap_names=(), dates={}, cycles=()
    )
    with warnings.catch_warnings(action="ignore"):  # They concern the spellings that are not recognised.
        one_hot = encoded(alone, pd.DataFrame({name: words}))
    codes = list(kept.values())
    return {words[row]: codes[column] for row, column in np.argwhere(one_hot)}

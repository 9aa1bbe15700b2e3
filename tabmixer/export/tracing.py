"""The model's own torch code, from a data set's rows to the ensemble's mean, as torch's exporter writes it."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import onnx
import torch
from onnxscript import ir, opset20
from torch import Tensor

from tabmixer.data.tables.encoding import CYCLE_DAYS, Encoding
from tabmixer.export.graph import OPSET
from tabmixer.model.backend import Backend
from tabmixer.model.network import logits
from tabmixer.model.saving import SavedModel


def features(encoding: Encoding, X: Tensor) -> Tensor:
    """`Encoding.of_dataset` in torch. The tests hold the two equal."""
    position = {name: column for column, name in enumerate(encoding.input_names)}
    sources = [(column, code) for name, column in position.items() for code in _codes(encoding, name)]
    columns, codes = torch.tensor([column for column, _ in sources]), X.new_tensor([code for _, code in sources])
    filled = torch.where(X.isnan(), X.new_tensor(encoding.fills), X)
    blocks = [filled]
    if encoding.categories:
        one_hot = (X.index_select(1, columns) == codes).double()
        blocks = [torch.where(codes.isnan(), filled.index_select(1, columns), one_hot)]
    if gaps := [position[name] for name in encoding.gap_names]:
        blocks.append(X.index_select(1, torch.tensor(gaps)).isnan().double())
    for name, cycle in encoding.cycles:
        # As tensors, since the exporter would round plain numbers to 32 bits.
        turns = filled[:, position[name], None] / X.new_tensor([CYCLE_DAYS[cycle]])
        angle, million = (turns - turns.floor()) * X.new_tensor([2 * math.pi]), X.new_tensor([1e6])
        # ONNX Runtime 1.24 to 1.28 has a float64 Sin, but no float64 Cos.
        cosine = (angle + X.new_tensor([math.pi / 2])).sin()
        blocks += [(wave * million).round() / million for wave in (angle.sin(), cosine)]
    return torch.cat(blocks, 1)


def _codes(encoding: Encoding, name: str) -> list[float]:
    """For each feature that an input becomes. NaN stands for the input itself."""
    return list(encoding.categories[name].values()) if name in encoding.categories else [math.nan]


class _Ensemble(torch.nn.Module):
    def __init__(self, model: SavedModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, X: Tensor) -> Tensor:
        rows, parts = features(self.model.encoding, X)[None], []
        for pack, share in zip(self.model.packs, self.model.shares, strict=True):
            scores = logits(pack.architecture, pack.weights, pack.bins, pack.scaler(rows), pack.bank, Backend())
            parts.append(share * scores.softmax(-1).mean(0))
        return torch.stack(parts).sum(0)


def traced(model: SavedModel) -> onnx.ModelProto:
    """From (rows, inputs) in float64 to (rows, labels) in fp32."""
    example = torch.zeros(7, len(model.encoding.input_names), dtype=torch.float64)
    with _quietly():
        program = torch.onnx.export(
            _Ensemble(model).eval(),
            (example,),
            dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
            opset_version=OPSET,
            custom_translation_table={torch.ops.aten.copysign.Tensor: _copysign},
            # A runtime does the same as it loads the file, in far less time.
            optimize=False,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph:
        # Stack traces, with the paths of the user's files in them.
        node.metadata_props.clear()
        # onnxruntime would warn of each that it cannot fold it.
        if node.op_type == "CastLike" and (like := node.inputs[1]) is not None and like.dtype is not None:
            node.op_type, node.attributes["to"] = "Cast", ir.AttrInt64("to", like.dtype)
            node.resize_inputs(1)
    return program.model_proto


def _copysign(size: Any, sign: Any) -> Any:
    """The exporter lacks it. This one gives 0 where `sign` is 0, as `compress` does anyway."""
    return opset20.Mul(opset20.Abs(size), opset20.Sign(sign))


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter warns of its own deprecations, and of libraries that we do not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)

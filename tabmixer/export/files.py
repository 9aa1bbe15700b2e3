"""What an ONNX file can hold, and which files an export may replace."""

from contextlib import suppress
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from tabmixer.errors import InputError

MOST_BYTES = 2_000_000_000
"""Protobuf's limit of 2 GiB, less room for the nodes."""
_FIRST_BYTE = b"\x08"
"""The tag of a model's first field."""


def require_fit(size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"the model takes {size / 1e9:.2f} GB, and an ONNX file holds {MOST_BYTES / 1e9:g} GB at most. "
            "Train one with less depth or width."
        )


def require_replaceable(path: Path) -> None:
    if path.exists() and path.stat().st_size and not _is_onnx(path):
        raise InputError(
            f"{path} is not an ONNX model, and would be overwritten. Move it away, or name another with -o."
        )


def _is_onnx(path: Path) -> bool:
    with path.open("rb") as file, suppress(DecodeError):
        if file.read(1) == _FIRST_BYTE and path.stat().st_size < 2**31:
            return bool(onnx.load_model_from_string(_FIRST_BYTE + file.read()).graph.output)
    return False

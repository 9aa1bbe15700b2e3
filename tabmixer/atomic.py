"""Replacing a file so that a crash or a full disk leaves the old one whole, and only if it is ours to replace."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from tabmixer.errors import InputError

_SIGNATURE_BYTES = 2**16


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` once it is safely on disk."""
    draft = path.with_name(f".{path.name}.{token_hex(4)}.draft")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        with suppress(OSError):
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        # A failed write names no file, and the temporary file's name means nothing to the user.
        if error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content)


def remove_drafts(folder: Path, names: str) -> None:
    """Those that a killed command left of the files that match `names`, with SQLite's files beside them."""
    for path in folder.glob(".*.draft*"):
        if re.fullmatch(rf"\.({names})\.[0-9a-f]{{8}}\.draft(-journal|-wal|-shm)?", path.name):
            path.unlink()


def require_ours(path: Path, signature: bytes) -> None:
    """Refuses a file that does not have the pattern `signature` near its start, as those do that we write there."""
    if path.exists() and path.stat().st_size:
        with path.open("rb") as file:
            if not re.search(signature, file.read(_SIGNATURE_BYTES)):
                raise InputError(
                    f"{path} is damaged or was not written by tabmixer, and would be overwritten. "
                    "Move it away, or choose another folder."
                )

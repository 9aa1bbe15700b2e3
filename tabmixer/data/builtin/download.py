"""Finding or fetching a built-in set's file, and proving that it is the right one.

Pooch and its like check a hash of the file itself, but the sources give only git's id or the unzipped content's hash.
"""

import os
import zlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from platformdirs import user_cache_path

from tabmixer.atomic import write_atomically
from tabmixer.data.builtin.catalog import Source
from tabmixer.errors import InputError

_TIMEOUT_SECONDS = 30
_MOST_BYTES = 200 * 2**20


def fetch(source: Source) -> Path:
    folder = Path(os.environ.get("TABMIXER_DATA") or user_cache_path("tabmixer")).expanduser().absolute()
    path = folder / source.filename
    if path.exists():
        if not _is_genuine(source, path.read_bytes()):
            raise InputError(
                f"{path} does not have the checksum of {source.url}. Remove it to download that file, "
                "or, if it is a data set of your own, pass its path to --data."
            )
        return path
    by_hand = f"Download it yourself and save it as {path}, or set TABMIXER_DATA to the folder that holds it."
    try:
        with urlopen(source.url, timeout=_TIMEOUT_SECONDS) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, HTTPException) as error:
        raise InputError(f"could not download {source.url} ({error}). {by_hand}") from None
    if not _is_genuine(source, content):
        raise InputError(f"what arrived from {source.url} has the wrong checksum and was not kept. {by_hand}")
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    return path


def _is_genuine(source: Source, content: bytes) -> bool:
    try:
        return source.digest(content) == source.checksum
    except (OSError, EOFError, zlib.error):
        return False

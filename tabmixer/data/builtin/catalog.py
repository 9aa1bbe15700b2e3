"""The built-in data sets: their names, pinned addresses and checksums."""

import gzip
import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tabmixer.errors import InputError, suggest


@dataclass(frozen=True)
class Source:
    url: str
    checksum: str
    digest: Callable[[bytes], str]

    @property
    def filename(self) -> str:
        return self.url.rpartition("/")[2]


def git_blob_id(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def unzipped_md5(content: bytes) -> str:
    """Mirrors compress the same bytes in different ways."""
    return hashlib.md5(gzip.decompress(content), usedforsecurity=False).hexdigest()


_PYLDL = "https://raw.githubusercontent.com/SpriteMisaka/PyLDL/082937638e075b35d349a2e69e36219d52512dc8/datasets"
_BLOB_IDS = {
    "Human_Gene": "6b280e60ec8c4a18e52f62064daa43ddb65d06ae",
    "Yeast_alpha": "f82bd510f040d69dd2e4b0870dd2c2f8332e3fce",
    "Yeast_cdc": "10bca9d943d3d23c7b7f39ae4a6594ca5f8ee3c0",
    "Yeast_cold": "c850ffd6af11207604654ac7327c8a8421c83942",
    "Yeast_diau": "c9ee773e9f61ac19a157a792664096384305f3cc",
    "Yeast_dtt": "cb768143850e69b42f3f37c28f098944b803ac72",
    "Yeast_elu": "1639ce7aa3d770cc8ded04727c8f709f85fe42d2",
    "Yeast_heat": "bbe4b108c8f70de3f7630da777f145d187cddf07",
    "Yeast_spo": "4c9372f61922cfa5204d264ee29485bf5451354f",
    "Yeast_spo5": "4342a7b67ed494339553e1612f1840f365969ae1",
    "Yeast_spoem": "0c1469aa093558fdbb736fb6c7ef5664d8bb3981",
}
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist"

SOURCES: dict[str, tuple[Source, ...]] = {
    **{stem.lower(): (Source(f"{_PYLDL}/{stem}.mat", blob, git_blob_id),) for stem, blob in _BLOB_IDS.items()},
    "mnist": (
        Source(f"{_MNIST}/train-images-idx3-ubyte.gz", "6bbc9ace898e44ae57da46a324031adb", unzipped_md5),
        Source(f"{_MNIST}/train-labels-idx1-ubyte.gz", "a25bea736e30d166cdddb491f175f624", unzipped_md5),
    ),
    "digits": (),
}


def locate(name_or_path: str, folder: Path) -> str | Path:
    """A built-in set's name in its usual spelling, or else the path of a file, relative to `folder`."""
    name = name_or_path.strip().lower().replace("-", "_").replace(" ", "_")
    if name in SOURCES:
        return name
    path = folder / os.path.expanduser(name_or_path)  # noqa: PTH111 (Path.expanduser raises on a name like ~old.csv)
    if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        return path
    if path.suffix or "/" in name_or_path:
        raise InputError(f"there is no data file {path}")
    raise InputError(f"'{name_or_path}' is neither a file nor a built-in data set. {suggest(name, SOURCES)}")


def locate_file(name: str, folder: Path) -> Path:
    if isinstance(location := locate(name, folder), str):
        raise InputError(f"{location} is a built-in set, but test rows must be a file")
    return location

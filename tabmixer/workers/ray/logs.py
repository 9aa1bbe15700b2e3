"""Keeping Ray's output off the console."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def redirect_output(path: Path) -> Iterator[None]:
    """Redirects the descriptors themselves, because much of Ray writes from C++ and from child processes."""
    with path.open("ab") as log:
        originals = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            _duplicate_descriptors(dict.fromkeys(originals, log.fileno()))
            yield
        finally:
            _duplicate_descriptors(originals)
            for original in originals.values():
                os.close(original)


def _duplicate_descriptors(targets: dict[int, int]) -> None:
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        for descriptor, target in targets.items():
            os.dup2(target, descriptor)

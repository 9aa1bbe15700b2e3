"""Keeping the modules in a user's working folder, such as a random.py, out of our processes."""

import os
import sys

# Not pathlib, which a module in that folder could stand in for while this one is loaded.
_HOME = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))
"""The folder that holds this package."""


def leave_working_folder() -> None:
    """For `python -m`, which puts that folder first on the path."""
    sys.path[:] = filter(_is_safe, sys.path)


def python_command(module: str) -> list[str]:
    return [sys.executable, "-P", "-m", module]


def child_path() -> dict[str, str]:
    """The PYTHONPATH with which a child finds this copy of the package, even if it is not installed."""
    given = filter(_is_safe, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    home = [] if os.path.basename(_HOME) in ("site-packages", "dist-packages") else [_HOME]
    return {"PYTHONPATH": os.pathsep.join(dict.fromkeys([*home, *filter(None, given)]))}


def _is_safe(folder: str) -> bool:
    return os.path.realpath(folder) == _HOME or os.path.realpath(folder) != os.path.realpath("")

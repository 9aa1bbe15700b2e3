"""A search on arrays, from a notebook or a script.

It runs in a process of its own, because a search takes over signals, standard output and Ray's environment.
"""

import json
import os
import pickle
import signal
import subprocess
import sys
from argparse import ArgumentTypeError
from collections.abc import Mapping
from contextlib import suppress
from hashlib import sha256
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Annotated, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field

from tabmixer.children import child_path, python_command
from tabmixer.cli.arguments import duration
from tabmixer.cli.output import BAD_INPUT
from tabmixer.config import Seed, checked
from tabmixer.data.builtin.catalog import locate_file
from tabmixer.data.in_memory import checked_dataset
from tabmixer.data.source import ARRAYS, DataSource
from tabmixer.errors import InputError, RunError
from tabmixer.estimator import TabMixerRegressor, load
from tabmixer.machine import require_posix
from tabmixer.model.backend_choice import BackendName
from tabmixer.runs.folder import RunFolder
from tabmixer.spec.settings import Device, Options, Settings, Trials
from tabmixer.spec.space_file import read_settings

_Slots = Annotated[int, Field(ge=1, le=100_000)]
_Seconds = Annotated[float, Field(gt=0)]


def tune(
    X: ArrayLike,
    D: ArrayLike,
    space: Mapping[str, Any] | str | PathLike[str] | None = None,
    *,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    times: ArrayLike | None = None,
    test: tuple[ArrayLike | None, ...] | str | PathLike[str] | None = None,
    trials: int | None = None,
    time_budget: float | str | None = None,
    seed: int | None = None,
    out: str | PathLike[str] | None = None,
    address: str | None = None,
    device: Device = "auto",
    slots: int | None = None,
    backend: BackendName | None = None,
) -> tuple[TabMixerRegressor, pd.DataFrame]:
    """Runs, resumes or extends a search, and returns its model and a row per trial.

    `space` is a space file, or its contents as a dictionary. `test` is a file of test rows, or their
    (X, D, groups, sample_weight, times), of which the last three are optional and have an entry for each row.
    The rest are the options of `tabmixer search`.
    """
    require_posix("tune")
    settings = _settings(space, trials=_optional("trials", trials, Trials), seed=_optional("seed", seed, Seed))
    dataset = checked_dataset(ARRAYS, X, D, groups, sample_weight, times)
    given = _given_test(test)
    identity = sha256(json.dumps([dataset.fingerprint, settings.definition(), given is None]).encode()).hexdigest()[:8]
    options = Options(
        Path(out or f"results/tune-{identity}").expanduser(),
        _seconds(time_budget),
        address,
        checked("device", device, Device),
        _optional("slots", slots, _Slots),
        backend=_optional("backend", backend, BackendName) or settings.backend,
    )
    _run_in_a_process(pickle.dumps((dataset, settings, options, given)))
    return load(options.out).set_params(backend=options.backend), pd.read_csv(RunFolder(options.out).trials)


def _given_test(test: Any) -> Any:
    if isinstance(test, str | PathLike):
        return DataSource(locate_file(str(test), Path()))
    if test is not None and not (isinstance(test, tuple | list) and 2 <= len(test) <= 5):
        raise InputError(
            "test must be a file, or a tuple: (X, D), followed if need be by groups, sample_weight and times"
        )
    return test and tuple(test)


def _optional(name: str, value: Any, kind: Any) -> Any:
    return None if value is None else checked(name, value, kind)


def _seconds(time_budget: float | str | None) -> float | None:
    try:
        return (
            duration(time_budget) if isinstance(time_budget, str) else _optional("time_budget", time_budget, _Seconds)
        )
    except ArgumentTypeError as error:
        raise InputError(f"time_budget {error}") from None


def _settings(space: Mapping[str, Any] | str | PathLike[str] | None, **overrides: Any) -> Settings:
    if not isinstance(space, Mapping):
        return read_settings(None if space is None else Path(space).expanduser(), data=DataSource(ARRAYS), **overrides)
    with TemporaryDirectory() as folder:
        path = Path(folder, "space")
        # JSON is YAML.
        path.write_text(json.dumps(dict(space), indent=1, default=lambda value: np.asarray(value).tolist()))
        try:
            return _settings(path, **overrides)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "space")) from None


def _run_in_a_process(request: bytes) -> None:
    command, environment = python_command("tabmixer.cli.searching"), os.environ | child_path()
    environment["PYTHONIOENCODING"] = "utf-8"
    with TemporaryFile() as given, TemporaryFile("w+", encoding="utf-8") as errors:
        given.write(request)
        given.seek(0)
        with subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=errors, env=environment) as process:
            try:
                for line in process.stdout or ():
                    _show(line.decode(errors="replace"))
            except BaseException:
                process.send_signal(signal.SIGINT)
                process.communicate()
                raise
        if process.returncode:
            errors.seek(0)
            message = errors.read().strip().removeprefix("error: ") or f"the search ended with {process.returncode}"
            raise (InputError if process.returncode == BAD_INPUT else RunError)(message)


def _show(line: str) -> None:
    """On the caller's standard output, as far as that can take it."""
    with suppress(OSError, ValueError):
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        print(line.encode(encoding, "replace").decode(encoding), end="", flush=True)

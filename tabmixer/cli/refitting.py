"""From a finished run and a file of rows to a new model, with the columns in the roles that the run gave them."""

import os
import shlex
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from tabmixer.atomic import require_ours
from tabmixer.data.columns import matched
from tabmixer.data.dataset import Dataset
from tabmixer.data.loading import load_dataset
from tabmixer.data.source import FLAG_OPTIONS, LIST_OPTIONS, SINGLE_OPTIONS, VECTOR_OPTIONS, DataSource, flag
from tabmixer.data.tables.encoding import Encoding
from tabmixer.errors import InputError, counted
from tabmixer.model.backend import CPU, fastest_backend, training_device
from tabmixer.model.directory import DESCRIPTION, check_model_destination
from tabmixer.model.saving import SIGNATURE, load_model, save_model
from tabmixer.runs.chosen import refit_of
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.study_file import StudyFile
from tabmixer.runs.summary import Summary
from tabmixer.training.refit import Part

_FILE_FORMAT_OPTIONS = ("separator", "encoding", "decimal", "sheet")


def refit(run_dir: Path, source: DataSource, out: Path, device: str) -> None:
    study = StudyFile(run := RunFolder(run_dir))
    summary, old = Summary.load(run), load_model(run.model)
    check_model_destination(out)
    require_ours(out / DESCRIPTION, SIGNATURE)
    _require_writable(out)
    if device == "gpu" and training_device("auto") == CPU:
        raise InputError("--device gpu needs a GPU, and PyTorch finds none on this machine")
    backend = fastest_backend(CPU if device == "cpu" else training_device("auto"))
    data = _load_with_run_options(source, summary, old.encoding).with_rules(old.encoding.rules)
    data = _in_the_runs_order(data, old.encoding)
    _require_the_runs_roles(data, summary)
    encoding = Encoding.fit(data, np.arange(len(data.X)))
    carried = (name for name in old.encoding.carried_names + encoding.carried_names if name not in encoding.input_names)
    encoding = replace(encoding, carried_names=tuple(dict.fromkeys(carried)))
    print(" | ".join([str(data), *_roles(data)]), *data.notes, sep="\n")
    plan = refit_of(study, old)

    def announce(part: Part, epochs: float) -> None:
        place = f"{plan.parts.index(part) + 1} of {len(plan.parts)}"
        print(f"Training trial {part.trial} ({place}): {part.members} members for {epochs:.4g} epochs.")

    result = plan.fit(data, encoding, backend, announce)
    save_model(result.model, out)
    print(
        f"The held-out KL is {result.held_out_kl:.5g}, against {result.mean_predictor_kl:.5g} for the mean predictor. "
        "It is optimistic, because those rows chose the number of epochs."
    )
    print(f"Saved the model in {out}. It has trained on every row, so it has no test score.")


def _require_writable(out: Path) -> None:
    """Before the wait, not after it."""
    try:
        TemporaryFile(dir=next(filter(os.path.lexists, (out, *out.absolute().parents)))).close()
    except OSError as error:
        raise InputError(f"{out} cannot be used as a model's folder: {error.strerror}") from None


def _load_with_run_options(source: DataSource, summary: Summary, encoding: Encoding) -> Dataset:
    """The run's `_FILE_FORMAT_OPTIONS` describe its own file, so they apply only if they give the run's data."""
    if source.kind == "built-in set":
        return load_dataset(source)
    location, options = _recorded_options(summary.command)
    as_in_run = _apply_run_options(source, location, options, encoding)
    own_format = {key: getattr(source, key) for key in _FILE_FORMAT_OPTIONS}
    if Path(location).resolve() == Path(source.location).resolve():
        # The run's workbook may have gained rows. Its largest sheet is still not the one to read.
        del own_format["sheet"]
    as_new_file = replace(as_in_run, **own_format)
    if as_new_file != as_in_run:
        with suppress(InputError):
            if (data := load_dataset(as_in_run)).fingerprint == summary.data["fingerprint"]:
                return data
    return load_dataset(as_new_file)


def _apply_run_options(source: DataSource, location: str, options: dict[str, Any], encoding: Encoding) -> DataSource:
    """What `source` leaves open is taken from the `options` with which the run read `location`."""
    if Path(location).suffix.lower() != Path(source.location).suffix.lower():
        both_are_tables = source.kind == DataSource(Path(location)).kind == "table"
        kept = (*VECTOR_OPTIONS, *((*LIST_OPTIONS, "date_order") if both_are_tables else ()))
        options = {key: value for key, value in options.items() if key in kept}
    if source.kind == "table":
        # By name, since a pattern could match columns that have been added since.
        if encoding.own_label_names:
            options["labels"] = encoding.label_names
        if encoding.named and not source.features:
            options |= {"features": encoding.input_names, "text": tuple(encoding.categories), "ignore": ()}
    options |= source.options()
    return replace(source, **options, known_notation=encoding.notation)


def _recorded_options(arguments: str) -> tuple[str, dict[str, Any]]:
    """The reverse of `DataSource.as_arguments`."""
    keys = {flag(key): key for key in ("data", "test", *LIST_OPTIONS, *SINGLE_OPTIONS, *FLAG_OPTIONS)}
    found: dict[str, list[str]] = {}
    words: list[str] = []
    for word in shlex.split(arguments):
        if word in keys:
            words = found[keys.pop(word)] = []
        else:
            words.append(word)
    found.pop("test", None)
    location = found.pop("data")[0]
    return location, {
        key: tuple(own) if key in LIST_OPTIONS else key in FLAG_OPTIONS or own[0] for key, own in found.items()
    }


def _in_the_runs_order(data: Dataset, encoding: Encoding) -> Dataset:
    """So that programs which give the features by position can use the new model as they used the old one."""
    names, labels = data.columns.features, data.columns.labels
    for noun, now, then in ("feature", names, encoding.input_names), ("label", labels, encoding.label_names):
        if len(now) != len(then):
            raise InputError(
                f"{data.name} has {counted(len(now), noun)}, but the run had {len(then)}. "
                "Say which is which with --features, --labels or --ignore, or search on this data."
            )
    if len(own := matched(encoding.input_names, names)) < len(names):
        return data
    order = [names.index(name) for name in own.values()]
    X = np.ascontiguousarray(data.X[:, order])
    return replace(data, X=X, columns=replace(data.columns, features=tuple(own.values())))


def _require_the_runs_roles(data: Dataset, summary: Summary) -> None:
    """`tune` takes them as arrays, so its runs know no column for them."""
    roles = {
        "group": ("groups", summary.invocation.has_groups, data.groups),
        "weight": ("weights", summary.weighted_by, data.weights),
        "time_column": ("times", summary.ordered_by, data.times),
    }
    for option, (noun, had, has) in roles.items():
        if had and has is None:
            raise InputError(f"the run's rows had {noun}. Name the column that holds them with {flag(option)}.")


def _roles(data: Dataset) -> list[str]:
    columns = data.columns
    roles = {"grouped by": columns.group, "weighted by": columns.weight, "in the order of": columns.time}
    return [f"{role} {name!r}" for role, name in roles.items() if name]

"""Starting a run in its folder, or checking that the one already there is the same search."""

import os
import shlex
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tabmixer.data.dataset import Dataset
from tabmixer.data.rules import Rules
from tabmixer.data.splits import Indices, Keys, Split, most_folds, row_keys, split_around, split_rows
from tabmixer.errors import InputError, counted
from tabmixer.runs.arrays import load_arrays, save_arrays
from tabmixer.runs.attributes import current_attributes
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.migration import migrate
from tabmixer.runs.study_file import StudyFile
from tabmixer.search.inheritance import find_seen_rows, get_best_configurations, get_label_keys
from tabmixer.search.rows import SplitData
from tabmixer.search.study import create_study, open_study
from tabmixer.spec.general import Defaults
from tabmixer.spec.settings import Settings
from tabmixer.workers.interrupts import defer_interrupts

if TYPE_CHECKING:
    from tabmixer.data.given_test import Given

_NEW_READING = "if neither the file nor an option has changed, tabmixer now reads it differently (see 'tabmixer data')"


def prepare_run(
    folder: RunFolder, dataset: Dataset, settings: Settings, start_from: Path | None, test: "Given | Indices | None"
) -> tuple[Settings, SplitData]:
    """The settings come back with all that their file left to the defaults filled in."""
    test_rows, given = (test, None) if isinstance(test, np.ndarray) else (None, test)
    if given is not None:
        settings = replace(settings, validation=replace(settings.validation, test_fraction=0.0))
    if folder.study.exists():
        about = current_attributes(recorded := StudyFile(folder).attributes)
        settings = Defaults.from_json(about["defaults"]).completing(settings)
        _require_same_search(folder, about, dataset, settings)
        folder.require_own_results()
        data = SplitData.of(dataset.with_rules(Rules.from_json(about["rules"])), _saved_split(folder), given)
        if recorded != about:
            with open_study(folder.study, settings.asha) as study, defer_interrupts():
                migrate(folder, recorded, study.set_attribute)
        return settings, data
    folder.require_no_results()
    inherited, inherited_rows, seen = [], np.empty(0, np.intp), None
    if start_from:
        inherited = get_best_configurations(_open_earlier_run(earlier := RunFolder(start_from)))
        inherited_rows = np.flatnonzero(find_seen_rows(earlier_split := _saved_split(earlier), dataset))
        seen = np.union1d(earlier_split.seen, row_keys(dataset.comparable_rows()[inherited_rows]))
    split = _split(dataset, settings, seen, test_rows)
    split = replace(split, inherited_rows=inherited_rows, label_keys=get_label_keys(dataset))
    # A command that was killed just before it wrote its study has left this very split.
    if os.path.lexists(folder.split) and not _is_saved(split, folder):
        raise folder.in_the_way(folder.split)
    data, defaults = SplitData.of(dataset, split, given), Defaults.current(len(split.search_rows))
    settings = defaults.completing(settings)
    save_arrays(folder.split, vars(split))
    attributes = {
        # The dashboard shows five at a time, in this order.
        "verdict": "The search has not finished.",
        "data": _about(dataset),
        "winner": {},
        "test_kl": {},
        "settings": settings.definition(),
        "defaults": asdict(defaults),
        "rules": asdict(dataset.columns.rules),
        "starting_points": [*inherited, vars(settings.space.base)],
    }
    create_study(folder.study, attributes)
    return settings, data


def _split(dataset: Dataset, settings: Settings, seen: Keys | None, test_rows: Indices | None) -> Split:
    X, groups, seed, validation = dataset.comparable_rows(), dataset.groups, settings.seed, settings.validation
    if test_rows is not None:
        return split_around(X, test_rows, validation.folds, seed, groups, dataset.times)
    try:
        return split_rows(X, validation.folds, validation.test_fraction, seed, seen, groups, dataset.times)
    except InputError as error:
        with suppress(InputError):
            folds = most_folds(X, validation.folds, validation.test_fraction, seed, groups, dataset.times)
            if folds < validation.folds:
                error = InputError(
                    f"{error}. With 'validation: {{folds: {folds}}}' in a --space file, it can be split."
                )
        raise error from None


def _saved_split(folder: RunFolder) -> Split:
    return load_arrays(folder.split, "Restore it from a copy, or begin a new search with another --out.", Split)


def _is_saved(split: Split, folder: RunFolder) -> bool:
    with suppress(InputError):
        return all(map(np.array_equal, vars(split).values(), vars(_saved_split(folder)).values()))
    return False


def _about(dataset: Dataset) -> dict[str, Any]:
    (rows, features), labels = dataset.X.shape, dataset.D.shape[1]
    return {
        "name": dataset.name,
        "rows": rows,
        "features": features,
        "labels": labels,
        "fingerprint": dataset.fingerprint,
    }


def _require_same_search(folder: RunFolder, about: dict[str, Any], dataset: Dataset, settings: Settings) -> None:
    data, before = about["data"], about["settings"]
    changes = [
        f"{key} was {before.get(key)} and is now {now}"
        for key, now in settings.definition().items()
        if before.get(key) != now
    ]
    if (before["validation.test_fraction"] == 0) != (settings.validation.test_fraction == 0):
        changes.append("--test counts as a test_fraction of 0")
    if data["fingerprint"] != dataset.fingerprint:
        then, now = f"{data['name']} ({data['rows']} rows)", f"{dataset.name} ({len(dataset.X)} rows)"
        changes.insert(0, f"data was {then} and is now {now}, with other values, groups, weights or times")
        if data["rows"] == len(dataset.X):
            then, now = counted(data["features"], "feature"), dataset.X.shape[1]
            changes.insert(1, f"it had {then} and now has {now}; {_NEW_READING}")
    if changes:
        raise InputError(
            "\n  ".join(
                [f"{folder.path} holds a different search, whose scores cannot be mixed with this one's:", *changes]
            )
            + "\nUndo the change to resume it, or start a new run from its best configurations with"
            + f"\n  --out NEW_FOLDER --start-from {shlex.quote(str(folder.path))}"
        )


def _open_earlier_run(earlier: RunFolder) -> StudyFile:
    if not earlier.study.is_file():
        raise InputError(f"--start-from needs a run folder, but there is no {earlier.study}")
    return StudyFile(earlier)

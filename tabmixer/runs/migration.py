"""Bringing a run folder of format 2 up to date, before a search goes on in it."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from tabmixer.errors import InputError
from tabmixer.model.pack import Pack
from tabmixer.model.saving import load_model
from tabmixer.runs.arrays import load_arrays
from tabmixer.runs.attributes import Attributes, current_attributes
from tabmixer.runs.candidates import Candidate, Candidates
from tabmixer.runs.folder import RunFolder


def migrate(folder: RunFolder, about: Attributes, set_attribute: Callable[[str, Any], None]) -> None:
    """Each change can be repeated, and the version changes last, so an interrupted migration is simply run again."""
    changes = current_attributes(about)
    try:
        model = load_model(folder.model)
        arrays = load_arrays(folder.held_out, "")
        runs, predictions = arrays["runs"].tolist(), torch.tensor(arrays["predictions"])
    except (InputError, KeyError):
        # As in format 2, what cannot be read is trained again.
        runs = []
    if runs and [trial for trial, _ in runs] == list(model.trials):
        # The saved runs of one trial become one candidate, with a vote for each.
        votes, candidates = Counter(model.trials), Candidates(folder.candidates)
        for trial in votes:
            own = [number for number, other in enumerate(model.trials) if other == trial]
            pack = Pack.joined([model.packs[number] for number in own])
            candidates.put(trial, Candidate(pack, predictions[own].mean(0, keepdim=True), runs[own[0]][1], True))
        changes["ensemble"] = {"votes": list(votes.items()), "among": sorted(votes)}
        saved = ["", sorted([trial, count / len(runs), True] for trial, count in votes.items())]
        changes["tested_models"] = [saved if one == sorted(runs) else one for one in about.get("tested_models", [])]
    for name in sorted(changes, key=lambda name: name == "format_version"):
        if changes[name] != about.get(name):
            set_attribute(name, changes[name])
    if runs:
        folder.held_out.unlink()

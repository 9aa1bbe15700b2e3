"""evaluation.json: every score so far, so that running the command again resumes."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tabmixer.atomic import write_atomically
from tabmixer.config import WITHOUT_STEM
from tabmixer.data.rules import FORMAT_2_RULES, Rules
from tabmixer.errors import InputError, reading, require_format
from tabmixer.evaluation.methods import MEAN
from tabmixer.evaluation.protocol import Cell, Protocol, Score

FORMAT_VERSION = 2
NAME = "evaluation.json"


class Record:
    """Scores are filed under what a method does, so a method that has changed is simply run afresh."""

    def __init__(self, folder: Path, protocol: Protocol) -> None:
        self._path = folder / NAME
        self._about = {"data": protocol.dataset.fingerprint, "--folds": protocol.folds, "--seed": protocol.seed}
        self._scores: dict[str, dict[str, Score]] = {}
        self._dataset = protocol.dataset
        if self._path.exists():
            self._read()
        elif others := [path.name for path in folder.iterdir() if path.suffix in (".csv", ".md", ".tex", ".db")]:
            raise InputError(f"{folder} holds {others[0]} but no evaluation. Choose another --out.")
        else:
            self._write()

    def get(self, cell: Cell) -> Score | None:
        return self._scores.get(self._key(cell), {}).get(_place(cell))

    def add(self, cell: Cell, score: Score) -> None:
        self._scores.setdefault(self._key(cell), {})[_place(cell)] = score
        self._write()

    def _key(self, cell: Cell) -> str:
        """Format 1 has scores of baselines that chose their settings without the groups. They are kept, but unused."""
        chooses = isinstance(cell.method.how, str) and cell.method != MEAN
        return cell.method.key + " by groups" * (chooses and self._dataset.groups is not None)

    def _write(self) -> None:
        content = {
            "format_version": FORMAT_VERSION,
            "about": self._about,
            "rules": self._dataset.columns.rules,
            "scores": self._scores,
        }
        write_atomically(self._path, json.dumps(content, default=asdict).encode())

    def _read(self) -> None:
        with reading(f"cannot read {self._path}"):
            content = _content(self._path)
            changed = [name for name, value in self._about.items() if content["about"][name] != value]
            for key, scores in content["scores"].items():
                self._scores[key] = {place: Score(**score) for place, score in scores.items()}
        if changed:
            raise InputError(
                f"{self._path.parent} holds an evaluation with other {' and '.join(changed)}. "
                "Undo the change to resume it, or choose another --out. If nothing has changed, tabmixer now reads "
                "the file differently (see 'tabmixer data')."
            )


def rules_of_evaluation(folder: Path) -> Rules:
    """Those by which an evaluation in this folder encodes its data."""
    with reading(f"cannot read {folder / NAME}"):
        return Rules.from_json(_content(folder / NAME)["rules"]) if (folder / NAME).exists() else Rules()


def _content(path: Path) -> dict[str, Any]:
    content = json.loads(path.read_bytes())
    require_format(content["format_version"], 1, FORMAT_VERSION, path)
    return _from_format_1(content) if content["format_version"] == 1 else content


def _from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Its recipes had no stem."""

    def current(key: str) -> str:
        how, noise = json.loads(key)
        return json.dumps([how | WITHOUT_STEM if isinstance(how, dict) else how, noise], sort_keys=True)

    scores = {current(key): by_fold for key, by_fold in content["scores"].items()}
    return content | {"rules": asdict(FORMAT_2_RULES), "scores": scores}


def _place(cell: Cell) -> str:
    return f"repeat {cell.repeat}, fold {cell.fold}"

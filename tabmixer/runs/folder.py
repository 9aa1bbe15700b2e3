"""Where a run keeps what."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tabmixer.atomic import remove_drafts, require_ours
from tabmixer.errors import InputError, require_format
from tabmixer.model.directory import (
    DESCRIPTION,
    RUN_MODEL_DIRECTORY,
    SPLIT_FILE,
    STUDY_FILE,
    SUMMARY_FILE,
    is_run_directory,
)

FORMAT_VERSION = 3
REPORT_SIGNATURE = rb": TabMixer search</title>"
_RUN_NAMES = (
    r"study\.db(-journal|-wal|-shm)?|trials\.csv|best\.yaml|report\.html|summary\.json|search\.log|\.lock|"
    r"(split|baselines|diagnostics|held_out)\.npz|trial-\d+\.safetensors|candidates|model"
)
_MODEL_NAMES = r"model\.json|weights-[0-9a-f]{16}\.safetensors"
_EVALUATION_NAMES = r"evaluation\.json|(comparison|ablations|noise|inference)\.(csv|md|tex)|evaluate\.log|\.lock"


def require_known_format(version: object, path: Path) -> None:
    require_format(version, 2, FORMAT_VERSION, path)


def check_output_path(path: Path) -> None:
    """Refuses a `path` that is, or links to, a file that a run, a model or an evaluation has written or will write."""
    for target in path.parent.resolve() / path.name, path.resolve():
        directory = target.parent.parent if target.parent.name == "candidates" else target.parent
        owners = (
            ("run", is_run_directory(directory), f"{_RUN_NAMES}|{_MODEL_NAMES}"),
            ("model", (directory / DESCRIPTION).exists(), _MODEL_NAMES),
            ("evaluation", (directory / "evaluation.json").exists(), _EVALUATION_NAMES),
        )
        for owner, exists, names in owners:
            # Case-insensitive, as the default file systems of macOS and Windows are.
            if exists and re.fullmatch(names, target.name, re.IGNORECASE):
                raise InputError(f"{target.name} belongs to the {owner} in {directory}. Name another file with -o.")


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.study = path / STUDY_FILE
        self.split = path / SPLIT_FILE
        self.trials = path / "trials.csv"
        self.best = path / "best.yaml"
        self.summary = path / SUMMARY_FILE
        self.model = path / RUN_MODEL_DIRECTORY
        self.candidates = path / "candidates"
        self.baselines = path / "baselines.npz"
        self.diagnostics = path / "diagnostics.npz"
        self.held_out = path / "held_out.npz"
        """Only in format 2."""
        self.report = path / "report.html"
        self.log = path / "search.log"

    def require_no_results(self) -> None:
        """For a new run."""
        if os.path.lexists(self.path / DESCRIPTION):
            raise InputError(f"{self.path} holds a saved model ({DESCRIPTION}). Choose another --out for the search.")
        files = self.best, self.summary, self.trials, self.baselines, self.diagnostics, self.held_out, self.report
        for path in filter(os.path.lexists, (self.model, self.candidates, *files)):
            raise self.in_the_way(path)

    def require_own_results(self) -> None:
        """For a run that goes on, and will write these again."""
        signatures = {
            self.trials: rb"^number,state,value,|\A\n\Z",  # Format 2 has an empty line for no trials.
            self.best: rb"as arguments for TabMixerRegressor",
            self.summary: rb'"format_version"',
            self.model / DESCRIPTION: rb'"weights": ?"weights-',
            self.diagnostics: rb"(rows|truth|feature_names)\.npy",
            self.report: REPORT_SIGNATURE,
        }
        for path, signature in signatures.items():
            require_ours(path, signature)

    def in_the_way(self, path: Path) -> InputError:
        return InputError(f"{path} exists without a study, and would be overwritten. Choose another --out.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other searches. The system releases it however this process ends."""
        # Ours is empty, and taking the lock would empty another.
        require_ours(self.path / ".lock", rb"\A\Z")
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise InputError(f"another command is running in {self.path}. Stop it, or choose another --out.") from None
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise InputError(f"{self.path} cannot be used as a run folder: {error.strerror}") from None
        try:
            for folder in self.path, self.model, self.candidates:
                remove_drafts(folder, f"{_RUN_NAMES}|{_MODEL_NAMES}|{_EVALUATION_NAMES}")
            yield
        finally:
            lock.release()

"""Which model a directory stands for. A run directory stands for its run's model and no other."""

from pathlib import Path

from tabmixer.errors import InputError

DESCRIPTION = "model.json"
RUN_MODEL_DIRECTORY = "model"
STUDY_FILE, SPLIT_FILE, SUMMARY_FILE = "study.db", "split.npz", "summary.json"


def is_run_directory(path: Path) -> bool:
    """Whether a search has started or finished in `path`. A user's own study.db or summary.json does not count."""
    if (path / STUDY_FILE).exists() and (path / SPLIT_FILE).exists():
        return True
    summary = path / SUMMARY_FILE
    return summary.is_file() and all(key in summary.read_bytes() for key in (b'"format_version"', b'"ensemble"'))


def find_model_directory(path: Path) -> Path:
    """The directory with the model.json of `path`, which is a run directory or a model directory."""
    nested_directory = path / RUN_MODEL_DIRECTORY
    if is_run_directory(path) or (nested_directory.is_dir() and not (path / DESCRIPTION).exists()):
        return nested_directory
    return path


def check_model_destination(path: Path) -> None:
    """Refuses to save a model where it would replace a run's model, or be mistaken for it."""
    for directory in path, path.resolve():
        if is_run_directory(directory) or (
            directory.name == RUN_MODEL_DIRECTORY and is_run_directory(directory.parent)
        ):
            raise InputError(f"{path} holds a run or its model. Save this model in another directory.")

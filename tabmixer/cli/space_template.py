"""The commented space file that `tabmixer init` writes."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tabmixer.data.dataset import Dataset
from tabmixer.data.source import DataSource
from tabmixer.data.splits import most_folds
from tabmixer.spec.general import general_asha, general_space
from tabmixer.spec.settings import Settings, ValidationSettings

_COMMENT_COLUMN = 56
_MEANINGS = {
    "labels": "names, or a pattern with *",
    "features": "the only ones used",
    "ignore": "not used, but repeated beside predictions",
    "text": "read as categories",
    "group": "its rows stay on one side of every split",
    "weight": "how much each row counts",
    "time_column": "train on earlier rows, and score on later ones",
    "sheet": "of the workbook",
    "separator": "between the cells",
    "encoding": "of the text",
    "decimal": "the decimal mark",
    "date_order": "of dates such as 03/04/2021",
    "no_header": "the first row is data",
    "min_epochs": "poor trials are first stopped here",
    "max_epochs": "the longest training",
    "patience": "a trial ends after so many epochs without a gain",
    "depth": "LMResidual blocks",
    "width": "hidden units of each MLP",
    "channels": "columns that the stem makes of the features",
    "frequencies": "periodic embeddings of each numeric feature",
    "frequency_scale": "how fine those begin",
    "bins": "piecewise-linear embeddings of each numeric feature",
    "aug_width": "noisy copies of each row",
    "aug_scale": "largest σ of the noise, in scaled feature units",
    "aug_floor": "share of that σ which the Learner cannot remove",
    "swap_rate": "share of a row's values taken from another row",
    "mixup": "largest share of another row blended in",
    "alpha": "weight of the L1 loss",
    "beta": "weight of the KL loss",
    "learning_rate": "of AdamW",
    "weight_decay": "of AdamW",
    "batch_size": "most rows in a batch",
    "pretrain_epochs": "first epochs, without noise",
    "ema_decay": "decay of the weight average that is scored",
    "scaling": "by the data, by median and spread, or all features alike",
}


def space_text(source: DataSource, data: Dataset, folder: Path) -> str:
    """For a file in `folder`."""
    validation = _validation(data)
    rows = len(data.X) - round(validation.test_fraction * len(data.X))
    lines = [
        (f"# A search on {data.size}. Only `data` is required.", ""),
        *_data_lines(source, data, folder),
        (f"trials: {Settings.trials}", "in total, so a larger number extends a search"),
        (f"seed: {Settings.seed}", "for the split, the sampler and training"),
        ("validation:", ""),
        (f"  folds: {validation.folds}", "every trial is scored on each"),
        (f"  test_fraction: {validation.test_fraction}", "rows set aside for the one test score"),
        ("asha:", ""),
        *((f"  {name}: {epochs}", _MEANINGS[name]) for name, epochs in general_asha(rows).items()),
        ("space:", "a range, a list of choices, or a constant"),
        *((f"  {name}: {dimension}", _MEANINGS.get(name, "")) for name, dimension in general_space(rows).items()),
    ]
    return "".join(f"{line:<{_COMMENT_COLUMN}} # {why}\n" if why else f"{line}\n" for line, why in lines)


def _validation(data: Dataset) -> ValidationSettings:
    """The default, with fewer folds if the rows, groups or times are too few for it."""
    default = ValidationSettings()
    folds = most_folds(data.X, default.folds, default.test_fraction, Settings.seed, data.groups, data.times)
    return replace(default, folds=folds)


def _data_lines(source: DataSource, data: Dataset, folder: Path) -> Iterator[tuple[str, str]]:
    if isinstance(source.location, str):
        yield f"data: {source.location}", "a built-in set"
        return
    yield "data:", ""
    path = os.path.relpath(source.location.parent.resolve() / source.location.name, folder.resolve())
    yield f"  path: {_quoted(path)}", "relative to this file"
    options = replace(
        source, ignore=source.ignore + data.columns.ids, group=source.group or data.columns.group
    ).options()
    for key, value in options.items():
        text = (
            "true"
            if value is True
            else _quoted(value)
            if isinstance(value, str)
            else f"[{', '.join(map(_quoted, value))}]"
        )
        yield f"  {key}: {text}", _MEANINGS[key]
    yield "  # test: test.csv", "your own test rows, in place of test_fraction"
    for key, example in {"group": "patient", "weight": "population", "time_column": "date"}.items():
        if key not in options:
            yield f"  # {key}: {example}", _MEANINGS[key]


def _quoted(text: str) -> str:
    """A YAML string that reads back as `text`, whatever is in it."""
    escaped = (f"\\{c}" if c in '"\\' else c if c.isprintable() else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(escaped)}"'

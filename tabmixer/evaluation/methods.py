"""What is evaluated: a baseline or a TabMixer recipe, and its variants for the paper's experiments."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tabmixer.config import PRESETS, TUNED_ON, Hyperparameters
from tabmixer.data.dataset import Dataset
from tabmixer.errors import InputError, suggest
from tabmixer.runs.best_file import read_recipe
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.verdict import METHOD_TITLES
from tabmixer.training.final import Recipe

NOISE_VARIANCES = (0.1, 0.5, 1.0)


@dataclass(frozen=True)
class Search:
    """A search inside each fold's training rows."""

    definition: str
    """All that decides its result."""


@dataclass(frozen=True)
class Method:
    title: str
    how: str | Recipe | Search
    """A string is a baseline's name."""
    optimistic: bool = False
    """Whether it was tuned on this data, test folds included."""
    noise: float = 0.0
    """The variance of the noise added to the features."""
    original: "Method | None" = None
    """The method that an experiment has varied to make this one."""

    @property
    def recipe(self) -> Recipe:
        assert isinstance(self.how, Recipe)
        return self.how

    @property
    def key(self) -> str:
        """Equal for methods that would give equal scores, whatever their titles."""
        how = self.how.arguments() if isinstance(self.how, Recipe) else getattr(self.how, "definition", self.how)
        return json.dumps([how, self.noise], sort_keys=True)


MEAN = Method(METHOD_TITLES["mean"], "mean")


def named_methods(names: Sequence[str], dataset: Dataset) -> list[Method]:
    """Each once, with the mean predictor last."""
    methods = [method for name in names for method in _named(name, dataset) if method != MEAN]
    return list({method.key: method for method in [*methods, MEAN]}.values())


def ablations(method: Method) -> list[Method]:
    """Without feature augmentation, and without pre-training; only those that change anything."""
    hyper = method.recipe.hyper
    variants = {
        "w/o FA": replace(hyper, aug_scale=0.0, swap_rate=0.0, mixup=0.0),
        "w/o PT": replace(hyper, pretrain_epochs=0),
    }
    return [
        replace(method, title=f"{method.title} {name}", how=replace(method.recipe, hyper=variant), original=method)
        for name, variant in variants.items()
        if variant != hyper
    ]


def under_noise(method: Method) -> list[Method]:
    return [replace(method, title=f"{method.title}, noise {v:g}", noise=v, original=method) for v in NOISE_VARIANCES]


def _named(given: str, dataset: Dataset) -> list[Method]:
    name, path = given.strip().lower().replace("-", "_").replace(" ", "_"), Path(given).expanduser()
    if name == "baselines":
        return [Method(title, baseline) for baseline, title in METHOD_TITLES.items()]
    if name in METHOD_TITLES:
        return [Method(METHOD_TITLES[name], name)]
    if name in PRESETS:
        optimistic = name == "default" and dataset.fingerprint[:16] in TUNED_ON
        return [Method(f"TabMixer ({name})", Recipe.checked(vars(Hyperparameters()) | PRESETS[name]), optimistic)]
    if path.suffix or path.is_dir():
        # A run stands for its winner's single network, not for its ensemble, so the title names the file.
        recipe_path = RunFolder(Path(given)).best if path.is_dir() else Path(given)
        recipe, tuned_on = read_recipe(recipe_path.expanduser())
        return [Method(f"TabMixer ({recipe_path})", recipe, tuned_on == dataset.fingerprint)]
    known = [*PRESETS, *METHOD_TITLES, "baselines"]
    raise InputError(f"{given!r} is no preset, baseline, best.yaml or run folder. {suggest(name, known)}")

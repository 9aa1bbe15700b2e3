"""The methods that TabMixer is compared with, as scikit-learn estimators."""

from importlib import import_module
from typing import TYPE_CHECKING

from tabmixer.errors import InputError, suggest

if TYPE_CHECKING:
    from tabmixer.evaluation.baselines.base import Baseline

QUICK = ("bfgs_lld", "knn", "extra_trees")
"""Cheap enough for every search, the quickest first."""

_CLASS_IN_MODULE = {
    "mean": "MeanPredictor",
    "bfgs_lld": "BFGSLLD",
    "ldl_lrr": "LDLLRR",
    "ldlsf": "LDLSF",
    "lalot": "LALOT",
    "ddh_ldl": "DDHLDL",
    "knn": "KNN",
    "extra_trees": "ExtraTrees",
}


def baseline(name: str, seed: int) -> "Baseline":
    """An unfitted estimator."""
    if name not in _CLASS_IN_MODULE:
        raise InputError(f"there is no baseline {name!r}. {suggest(name, _CLASS_IN_MODULE)}")
    # Late: scikit-learn and torch take seconds to import.
    return getattr(import_module(f"{__name__}.{name}"), _CLASS_IN_MODULE[name])(seed=seed)

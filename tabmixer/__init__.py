"""Hyperparameter search for label distribution learning with TabMixer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tabmixer.estimator import TabMixerRegressor, load
    from tabmixer.tuning import tune

__all__ = ["TabMixerRegressor", "load", "tune"]


def __getattr__(name: str) -> Any:
    # Late, so that the command line answers without loading torch.
    if name == "metrics":
        return import_module("tabmixer.metrics")
    if name in __all__:
        return getattr(import_module("tabmixer.tuning" if name == "tune" else "tabmixer.estimator"), name)
    raise AttributeError(f"module 'tabmixer' has no attribute {name!r}")

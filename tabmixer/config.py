"""Each hyperparameter's name, type, bounds, default and help, once."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field, TypeAdapter, ValidationError

from tabmixer.errors import InputError, suggest

Scaling = Literal["auto", "robust", "quantile", "per_feature", "common", "none"]
Init = Literal["mean", "random"]
Epochs = Annotated[int, Field(ge=1, le=100_000)]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1)]


@dataclass(kw_only=True)
class Hyperparameters:
    """All that a search can vary. The estimator, the space file and the study take their names from here."""

    depth: Annotated[int, Field(ge=1, le=256)] = 2
    """Number of LMResidual blocks."""
    width: Annotated[int, Field(ge=1, le=16_384)] = 128
    """Hidden units of each block's MLP and of the Learner."""
    channels: Annotated[int, Field(ge=2, le=4096)] | Literal["features"] = 64
    """Columns of the grid, which the stem makes from the features; `features` leaves the stem out."""
    frequencies: Annotated[int, Field(ge=0, le=256)] = 4
    """Periodic embeddings of each numeric feature, added in the stem."""
    frequency_scale: Annotated[float, Field(gt=0, le=1e3)] = 0.2
    """Standard deviation of their first frequencies, in turns per scaled feature unit."""
    bins: Annotated[int, Field(ge=0, le=256)] = 16
    """Piecewise-linear embeddings of each numeric feature, between its quantiles, added in the stem."""
    aug_width: Annotated[int, Field(ge=1, le=4096)] | Literal["features"] = 1
    """Noisy copies made of each row; `features` makes as many as there are features."""
    aug_scale: Annotated[float, Field(ge=0, le=1e6)] | Literal["auto"] = "auto"
    """Largest standard deviation of the noise, in scaled feature units; 0 turns it off, and `auto` suits the table."""
    aug_floor: Annotated[float, Field(ge=0, le=1)] = 1.0
    """Share of `aug_scale` that the Learner cannot remove; at 1 the noise is constant and needs no Learner."""
    swap_rate: Annotated[float, Field(ge=0, le=1)] = 0.0
    """Share of a training row's feature values that are replaced with another row's."""
    mixup: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """Largest share of another training row, features and labels, that is blended into a row."""
    alpha: Annotated[float, Field(ge=0, le=1e6)] = 0.25
    """Weight of the L1 loss."""
    beta: Annotated[float, Field(ge=0, le=1e6)] = 1.0
    """Weight of the KL loss."""
    learning_rate: Annotated[float, Field(gt=0, le=1e30)] = 6e-3
    """AdamW's step size."""
    weight_decay: Annotated[float, Field(ge=0, le=1e6)] = 0.2
    """AdamW's weight decay."""
    batch_size: Annotated[int, Field(ge=1, le=10_000_000)] = 128
    """Most rows in a batch; an epoch's batches are of even size."""
    pretrain_epochs: Annotated[int, Field(ge=0, le=100_000)] = 0
    """First epochs, which train without noise, swaps or blends."""
    ema_decay: Annotated[float, Field(ge=0, lt=1)] = 0.99
    """Decay per step of the weight average that is validated and saved; 0 keeps the last weights."""
    scaling: Scaling = "auto"
    """How features are scaled. `auto` gives principal components one scale, and anything else `quantile` scaling."""
    init: Init = "mean"
    """Start as the mean predictor with open gates (`mean`), or from PyTorch's usual draw (`random`)."""


KINDS: dict[str, Any] = {field.name: field.type for field in fields(Hyperparameters)}

WITHOUT_STEM: dict[str, Any] = {"channels": "features", "frequencies": 0, "frequency_scale": 0.2, "bins": 0}
"""The blocks work on the features themselves, as in the paper, and in runs and models of format 2."""

PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": {
        "depth": 12,
        "width": 512,
        **WITHOUT_STEM,
        "aug_width": "features",
        "aug_scale": 1.0,
        "aug_floor": 0.0,
        "swap_rate": 0.0,
        "mixup": 0.0,
        "alpha": 1.0,
        "beta": 0.5,
        "learning_rate": 2e-4,
        "weight_decay": 0.01,
        "batch_size": 1000,
        "pretrain_epochs": 50,  # The paper gives no length; this is a tenth of its epochs.
        "ema_decay": 0.0,
        "scaling": "none",
        "init": "random",
        "epochs": 500,
    },
}

TUNED_ON = {
    "digits": "digits",
    "mnist": "mnist",
    "30e0a494aff9c8d1": "Yeast-alpha",
    "fa6569c6989999d5": "Yeast-cdc",
    "4c51ef9f755285d6": "Yeast-diau",
    "7f4ff3d90132e275": "SJAFFE",
    "20b7623bbed6a271": "Painting",
    "d0a87b3764eb0813": "Movie",
    "6b1e7a5db790c7b3": "bike_rider_types",
    "956c70fa968cb116": "european_soil",
    "c3e0aa679f5b742c": "leeds_commute_modes",
    "f258044d52f9a950": "made_up_ages",
    "9337120d43f78c47": "medieval_glass",
    "46baf8c88787aa61": "pollen_climate",
    "384db46801c815a3": "us_causes_of_death",
    "696967c3dcabd650": "us_county_commutes",
    "9dfb2accd4396d70": "us_county_votes",
}
"""The data on which the defaults were chosen, by the start of its fingerprint."""

_PLAIN_RULES = {"int": "a whole number", "float": "a number", "bool": "true or false"}

NO_LOSS = "alpha and beta are both 0, which leaves no loss to train on"


def has_loss(values: Mapping[str, Any]) -> bool:
    return bool(values["alpha"] or values["beta"])


def number_type(kind: Any) -> type | None:
    """int or float where `kind` admits numbers."""
    if kind in (int, float):
        return kind
    return None if get_origin(kind) in (None, Literal) else number_type(get_args(kind)[0])


def checked(name: str, value: Any, kind: Any) -> Any:
    """`value` as the plain Python type that `kind` asks for, or an InputError with the rule it breaks."""
    if isinstance(value, bool) and kind is not bool:
        raise InputError(f"{name} cannot be true or false")
    try:
        return _adapter(kind).validate_python(value)
    except ValidationError as error:
        rules = " or ".join(
            _PLAIN_RULES.get(problem["type"].partition("_")[0], problem["msg"].removeprefix("Input should be "))
            for problem in error.errors()
        )
        hint = f". {suggest(value, get_args(kind))}" if get_origin(kind) is Literal else ""
        raise InputError(f"{name} must be {rules}, not {value!r}{hint}") from None


def checked_hyperparameters(values: Mapping[str, Any]) -> Hyperparameters:
    clean = {name: checked(name, values[name], kind) for name, kind in KINDS.items()}
    if not has_loss(clean):
        raise InputError(NO_LOSS)
    return Hyperparameters(**clean)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)

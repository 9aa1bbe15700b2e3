"""The part of summary.json that says what the model learned."""

from typing import Literal

from pydantic import BaseModel

ProbedRows = Literal["test", "fold", "training"]


class LabelErrors(BaseModel):
    """Each list has an entry for each label."""

    labels: list[str]
    mean_degrees: list[float]
    ours: list[float]
    """The mean absolute error of the label's degree: on the test rows, or without any on the folds' held-out rows."""
    baselines: dict[str, list[float]]


class Importance(BaseModel):
    feature: str
    kl_increase: float
    standard_error: float


class Effect(BaseModel):
    feature: str
    kind: Literal["number", "date", "text"]
    values: list[str] | list[float]
    """A date is in days since 1970."""
    shares: dict[str, list[float]]
    """For the labels that move most, the mean predicted degree at each value."""


class Learned(BaseModel):
    rows: ProbedRows
    row_count: int
    members: int
    kl: float
    """Of those members on those rows, before any feature is shuffled."""
    importances: list[Importance]
    """The largest first."""
    untried_features: int
    effects: list[Effect]

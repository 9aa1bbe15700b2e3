"""summary.json: what a search found. The search writes it, and the report and the command line read it."""

import json
from typing import Any, Literal, Self

from pydantic import BaseModel, ValidationError

from tabmixer.atomic import write_atomically
from tabmixer.errors import InputError, reading
from tabmixer.runs.folder import FORMAT_VERSION, RunFolder, require_known_format
from tabmixer.runs.learned import LabelErrors, Learned

Metrics = dict[str, float]
ConfirmationLimit = Literal["share", "time_budget", "error"]


class Finalist(BaseModel):
    """One of the best trials, and how it did when it was trained again."""

    trial: int
    epochs: int
    search_kl: float
    confirmed_kl: float | None = None
    """The mean over seeds and banks; None if there is a `problem`."""
    seed_spread: float | None = None
    """Standard deviation between seeds; None with only one."""
    bank_spread: float | None = None
    noiseless_kl: float | None = None
    problem: str = ""
    seeds: int = 0
    folds: int = 0
    """That it was trained on again. On fewer than all, its scores are scaled to all by the search's own."""

    @property
    def has_failed(self) -> bool:
        """Through its own fault."""
        return bool(self.seeds and self.problem)


class Winner(Finalist):
    hyperparameters: dict[str, Any]


class Difference(BaseModel):
    """Our test KL less another method's."""

    mean: float
    interval_95: tuple[float, float] | None


class MethodScore(BaseModel):
    test: Metrics
    kl_difference: Difference
    settings: dict[str, Any] | None = None


class EnsembleRun(BaseModel):
    trial: int
    seed: int
    share: float | None = None
    members: int | None = None
    on_all_rows: bool = True


class EnsembleSummary(BaseModel):
    members: int
    held_out_kl: float
    bank_spread: float | None = None
    runs: list[EnsembleRun]


class Stage(BaseModel):
    trials: int
    sampled: int
    pruned: int
    seconds: float
    best_kl: float | None
    ensemble_kl: float | None


class Stages(BaseModel):
    portfolio: Stage
    search: Stage
    retraining_seconds: float


class Intervals(BaseModel):
    """How the saved model's prediction intervals did on the test rows."""

    nominal: float
    coverage: float
    """Averaged over the labels, like the widths."""
    width: float
    constant_width: float
    """Of intervals that are calibrated alike, but are equally wide for every row."""
    by_label: list[float]
    """Each label's coverage."""


class Invocation(BaseModel):
    """What the last command that ran trials was given beside the settings, as far as that can change a result."""

    options: dict[str, int | str] = {}
    """By their names in Python."""
    has_groups: bool = False
    had_time_budget: bool = False


class Summary(BaseModel):
    """docs/runs.md describes the fields. Those with a default are absent without test rows, or from format 2."""

    format_version: int = FORMAT_VERSION
    versions: dict[str, str]
    hardware: list[str] = []
    data: dict[str, Any]
    weighted_by: str | None = None
    ordered_by: str | None = None
    """These two name the column of weights or times, or else the argument of `tune` that held them."""
    command: str
    invocation: Invocation = Invocation()
    confirm: dict[str, Any]
    trials_wanted: int = 0
    trials: dict[str, int]
    winner: Winner
    finalists: list[Finalist]
    confirmation_limit: ConfirmationLimit | None = None
    """Why there were fewer finalists, seeds or folds than the settings ask for."""
    ensemble: EnsembleSummary
    stages: Stages | None = None
    held_out_mean_predictor_kl: float
    test: Metrics | None = None
    mean_predictor: Metrics | None = None
    beats_mean_predictor: bool | None = None
    kl_difference: Difference | None = None
    baselines: dict[str, MethodScore] = {}
    missing_baselines: dict[str, str] = {}
    label_errors: LabelErrors | None = None
    learned: Learned | None = None
    category_counts: dict[str, int] = {}
    """For each text feature, the number of values that the model tells apart."""
    intervals: Intervals | None = None
    test_scorings: int
    test_rows: list[int]
    test_groups: int | None = None
    test_file: dict[str, Any] | None = None

    @property
    def finished_trials(self) -> int:
        return self.trials.get("complete", 0) + self.trials.get("pruned", 0)

    def save(self, folder: RunFolder) -> None:
        write_atomically(folder.summary, json.dumps(self.model_dump(), indent=2, allow_nan=False).encode())

    @classmethod
    def load(cls, folder: RunFolder) -> Self:
        if not folder.summary.exists():
            raise InputError(
                f"there is no {folder.summary}, so the search has not finished. "
                "Let it end or run it again; meanwhile 'tabmixer dashboard' shows its trials."
            )
        with reading(f"{folder.summary} is damaged", "Delete it, and run the search again."):
            content = json.loads(folder.summary.read_bytes())
            require_known_format(content["format_version"], folder.summary)
            try:
                return cls.model_validate(content)
            except ValidationError as error:
                raise ValueError("{loc}: {msg}".format_map(error.errors()[0])) from None

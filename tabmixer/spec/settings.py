"""What a space file says, and what the command line adds."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from tabmixer.config import Epochs
from tabmixer.data.source import DataSource
from tabmixer.model.backend_choice import BackendName
from tabmixer.spec.space import Space

Trials = Annotated[int, Field(ge=1, le=1_000_000)]
Device = Literal["auto", "gpu", "cpu"]


@dataclass(frozen=True)
class ValidationSettings:
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    test_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.2


@dataclass(frozen=True)
class AshaSettings:
    min_epochs: Epochs = 5
    max_epochs: Epochs = 135
    reduction: Annotated[int, Field(ge=2, le=100)] = 3
    patience: Epochs = 20
    """A trial is complete after this many epochs without a better score."""

    def rungs(self) -> list[int]:
        """The epochs at which a trial may be pruned."""
        rungs, epoch = [], self.min_epochs
        while epoch < self.max_epochs:
            rungs.append(epoch)
            epoch *= self.reduction
        return rungs


@dataclass(frozen=True)
class ConfirmSettings:
    finalists: Annotated[int, Field(ge=1, le=100)] = 3
    seeds: Annotated[int, Field(ge=1, le=100)] = 3
    banks: Annotated[int, Field(ge=1, le=100)] = 3
    ensemble: Annotated[int, Field(ge=1, le=100)] = 8
    """Most trials that the saved model averages."""
    share: Annotated[float, Field(gt=0, le=1)] = 0.2
    """Most of a search's time that training again may take. Finalists and seeds that do not fit are left out."""


@dataclass(frozen=True)
class Settings:
    data: DataSource
    space: Space
    validation: ValidationSettings = ValidationSettings()
    asha: AshaSettings = AshaSettings()
    confirm: ConfirmSettings = ConfirmSettings()
    trials: int = 100
    seed: int = 1024
    backend: BackendName = "auto"
    """The default of `Options.backend`."""
    given_asha: frozenset[str] = field(default=frozenset(), compare=False)
    """The keys of `asha` that the file sets. The general space takes the others from the data's size."""

    def definition(self) -> dict[str, Any]:
        """All that must stay the same for a study's scores to be comparable, under the file's own keys."""
        sections = {
            "validation": asdict(self.validation),
            "asha": asdict(self.asha),
            "confirm": {"seeds": self.confirm.seeds, "banks": self.confirm.banks},
            "space": self.space.values({name: str(dimension) for name, dimension in self.space.varied.items()}),
        }
        nested = {f"{section}.{key}": value for section, entries in sections.items() for key, value in entries.items()}
        return {"seed": self.seed, **nested}


@dataclass(frozen=True)
class Options:
    """Where and for how long to run. These may change when a search is resumed."""

    out: Path
    time_budget: float | None = None
    address: str | None = None
    device: Device = "auto"
    slots: int | None = None
    trials_per_gpu: int | None = None
    folds_per_pass: int | None = None
    trial_timeout: float = 600.0
    start_from: Path | None = None
    space: Path | None = None
    """The space file. It is only recorded, for the report's commands."""
    backend: BackendName = "auto"

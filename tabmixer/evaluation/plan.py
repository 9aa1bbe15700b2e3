"""Which tables an evaluation is to make, and so which folds it must score."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

from tabmixer.errors import InputError
from tabmixer.evaluation.formats import Table
from tabmixer.evaluation.methods import MEAN, Method, ablations, under_noise
from tabmixer.evaluation.protocol import Cell, Protocol
from tabmixer.evaluation.record import Record
from tabmixer.evaluation.statistics import corrected_paired_test, forward_paired_test
from tabmixer.evaluation.tables import score_table
from tabmixer.training.final import Recipe

_SUBJECTS = {
    "comparison": "methods compared",
    "ablations": "without feature augmentation (FA) and without pre-training (PT)",
    "noise": "Gaussian noise of the given variance on the features",
}


@dataclass(frozen=True)
class Plan:
    protocol: Protocol
    repeats: int
    methods: Sequence[Method]
    experiments: Sequence[str]
    """They apply to each preset and best.yaml among `methods`."""

    def __post_init__(self) -> None:
        if self.experiments and not self.recipes:
            raise InputError(f"the experiment '{self.experiments[0]}' needs a preset or a best.yaml among --methods")

    @property
    def recipes(self) -> list[Method]:
        return [method for method in self.methods if isinstance(method.how, Recipe)]

    def cells(self) -> list[Cell]:
        """Repeat by repeat, so that an interrupted run has whole repeats to show for a smaller --repeats."""
        methods = {method.key: method for listed in self._methods_by_table().values() for method in listed}
        places = product(range(self.repeats), methods.values(), range(self.protocol.folds))
        return [Cell(method, repeat, fold) for repeat, method, fold in places]

    def tables(self, record: Record) -> dict[str, Table]:
        """By file stem, of the methods that have all their scores."""
        found: dict[str, list[Any]] = {}
        for cell in self.cells():
            found.setdefault(cell.method.key, []).append(record.get(cell))
        scores = {key: scores for key, scores in found.items() if None not in scores}
        data, folds = self.protocol.dataset, self.protocol.folds
        paired_test = corrected_paired_test if data.times is None else forward_paired_test
        test = partial(paired_test, folds=folds, units=self.protocol.units)
        method = f"mean ± standard deviation over {self.repeats} × {folds}-fold cross-validation"
        if data.times is not None:
            method += " in time order"
        if data.weights is not None:
            method += f", weighted by {data.columns.weight}"
        return {
            name: score_table(f"{data.name}: {_SUBJECTS[name]}; {method}", scores, listed, test)
            for name, listed in self._methods_by_table().items()
        }

    def _methods_by_table(self) -> dict[str, Sequence[Method]]:
        variants = {"ablations": ablations, "noise": under_noise}
        return {"comparison": self.methods} | {
            name: [*(row for method in self.recipes for row in [method, *vary(method)]), MEAN]
            for name, vary in variants.items()
            if name in self.experiments
        }

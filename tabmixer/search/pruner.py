"""ASHA, with the rule and the records of Optuna's SuccessiveHalvingPruner, which would read every trial each time."""

from bisect import insort
from collections.abc import Iterable

from optuna.trial import FrozenTrial

from tabmixer.spec.settings import AshaSettings


class AshaPruner:
    def __init__(self, asha: AshaSettings, trials: Iterable[FrozenTrial]) -> None:
        self._reduction = asha.reduction
        self._rung_epochs = {f"completed_rung_{index}": epoch for index, epoch in enumerate(asha.rungs())}
        attributes = [trial.system_attrs for trial in trials]
        self._rung_values = {
            key: sorted(values[key] for values in attributes if key in values) for key in self._rung_epochs
        }

    def evaluate_rungs(self, trial: FrozenTrial, epoch: int, kl: float) -> tuple[bool, dict[str, float]]:
        """Enters `kl` at each rung up to `epoch` that the trial has not been entered at, until it fails one.

        Returns whether to prune it, and the system attributes that record those rungs.
        """
        new_attributes = {}
        for key, rung_epoch in self._rung_epochs.items():
            if rung_epoch <= epoch and key not in trial.system_attrs:
                new_attributes[key] = kl
                insort(values := self._rung_values[key], kl)
                if kl > values[max(0, len(values) // self._reduction - 1)]:
                    return True, new_attributes
        return False, new_attributes

    def remove_trial(self, trial: FrozenTrial) -> None:
        for key in self._rung_values.keys() & trial.system_attrs.keys():
            self._rung_values[key].remove(trial.system_attrs[key])

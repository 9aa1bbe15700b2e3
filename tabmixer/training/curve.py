"""A learning curve: one held-out score per epoch, and the one epoch that is best for all folds."""

from dataclasses import dataclass, field
from statistics import fmean


@dataclass
class Curve:
    kl: dict[int, float] = field(default_factory=dict)
    """Mean held-out KL by epoch. Pre-training is not scored."""
    best_epoch: int | None = None
    best_fold_kl: list[float] = field(default_factory=list)

    @property
    def last_epoch(self) -> int:
        return next(reversed(self.kl), 0)

    @property
    def best_kl(self) -> float | None:
        return None if self.best_epoch is None else self.kl[self.best_epoch]

    @property
    def epochs_since_best(self) -> int:
        return self.last_epoch - (self.best_epoch or 0)

    def add(self, epoch: int, fold_kl: list[float], fold_weights: list[float] | None = None) -> bool:
        """Whether this is the best epoch so far."""
        self.kl[epoch] = fmean(fold_kl, fold_weights)
        if self.best_epoch is None or self.kl[epoch] < self.kl[self.best_epoch]:
            self.best_epoch, self.best_fold_kl = epoch, fold_kl
        return self.best_epoch == epoch

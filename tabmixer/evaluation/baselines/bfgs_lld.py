"""BFGS-LLD (Geng, 2016): the softmax model with the lowest KL, unregularised."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tabmixer.data.dataset import Array
from tabmixer.data.splits import training_rows
from tabmixer.evaluation.baselines.base import Settings
from tabmixer.evaluation.baselines.scaler import Kind, Scaler
from tabmixer.evaluation.baselines.selection import Examples, in_time_order
from tabmixer.evaluation.baselines.softmax_model import (
    SoftmaxModel,
    cross_entropy,
    forward,
    initial_weights,
    lbfgs,
    mean_loss,
)

_SCALINGS: tuple[Kind, ...] = ("standard", "common")
_MOST_ROWS, _MOST_ROWS_TO_CHOOSE_ON, _ENOUGH_HELD_OUT = 100_000, 20_000, 2000
_FOLDS, _MOST_ITERATIONS, _PATIENCE = 5, 200, 20


@dataclass(kw_only=True, eq=False, repr=False)
class BFGSLLD(SoftmaxModel):
    iterations: int | None = None
    """None chooses the count and the scaling on held-out rows."""

    def _fit(self, rows: Examples) -> Settings:
        X, D, *_ = rows = rows.sample(_MOST_ROWS, self.seed)
        scaling, iterations = _choose(rows, self.seed) if self.iterations is None else (_SCALINGS[0], self.iterations)
        self.scaler_ = Scaler.of(X, scaling)
        objective = partial(mean_loss, cross_entropy, self.scaler_(X), D, row_weights=rows.weights)
        self.W_ = lbfgs(objective, initial_weights(X, D, rows.weights), iterations)
        return {"scaling": scaling, "iterations": iterations}


def _choose(rows: Examples, seed: int) -> tuple[Kind, int]:
    """The scaling leaves the optimum where it is, but decides what is learnt before an early stop."""
    X, D, *_ = rows = rows.sample(_MOST_ROWS_TO_CHOOSE_ON, seed)
    fold_of, enough = rows.folds(_FOLDS, seed), -(-_ENOUGH_HELD_OUT * _FOLDS // len(X))
    folds = np.unique(fold_of[fold_of >= 0])
    # Folds in time are half as large, and the latest are most like the final fit.
    folds = folds[-2 * enough :] if in_time_order(fold_of) else folds[:enough]
    losses = np.zeros((len(_SCALINGS), _MOST_ITERATIONS + 1))
    for curve, scaling in zip(losses, _SCALINGS, strict=True):
        Z = Scaler.of(X, scaling)(X)
        for fold in folds:
            held = fold_of == fold
            curve += _held_out_curve(
                rows._replace(X=Z).only(training_rows(fold_of, fold)), Z[held], D[held], rows.weights[held]
            )
    best_scaling, iterations = divmod(int(losses.argmin()), losses.shape[1])
    return _SCALINGS[best_scaling], iterations


def _held_out_curve(known: Examples, held_X: Array, held_D: Array, held_weights: Array) -> Array:
    """The held-out loss after 0, 1, ... iterations. The last value stands for those not run."""
    curve: list[float] = []

    def has_stalled(W: Array) -> bool:
        curve.append(cross_entropy(held_D, *forward(W, held_X), held_weights[:, None])[0])
        return len(curve) - int(np.argmin(curve)) > _PATIENCE

    X, D, weights = known.X, known.D, known.weights
    start = initial_weights(X, D, weights)
    has_stalled(start)
    lbfgs(partial(mean_loss, cross_entropy, X, D, row_weights=weights), start, _MOST_ITERATIONS, has_stalled)
    return np.pad(curve, (0, _MOST_ITERATIONS + 1 - len(curve)), mode="edge")

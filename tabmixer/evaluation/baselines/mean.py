"""The constant with the lowest KL on the training rows."""

import numpy as np

from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines.base import Baseline, Settings
from tabmixer.evaluation.baselines.selection import Examples


class MeanPredictor(Baseline):
    def _fit(self, rows: Examples) -> Settings:
        self.mean_ = np.average(rows.D, 0, rows.weights)
        return {}

    def _predict(self, X: Array) -> Array:
        return np.broadcast_to(self.mean_, (len(X), len(self.mean_)))

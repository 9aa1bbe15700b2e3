"""DDH-LDL (Zhang et al., 2022), reconstructed: nearest neighbours among learnt binary codes."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.linalg import orthogonal_procrustes

from tabmixer.data.dataset import Array
from tabmixer.evaluation.baselines.base import Baseline, Settings
from tabmixer.evaluation.baselines.ddh_networks import STUDENT_WIDTHS, distil, teach
from tabmixer.evaluation.baselines.neighbours import nearest, weighted_mean
from tabmixer.evaluation.baselines.scaler import Scaler
from tabmixer.evaluation.baselines.selection import Examples, as_column


@dataclass(kw_only=True, eq=False, repr=False)
class DDHLDL(Baseline):
    teacher_epochs: int = 12
    student_epochs: int = 60
    label_weight: float = 0.5
    """α"""
    rounds: int = 10
    k: int = 30

    def _fit(self, rows: Examples) -> Settings:
        X, D, weights = rows.X, rows.D, rows.weights
        self.scaler_, self.D_, self.weights_ = Scaler.of(X, "standard"), D, weights
        Z, generator = _tensor(self.scaler_(X)), torch.Generator().manual_seed(self.seed)
        H = teach(Z, _tensor(D), _tensor(weights), self.teacher_epochs, generator)
        self.student_ = distil(Z, H, _tensor(weights), self.student_epochs, generator)
        self.codes_, self.rotation_ = discrete_codes(H.double().numpy(), D, self.label_weight, self.rounds, weights)
        return {}

    def _predict(self, X: Array) -> Array:
        with torch.no_grad():
            H = self.student_(_tensor(self.scaler_(X))).numpy()
        # Between codes of ±1, Euclidean and Hamming distance give the same order.
        _, rows = nearest(_sign(H @ self.rotation_), self.codes_, min(self.k, len(self.codes_)))
        return weighted_mean(self.D_, rows, self.weights_[rows])

    def _values_per_prediction(self) -> int:
        return max(STUDENT_WIDTHS)


def discrete_codes(
    H: Array, D: Array, label_weight: float, rounds: int, weights: Array | None = None
) -> tuple[Array, Array]:
    """B of ±1 and an orthogonal R that lower ‖B − HR‖² + α‖B − DQ‖², one of B, Q and R at a time."""
    root = np.sqrt(as_column(weights, len(D)))
    B, R, D_inverse = _sign(H), np.eye(H.shape[1]), np.linalg.pinv(root * D)
    for _ in range(rounds):
        Q = D_inverse @ (root * B)
        B = _sign(H @ R + label_weight * D @ Q)
        R = orthogonal_procrustes(root * H, root * B)[0]
    return B, R


def _sign(values: Array) -> Array:
    return np.where(values < 0, -1.0, 1.0)


def _tensor(values: Array) -> torch.Tensor:
    return torch.from_numpy(values.astype(np.float32))

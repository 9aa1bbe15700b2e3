"""What a user with a table would otherwise run: extra trees with a small grid, and CatBoost and TabM over five folds.

Each takes complete numeric training rows, their labels, their folds and the test rows' features, on one thread.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.preprocessing import QuantileTransformer
from torch import Tensor, nn

from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices
from tabmixer.metrics import kl

MOST_CATBOOST_LABELS = 25
"""It is given a row for each label of each row, and takes hours beyond this."""
TABM_EPOCHS, TABM_PATIENCE, TABM_MOST_EMBEDDED = 120, 12, 40


def extra_trees(X: Array, D: Array, fold_of: Indices, test_X: Array) -> Array:
    def predicted(leaf: int, share: float, trees: int, rows: Indices | slice, new: Array) -> Array:
        forest = ExtraTreesRegressor(trees, min_samples_leaf=leaf, max_features=share, random_state=0)
        return 0.999 * forest.fit(X[rows], D[rows]).predict(new) + 0.001 * D.mean(0)

    train, held = next(_folds(fold_of))
    grid = product((1, 3, 8, 20), (0.33, 1.0))
    best = min(grid, key=lambda settings: kl(D[held], predicted(*settings, 40, train, X[held])).mean())
    return predicted(*best, 200, slice(None), test_X)


def catboost(X: Array, D: Array, fold_of: Indices, test_X: Array) -> Array | None:
    """Multiclass log loss, with each label weighted by its degree, is KL less a constant."""
    from catboost import CatBoostClassifier, Pool

    def pool(rows: Indices) -> Pool:
        row, label = np.nonzero(D[rows] > 1e-6)
        return Pool(X[rows][row], label, weight=D[rows][row, label] * D.shape[1])

    def predicted(train: Indices, held: Indices) -> Array:
        model = CatBoostClassifier(
            iterations=800, learning_rate=0.1, border_count=128, rsm=min(1, 30 / X.shape[1]), bootstrap_type="No",
            early_stopping_rounds=30, thread_count=1, verbose=0, allow_writing_files=False,
        )  # fmt: skip
        return model.fit(pool(train), eval_set=pool(held)).predict_proba(test_X)

    if D.shape[1] > MOST_CATBOOST_LABELS:
        return None
    return np.mean([predicted(*fold) for fold in _folds(fold_of)], 0)


def tabm(X: Array, D: Array, fold_of: Indices, test_X: Array) -> Array:
    """Eight members with piecewise-linear embeddings and a KL loss, on quantile-normal features."""
    torch.manual_seed(0)
    is_flag = np.array([len(np.unique(column)) <= 2 for column in X.T])
    jittered = X + 1e-5 * X.std(0) * np.random.default_rng(0).normal(size=X.shape)
    quantiles = QuantileTransformer(n_quantiles=100, output_distribution="normal").fit(jittered)
    x, new = (torch.tensor(np.where(is_flag, rows, quantiles.transform(rows))).float() for rows in (X, test_X))
    truth = torch.tensor(D).float()

    def predicted(train: Indices, held: Indices) -> Array:
        model = _EmbeddedTabM(x[train], torch.tensor(~is_flag), D.shape[1])
        optimiser, best = torch.optim.AdamW(model.parameters(), 2e-3, weight_decay=3e-4), (np.inf, 0, D)
        for epoch in range(TABM_EPOCHS):
            model.train()
            for rows in torch.tensor(train)[torch.randperm(len(train))].split(128):
                optimiser.zero_grad()
                (-(truth[rows, None] * model(x[rows]).log_softmax(-1)).sum(-1).mean()).backward()
                optimiser.step()
            if (score := kl(D[held], model.degrees(x[held])).mean()) < best[0]:
                best = score, epoch, model.degrees(new)
            if epoch - best[1] >= TABM_PATIENCE:
                break
        return best[2]

    return np.mean([predicted(*fold) for fold in _folds(fold_of)], 0)


class _EmbeddedTabM(nn.Module):
    def __init__(self, x: Tensor, is_numeric: Tensor, labels: int) -> None:
        from rtdl_num_embeddings import PiecewiseLinearEmbeddings, compute_bins
        from tabm import TabM

        super().__init__()
        self.is_numeric, self.embeddings, inputs = is_numeric, None, x.shape[1]
        if 0 < is_numeric.sum() <= TABM_MOST_EMBEDDED:
            bins = compute_bins(x[:, is_numeric], n_bins=24)
            self.embeddings = PiecewiseLinearEmbeddings(bins, 8, activation=False, version="B")
            inputs += 7 * len(bins)
        self.network = TabM.make(n_num_features=inputs, d_out=labels, k=8, d_block=192, n_blocks=2)

    def forward(self, x: Tensor) -> Tensor:
        if self.embeddings:
            x = torch.cat([self.embeddings(x[:, self.is_numeric]).flatten(1), x[:, ~self.is_numeric]], 1)
        return self.network(x)

    @torch.no_grad()
    def degrees(self, x: Tensor) -> Array:
        return self.eval()(x).double().softmax(-1).mean(1).numpy()


def _folds(fold_of: Indices) -> Iterator[tuple[Indices, Indices]]:
    return ((np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(fold_of.max() + 1))

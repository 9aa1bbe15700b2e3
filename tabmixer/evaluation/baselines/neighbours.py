"""Exact nearest neighbours. scikit-learn's search would set the thread limits and warning filters of the process."""

import numpy as np
from scipy.sparse import csr_array

from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices
from tabmixer.evaluation.baselines.base import chunks
from tabmixer.evaluation.baselines.selection import in_time_order


def nearest(
    queries: Array, known: Array, k: int, folds: tuple[Indices, Indices] | None = None
) -> tuple[Array, Indices]:
    """(queries, k) Euclidean distances and rows of `known`, nearest first.

    With the folds of the queries and of the known rows, a query has no neighbours in its own fold, nor in a later one
    if they are in time order.
    """
    distances, rows = np.empty((len(queries), k)), np.empty((len(queries), k), np.intp)
    lengths = np.einsum("ij,ij->i", known, known)
    is_barred = np.less_equal if folds is not None and in_time_order(folds[1]) else np.equal
    for part in chunks(len(queries), len(known)):
        # The squared distance, less the query's own squared length.
        ranks = -2 * queries[part] @ known.T
        ranks += lengths
        if folds is not None:
            ranks[is_barred(folds[0][part, None], folds[1])] = np.inf
        closest = ranks.argpartition(k - 1, axis=1)[:, :k]
        rows[part] = np.take_along_axis(closest, np.take_along_axis(ranks, closest, 1).argsort(1), 1)
        distances[part] = np.take_along_axis(ranks, rows[part], 1) + (queries[part] ** 2).sum(1, keepdims=True)
    return np.sqrt(np.maximum(distances, 0)), rows


def weighted_mean(D: Array, rows: Indices, weights: Array) -> Array:
    """For each line of `rows`, the weighted mean of those rows of D, without gathering them."""
    starts = np.arange(0, rows.size + 1, rows.shape[1])
    sums = csr_array((weights.ravel(), rows.ravel(), starts), shape=(len(rows), len(D))) @ D
    return sums / weights.sum(1, keepdims=True)

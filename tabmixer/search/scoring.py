"""The one look at the test rows: the saved model beside the baselines, and what the report draws."""

from typing import Any

import numpy as np
import torch

from tabmixer import metrics
from tabmixer.data.dataset import Array
from tabmixer.data.splits import training_rows
from tabmixer.data.weights import mean_of
from tabmixer.model.augmentation import sigma
from tabmixer.model.pack import Pack
from tabmixer.runs.arrays import Diagnostics
from tabmixer.runs.learned import LabelErrors
from tabmixer.search.baselines import BaselineScores, error_by_label
from tabmixer.search.candidate_pool import CandidatePool
from tabmixer.search.rows import SearchRows, SplitData

_DIAGNOSTIC_ROWS = 1000


def scores_on_test_rows(data: SplitData, predicted: Array, baselines: BaselineScores) -> dict[str, Any]:
    truth, groups, weights = data.test_D, data.test_groups, data.test_weights
    if not len(truth):
        return {}
    ours, constant = metrics.kl(truth, predicted), np.broadcast_to(data.rows.mean_degrees, truth.shape)

    def difference(theirs: Array) -> dict[str, Any]:
        interval = metrics.paired_interval(ours - theirs, groups, weights, data.test_times)
        return {"mean": float(np.average(ours - theirs, weights=weights)), "interval_95": interval}

    from_mean = difference(metrics.kl(truth, constant))
    return {
        "test": metrics.means(truth, predicted, weights),
        "mean_predictor": metrics.means(truth, constant, weights),
        "beats_mean_predictor": from_mean["mean"] < 0,
        "kl_difference": from_mean,
        "baselines": {
            name: baselines.about[name] | {"kl_difference": difference(baselines.row_kl[name])}
            for name in baselines.names
            if name not in baselines.missing
        },
        "missing_baselines": baselines.missing,
    }


def label_errors(data: SplitData, predicted: Array, baselines: BaselineScores, pool: CandidatePool) -> LabelErrors:
    """On the test rows, or without any on the rows that the ensemble was chosen on."""
    truth, weights = data.test_D, data.test_weights
    if not len(truth):
        truth, weights = data.rows.judged_truth(), data.rows.judged_weights()
        predicted = pool.get_oof_predictions(pool.get_ensemble())
    theirs = {name: about["label_errors"] for name, about in baselines.about.items() if "label_errors" in about}
    return LabelErrors(
        labels=list(data.encoding.label_names),
        mean_degrees=np.average(truth, axis=0, weights=weights).tolist(),
        ours=error_by_label(truth, predicted, weights),
        baselines={"mean": error_by_label(truth, data.rows.mean_degrees, weights), **theirs},
    )


def held_out_mean_predictor_kl(rows: SearchRows) -> float:
    """Averaged as a trial's score is."""
    weights, fold_kl, fold_weights = np.ones(len(rows.D)) if rows.weights is None else rows.weights, [], []
    for fold in range(rows.folds):
        held, mean = rows.fold_of == fold, mean_of(rows.D, training_rows(rows.fold_of, fold), weights)
        fold_kl.append(np.average(metrics.kl(rows.D[held], mean), weights=weights[held]))
        fold_weights.append(weights[held].mean())
    return float(np.average(fold_kl, weights=fold_weights))


def diagnostics(winner: Pack | None, data: SplitData, predicted: Array) -> Diagnostics:
    shown, rows = _evenly_spaced(len(data.test_rows)), data.rows
    return Diagnostics(
        rows=data.test_rows[shown],
        truth=data.test_D[shown].astype(np.float32),
        predicted=predicted[shown].astype(np.float32),
        mean=rows.mean_degrees,
        sigma=_mean_sigma(winner, rows.X[_evenly_spaced(len(rows.X))]) if winner else np.empty(0),
        feature_names=np.array(data.encoding.feature_names),
        label_names=np.array(data.encoding.label_names),
        aug_scale=winner.architecture.aug_scale if winner else np.nan,
    )


def _mean_sigma(pack: Pack, X: Array) -> Array:
    """For each feature; NaN for a flag, which gets no noise."""
    shape, x, by_feature = pack.architecture, pack.scaler(torch.tensor(X[None])), np.full(X.shape[1], np.nan)
    numeric = pack.scaler.order[0, : shape.numeric].numpy()
    by_feature[numeric] = sigma(shape, shape.unpack(pack.weights), x, torch.float32).double().mean((0, 1)).numpy()
    return by_feature


def _evenly_spaced(count: int) -> slice:
    return slice(None, None, max(1, -(-count // _DIAGNOSTIC_ROWS)))

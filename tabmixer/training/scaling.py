"""Fitting a member's scaler and bins, on its own training rows."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from tabmixer.config import Scaling
from tabmixer.data.dataset import Array
from tabmixer.data.scaling import Moments, are_principal_components, median_and_spread
from tabmixer.data.splits import Indices
from tabmixer.model.scaler import Scaler
from tabmixer.model.stem import RAMP_END

_MOST_ROWS_FOR_QUANTILES = 10_000
_KNOTS = 2**6 + 1
_MARGIN = 0.25
"""How far beyond its training range a value still counts, as a share of that range."""
_MOST_SPREADS = 50
"""How far from the median a value still counts under robust scaling, so that an outlier cannot swamp its row."""
_NOISE_PER_SPACING, _NOISE_OF_COMPONENTS = 0.25, 0.4
_ROWS_FOR_SPACING, _NEIGHBOURS_FOR_SPACING = 200, 3000


def column_order(X: Array, scaling: Scaling) -> tuple[Indices, int]:
    """The columns with the numeric ones first, and how many those are. The others have two values at most."""
    if scaling in ("per_feature", "common", "none"):
        return np.arange(X.shape[1]), X.shape[1]
    is_flag = ((X.min(0) == X) | (X.max(0) == X)).all(0)
    return np.argsort(is_flag, kind="stable"), int((~is_flag).sum())


def resolve_scaling(X: Array, scaling: Scaling, order: Indices, numeric: int) -> Scaling:
    """Replaces `auto`. X has all rows, since the members of a pack must scale alike."""
    if scaling != "auto":
        return scaling
    return "common" if are_principal_components(even_sample(X)[:, order[:numeric]]) else "quantile"


def fit_scaler(X: Array, scaling: Scaling, order: Indices, numeric: int) -> Scaler:
    """For one member, which trains on the rows X. `scaling` comes from `resolve_scaling`."""
    if scaling == "none":
        return Scaler.affine(*(torch.full((1, 1, X.shape[1]), value, dtype=torch.float64) for value in (0, 1)))
    low, high, sample = X.min(0)[order], X.max(0)[order], even_sample(X)[:, order]
    # Flags are centred, and step by 2 however rare they are. A column that is constant here is always 0.
    shift, scale = sample.mean(0).clip(low, high), np.where(high > low, (high - low) / 2, 1.0)
    numbers, own = sample[:, :numeric], slice(numeric)
    margin = _MARGIN * (high[own] - low[own])
    low[own] -= margin
    high[own] += margin
    compressed = np.zeros(len(order), bool)
    points = torch.empty(2, numeric, 0, dtype=torch.float32)
    if scaling in ("per_feature", "common"):
        shift[own], scale[own] = Moments.of(X[:, order[own]]).shift_and_scale(scaling)
    else:
        shift[own], scale[own] = median_and_spread(numbers)
    if scaling == "robust":
        reach, compressed[own] = _MOST_SPREADS * scale[own], True
        low[own], high[own] = np.maximum(low[own], shift[own] - reach), np.minimum(high[own], shift[own] + reach)
    if scaling == "quantile":
        points = _normal_scores(torch.tensor((numbers - shift[own]) / scale[own]).float())
    by_column = (torch.tensor(values)[None, None] for values in (low, high, shift, scale, compressed))
    return Scaler(torch.tensor(order)[None], *by_column, *points.split(1))


def stacked(scalers: Sequence[Scaler], device: torch.device) -> Scaler:
    return Scaler(*(torch.cat(tensors).to(device) for tensors in zip(*scalers, strict=True)))


def fit_bins(z: Tensor, bins: int) -> Tensor:
    """Bins between the quantiles of scaled rows, as `stem.ramps` takes them. A bin that ties leave empty gives 0."""
    edges = _quantiles(z, bins + 1)
    width = edges.diff(dim=0)
    slopes = torch.where(width > 1e-4, 2 * RAMP_END / width, 0)
    return torch.stack([slopes, -slopes * (edges[:-1] + width / 2)]).flatten(1)


def suitable_noise(X: Array) -> float:
    """σ for `aug_scale: auto`: a share of the distance per feature from a row to its nearest neighbour.

    So rows that fill their space, as on one or two features, get next to none. Principal components gain from far more.
    """
    order, numeric = column_order(X, "robust")
    numbers = even_sample(X, _NEIGHBOURS_FOR_SPACING)[:, order[:numeric]]
    if not numeric or are_principal_components(numbers):
        return _NOISE_OF_COMPONENTS * bool(numeric)
    z = fit_scaler(numbers, "robust", np.arange(numeric), numeric)(torch.tensor(numbers[None]))[0].double()
    distances = torch.cdist(z[even_sample(np.arange(len(z)), _ROWS_FOR_SPACING)], z) / math.sqrt(numeric)
    # A repeat of a row is not its neighbour.
    spacing = float(distances.masked_fill_(distances < 1e-5, 1).amin(1).median())
    return round(_NOISE_PER_SPACING * min(spacing, 1), 3)


def even_sample(rows: np.ndarray, most: int = _MOST_ROWS_FOR_QUANTILES) -> np.ndarray:
    if len(rows) <= most:
        return rows
    # Not every n-th row, which could fall in step with a pattern in the table.
    return rows[np.random.default_rng(0).choice(len(rows), most, replace=False)]


def _quantiles(z: Tensor, count: int) -> Tensor:
    """(count, columns), each one a value of its column."""
    return z.sort(0).values[torch.linspace(0, len(z) - 1, count, dtype=torch.float32, device=z.device).round().long()]


def _normal_scores(z: Tensor) -> Tensor:
    """Knots and levels, (2, columns, points), that make each column normal. Equal values take their middle rank."""
    knots, ordered = _quantiles(z, _KNOTS).T.contiguous(), z.sort(0).values.T.contiguous()
    ranks = sum(torch.searchsorted(ordered, knots, right=right).float() for right in (False, True)) / (2 * len(z))
    return torch.stack([knots, math.sqrt(2) * torch.erfinv(2 * torch.as_tensor(ranks).clamp(1e-3, 1 - 1e-3) - 1)])

"""What the finished model learned. It is worked out after every choice has been made, and feeds into none."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tabmixer import metrics
from tabmixer.data.dataset import Array
from tabmixer.data.splits import Indices
from tabmixer.data.tables.encoding import Encoding
from tabmixer.model.pack import Pack
from tabmixer.model.saving import SavedModel
from tabmixer.runs.learned import Effect, Importance, Learned, ProbedRows
from tabmixer.search.candidate_pool import CandidatePool
from tabmixer.search.rows import SplitData

_WORK = 1e10
"""In multiply-adds, about a second. Counted and not timed, so that a search repeats exactly."""
_WORK_PER_VALUE, _WORK_PER_EMBEDDING, _WORK_PER_MEMBER = 400, 10, 15_000
"""Measured, in the same unit. A value is a feature to scale or a label to normalise."""
_VALUES_AT_ONCE = 2**20
_FEWEST_ROWS, _ENOUGH_ROWS, _MOST_ROWS = 40, 100, 1000
_EFFECTS, _EFFECT_LABELS, _EFFECT_POINTS = 6, 6, 9
_SIDE_SHARE = 0.2
"""Screening the features and tracing their effects may each add so much to the work."""


@dataclass(frozen=True)
class Probe:
    """A model, and the rows to try it on."""

    model: SavedModel
    X: Array
    D: Array
    rows: ProbedRows
    weights: Array | None = None

    def predict(self, X: Array) -> Array:
        """(..., features) -> (..., labels)"""
        return self.model.predict_encoded(X.reshape(-1, X.shape[-1]), device="cpu")[0].reshape(*X.shape[:-1], -1)

    def only(self, rows: Indices) -> "Probe":
        return replace(
            self, X=self.X[rows], D=self.D[rows], weights=None if self.weights is None else self.weights[rows]
        )


def probe_of(model: SavedModel, pool: CandidatePool, data: SplitData) -> Probe:
    """Without test rows the saved model has trained on every row, so networks that left a fold out stand in."""
    rows = data.rows
    if len(data.test_D):
        return Probe(model, rows.test_X, data.test_D, "test", data.test_weights)
    if not (by_fold := [trial for trial, one in pool.candidates.items() if not one.on_all_rows]):
        return Probe(model, rows.X, rows.D, "training", rows.weights)
    best, last = pool.select_ensemble(sorted(by_fold)), np.flatnonzero(rows.fold_of == rows.fold_of.max())
    packs = [_last_member(pool.candidates[trial].pack) for trial in best.votes]
    return Probe(replace(model, packs=packs, shares=best.shares), rows.X, rows.D, "fold", rows.weights).only(last)


def learned(probe: Probe, data: SplitData) -> Learned | None:
    """None for a model so large that not even one feature can be tried in the time."""
    columns, rng = encoded_columns(data.encoding), np.random.default_rng(0)
    for model in _ever_smaller(probe.model):
        if (affordable := _affordable_rows(model.packs)) >= _ENOUGH_ROWS * len(columns):
            break
    count = min(max(affordable // (len(columns) + 1), _FEWEST_ROWS), _MOST_ROWS)
    if (most := affordable // count - 1) < 1:
        return None
    probe, order, tried = replace(probe, model=model), rng.permutation(len(probe.X)), list(columns)
    if most < len(tried):
        tried = _likeliest_first(probe.only(order[: max(count, int(affordable * _SIDE_SHARE))]), columns)[:most]
    probe = probe.only(order[:count])
    donors = _sample_donors(probe, data, count // len(probe.X), rng)
    before = metrics.kl(probe.D, probe.predict(probe.X))
    after = _shuffled_kl(probe, [columns[name] for name in tried], donors)
    features = [_importance(name, kl - before, probe.weights) for name, kl in zip(tried, after, strict=True)]
    features.sort(key=lambda one: -one.kl_increase)
    top = [one.feature for one in features[:_EFFECTS] if one.kl_increase > 0]
    few = max(1, int(affordable * _SIDE_SHARE) // (_EFFECTS * _EFFECT_POINTS))
    return Learned(
        rows=probe.rows,
        row_count=len(probe.X),
        members=sum(map(len, model.packs)),
        kl=np.average(before, weights=probe.weights),
        importances=features,
        untried_features=len(columns) - len(tried),
        effects=_effects(probe.only(np.arange(len(probe.X))[:few]), data, {name: columns[name] for name in top}),
    )


def encoded_columns(encoding: Encoding) -> dict[str, list[int]]:
    """For each of the user's columns, the model's features that are made from it."""
    widths = {name: len(kept) for name, kept in encoding.categories.items()}
    sources = [name for name in encoding.input_names for _ in range(widths.get(name, 1))]
    sources += [*encoding.gap_names, *(name for name, _ in encoding.cycles for _ in ("sine", "cosine"))]
    columns: dict[str, list[int]] = {name: [] for name in encoding.input_names}
    for column, name in enumerate(sources):
        columns[name].append(column)
    return {name: own for name, own in columns.items() if own}


def _sample_donors(probe: Probe, data: SplitData, shuffle_count: int, rng: np.random.Generator) -> Array:
    """(shuffles, rows, features): the rows whose values replace those of the probe's rows.

    In time order the probe has only the latest rows, among which a trend barely varies, so all periods donate.
    """
    if data.rows.times is None:
        return np.stack([rng.permutation(probe.X) for _ in range(shuffle_count)])
    all_rows = np.vstack([data.rows.X, data.rows.test_X])
    return np.stack([rng.choice(all_rows, len(probe.X), replace=False) for _ in range(shuffle_count)])


def _shuffled_kl(probe: Probe, features: list[list[int]], donors: Array) -> Iterator[Array]:
    """For each feature, each row's mean KL when it takes that feature from its `donors`."""
    at_once = max(1, _VALUES_AT_ONCE // (len(donors) * max(probe.X.size, probe.D.size)))
    for start in range(0, len(features), at_once):
        batch = features[start : start + at_once]
        X = np.tile(probe.X, (len(batch), len(donors), 1, 1))
        for own, columns in zip(X, batch, strict=True):
            own[..., columns] = donors[..., columns]
        yield from metrics.kl(probe.D, probe.predict(X)).mean(1)


def _importance(name: str, rise: Array, weights: Array | None) -> Importance:
    """Permutation importance, from how much each row's KL rose."""
    mean = np.average(rise, weights=weights)
    rows = len(rise) if weights is None else weights.sum() ** 2 / (weights**2).sum()
    error = np.sqrt(np.average((rise - mean) ** 2, weights=weights) / max(1, rows - 1))
    return Importance(feature=name, kl_increase=mean, standard_error=error)


def _effects(probe: Probe, data: SplitData, columns: dict[str, list[int]]) -> list[Effect]:
    """Partial dependence: the mean prediction when every row is given the same value."""
    grids, shares = {name: _grid(data, name, own) for name, own in columns.items()}, {}
    for name, (_, encoded) in grids.items():
        X = np.tile(probe.X, (len(encoded), 1, 1))
        X[..., columns[name]] = encoded[:, None]
        shares[name] = np.average(probe.predict(X), axis=1, weights=probe.weights)
    if not shares:
        return []
    moves = sum(np.ptp(one, axis=0) for one in shares.values())
    labels = np.sort(np.argsort(-np.asarray(moves), kind="stable")[:_EFFECT_LABELS])
    encoding = data.encoding
    return [
        Effect(
            feature=name,
            kind="text" if name in encoding.categories else "date" if name in encoding.dates else "number",
            values=values,
            shares={encoding.label_names[label]: shares[name][:, label].tolist() for label in labels},
        )
        for name, (values, _) in grids.items()
    ]


def _grid(data: SplitData, name: str, columns: list[int]) -> tuple[list[str] | list[float], Array]:
    """The commonest or evenly ranked values among the search rows, and the model's features for each."""
    X = data.rows.X[:, columns]
    if name in data.encoding.categories:
        texts, common = list(data.encoding.categories[name]), np.argsort(-X.sum(0), kind="stable")[:_EFFECT_POINTS]
        return [texts[at] for at in common], (common[:, None] == np.arange(len(texts))).astype(float)
    if name in data.encoding.gap_names:
        X = X[X[:, 1] == 0]
    values, first = np.unique(X[:, 0], return_index=True)
    if len(values) > _EFFECT_POINTS:
        ranked = np.unique(np.quantile(X[:, 0], np.linspace(0.02, 0.98, _EFFECT_POINTS), method="nearest"))
        first = first[np.searchsorted(values, ranked) if len(ranked) > 1 else [0, -1]]
    return X[first, 0].tolist(), X[first]


def _likeliest_first(probe: Probe, columns: dict[str, list[int]]) -> list[str]:
    """By their covariance with the predictions, for when there is no time to try them all."""
    X, predicted = probe.X, probe.predict(probe.X)
    scaled = (X - X.mean(0)) / np.where(X.std(0) > 0, X.std(0), 1)
    strength = np.linalg.norm(scaled.T @ (predicted - predicted.mean(0)), axis=1)
    return sorted(columns, key=lambda name: -strength[columns[name]].max(initial=0))


def _ever_smaller(model: SavedModel) -> Iterator[SavedModel]:
    """All its members, one from each trial, and one alone."""
    yield model
    yield (thinned := replace(model, packs=list(map(_last_member, model.packs))))
    yield replace(thinned, packs=[thinned.packs[np.argmax(model.shares)]], shares=[1.0])


def _last_member(pack: Pack) -> Pack:
    return Pack.of_tensors(pack.architecture, {name: tensor[-1:] for name, tensor in pack.tensors().items()})


def _affordable_rows(packs: Sequence[Pack]) -> int:
    """How many predictions the importances may take."""
    work = 0
    for pack in packs:
        shape = pack.architecture
        for_each_copy = shape.parameter_count + _WORK_PER_EMBEDDING * shape.stem_inputs
        once = _WORK_PER_MEMBER + _WORK_PER_VALUE * (shape.features + shape.labels)
        work += len(pack) * (once + shape.aug_width * for_each_copy)
    return int(_WORK / work)

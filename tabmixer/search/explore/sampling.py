"""Choosing the next configuration: the portfolio, then Optuna's TPE, and never twice the same."""

import copy
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.samplers import RandomSampler, TPESampler
from optuna.storages import InMemoryStorage
from optuna.trial import FrozenTrial, TrialState

from tabmixer.config import Hyperparameters, has_loss
from tabmixer.runs.stop_reasons import CONFIGURATION_FAILURES
from tabmixer.runs.study_file import quiet_optuna
from tabmixer.runs.trial_record import FINISHED, Origin, TrialRecord
from tabmixer.spec.space import Choices, Dimension, Params, Range, Space, tidy
from tabmixer.training.streams import derived_seed

_STARTUP_TRIAL_COUNT = 5
"""Draws are random until there are so many trials, the portfolio's included, and one of them has finished."""
_TPE_ATTEMPTS = 3
_RANDOM_ATTEMPTS = 30
_TRIALS_PER_EXTRA_PROPOSAL = 100
_MAX_PROPOSALS_PER_FIT = 32
"""One fit of TPE makes one more proposal for each hundred trials, so no proposal ignores more than 1% of them."""
_CANDIDATE_COUNT = 24
"""TPE's default, for one proposal. It grows with the square root of their number."""
_MAX_BEST_TRIALS = 25
"""TPE's own cap on the trials that it counts as good."""
_MAX_LATEST_TRIALS = 250
"""TPE's cost grows with its history, and it discounts old trials anyway."""


def distributions(space: Space) -> dict[str, BaseDistribution]:
    return {name: _distribution(dimension) for name, dimension in space.varied.items()}


def get_initial_configurations(
    space: Space, starting_points: Sequence[Params], portfolio: Sequence[Params]
) -> list[tuple[Origin, Params]]:
    """The first trials, as nearly as the space allows: the inherited ones, the preset's, and then the portfolio.

    A hyperparameter that a portfolio entry does not name takes the preset's value.
    """
    *inherited, preset = map(space.admitted, starting_points)
    entries = [space.nearest(starting_points[-1]) | space.nearest(entry) for entry in portfolio or [{}]]
    # The portfolio begins with the defaults, suited to the table's size.
    if not (portfolio and space.holds(portfolio[0]) and preset == space.admitted(vars(Hyperparameters()))):
        entries[0] |= preset
    points = [*((Origin.INHERITED, params) for params in inherited), *((Origin.PORTFOLIO, entry) for entry in entries)]
    return [point for index, point in enumerate(points) if all(point[1] != params for _, params in points[:index])]


class Sampler:
    def __init__(self, space: Space, trials: Iterable[FrozenTrial]) -> None:
        self._space, self._history = space, _History()
        self._open = {name: kind for name, kind in distributions(space).items() if not kind.single()}
        self.taken: set[tuple[Any, ...]] = set()
        """The keys of all configurations so far."""
        self._trial_count = 0
        self._proposals: list[Params] = []
        with quiet_optuna():
            # Not the real study, in which a rejected proposal would leave a trace.
            self._scratch = optuna.create_study(storage=self._history, direction="minimize")
        for trial in trials:
            self.tell(trial)

    def tell(self, trial: FrozenTrial) -> None:
        """Of a trial that has begun or ended."""
        self.taken.add(self._space.key(trial.params))
        self._history.add(trial)
        self._trial_count = max(self._trial_count, trial.number + 1)

    def propose(self, seed: int, start: Params) -> Params | None:
        """A trainable configuration that is not taken, holding `start` if possible; None when none is left."""
        for params in self._candidates(seed, start):
            if self._space.key(params) not in self.taken and has_loss(self._space.values(params)):
                return params
        return None

    def _candidates(self, seed: int, start: Params) -> Iterator[Params]:
        for attempt in range(_TPE_ATTEMPTS + _RANDOM_ATTEMPTS):
            is_random = attempt >= _TPE_ATTEMPTS or self._history.is_too_short
            params = self._draw(derived_seed(seed, attempt), is_random)
            yield params | start if attempt == 0 else params
        yield from self._space.grid()

    def _draw(self, seed: int, is_random: bool) -> Params:
        asking = self._scratch, optuna.create_trial(state=TrialState.RUNNING)
        if is_random:
            random = RandomSampler(seed)
            drawn = {name: random.sample_independent(*asking, name, kind) for name, kind in self._open.items()}
        else:
            if not self._proposals:
                count = min(_MAX_PROPOSALS_PER_FIT, 1 + self._trial_count // _TRIALS_PER_EXTRA_PROPOSAL)
                self._proposals = _BatchTpeSampler(count, seed).sample_batch(*asking, self._open)
            drawn = self._proposals.pop()
        varied = self._space.varied.items()
        return {name: _within(dimension, drawn.get(name, dimension.extremes()[0])) for name, dimension in varied}


class _BatchTpeSampler(TPESampler):
    """Fits TPE's two densities once, and proposes the best `proposal_count` of its candidates, the best last."""

    def __init__(self, proposal_count: int, seed: int) -> None:
        super().__init__(n_startup_trials=0, n_ei_candidates=round(_CANDIDATE_COUNT * proposal_count**0.5), seed=seed)
        self._proposal_count = proposal_count
        self._best_candidates: list[dict[str, float]] = []

    def sample_batch(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> list[Params]:
        self.sample_relative(study, trial, search_space)
        return [
            {name: distribution.to_external_repr(candidate[name]) for name, distribution in search_space.items()}
            for candidate in self._best_candidates or [{}]
        ]

    def _compute_acquisition_func(self, samples: dict[str, np.ndarray], mpe_below: Any, mpe_above: Any) -> np.ndarray:
        values = super()._compute_acquisition_func(samples, mpe_below, mpe_above)
        best_indices = np.argsort(-values, kind="stable")[: self._proposal_count][::-1]
        self._best_candidates = [{name: samples[name][index].item() for name in samples} for index in best_indices]
        return values


def _within(dimension: Dimension, value: Any) -> Any:
    """Rounding can carry a draw just past a bound."""
    return dimension.nearest(tidy(value)) if isinstance(dimension, Range) else value


class _History(InMemoryStorage):
    """Shows a sampler the best, the latest and the running trials."""

    def __init__(self) -> None:
        super().__init__()
        self._best: list[FrozenTrial] = []
        self._latest: deque[FrozenTrial] = deque(maxlen=_MAX_LATEST_TRIALS)
        self._running: dict[int, FrozenTrial] = {}

    @property
    def is_too_short(self) -> bool:
        return not self._latest or len(self._latest) + len(self._running) < _STARTUP_TRIAL_COUNT

    def add(self, trial: FrozenTrial) -> None:
        self._running.pop(trial.number, None)
        if trial.state == TrialState.RUNNING:
            self._running[trial.number] = trial
        elif trial.state in FINISHED:
            has_failed = TrialRecord.from_optuna(trial).stop_reason in CONFIGURATION_FAILURES
            self._latest.append(_ranking_last(trial) if has_failed else trial)
        if trial.state == TrialState.COMPLETE:
            self._best = sorted([*self._best, trial], key=lambda one: one.values)[:_MAX_BEST_TRIALS]

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        shown = {trial.number: trial for trial in (*self._best, *self._latest)} | self._running
        return [trial for _, trial in sorted(shown.items()) if states is None or trial.state in states]

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        """TPE notes its proposal for other processes, of which there are none."""


def _ranking_last(trial: FrozenTrial) -> FrozenTrial:
    """TPE ranks pruned trials by how long they lasted, but never counts a running one as good."""
    shown = copy.copy(trial)
    shown.state = TrialState.RUNNING
    return shown


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choices):
        return CategoricalDistribution(dimension.values)
    if isinstance(dimension.low, int):
        return IntDistribution(dimension.low, int(dimension.high), dimension.log, int(dimension.step or 1))
    return FloatDistribution(dimension.low, dimension.high, dimension.log, dimension.step)

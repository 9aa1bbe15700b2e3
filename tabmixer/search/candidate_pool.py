"""The bounded pool of trained trials, and the ensemble that is selected from it."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tabmixer.data.dataset import Array
from tabmixer.model.pack import Pack
from tabmixer.model.threads import torch_threads
from tabmixer.runs.candidates import Candidate, Candidates
from tabmixer.runs.trial_record import FINISHED, Origin, TrialRecord
from tabmixer.search.selection import (
    GreedyEnsembleSelector,
    Selection,
    ensemble_kl,
    greedy_selection,
    sample_screening_rows,
)
from tabmixer.search.study import Study
from tabmixer.search.trial import TrialReport
from tabmixer.spec.settings import ConfirmSettings

MAX_SPARE_CANDIDATES = 32
MAX_SPARE_BYTES = 256 * 2**20
"""These two bound the pool, apart from the pinned candidates: the ensemble's trials and the finalists."""


class CandidatePool:
    def __init__(
        self,
        candidates: Candidates,
        study: Study,
        targets: Array,
        confirm: ConfirmSettings,
        weights: Array | None = None,
    ) -> None:
        """`targets` and `weights` are those of the rows that candidates have out-of-fold predictions for."""
        self.candidates = candidates
        self._study = study
        self._confirm = confirm
        self._targets = torch.tensor(targets).float()
        self._weights = None if weights is None else torch.tensor(weights).float()
        # A killed command may have left the model of a trial that the study never saw end.
        candidates.keep_only({trial.number for trial in study.get_trials(*FINISHED)})
        self._pinned_count = 0
        self._pinned_bytes = 0
        self._admission_kl = 0.0
        self._screening: GreedyEnsembleSelector[int] | None = None
        """These two are from the last eviction: the worst KL kept by rank, and the selection among all kept."""

    def would_admit(self, trial: int, report: TrialReport) -> bool:
        """False if the next eviction would only drop the trial again, as it would most trials of a long search."""
        if report.screening_predictions is None:
            return False
        is_in_portfolio = self._study.get_trial(trial).origin is Origin.PORTFOLIO
        if self._screening is None or is_in_portfolio or (report.curve.best_kl or 0.0) <= self._admission_kl:
            return True
        # More threads would spin, on the workers' cores.
        with torch_threads(1):
            return self._screening.can_improve_ensemble(report.screening_predictions)

    def add(self, trial: int, candidate: Candidate) -> None:
        """A full pool first evicts half of its spare candidates, so that selection runs rarely."""
        spare_bytes = sum(existing.size for existing in self.candidates.values()) + candidate.size - self._pinned_bytes
        with torch_threads(1):
            is_full = len(self.candidates) - self._pinned_count >= MAX_SPARE_CANDIDATES or spare_bytes > MAX_SPARE_BYTES
            if is_full and self.candidates:
                self._evict_candidates()
            self.candidates.put(trial, candidate)

    def replace_members(self, trial: int, pack: Pack, seed: int) -> None:
        """With members that trained on all rows."""
        self.candidates.put(trial, replace(self.candidates[trial], pack=pack, seed=seed, on_all_rows=True))

    def get_ensemble(self) -> Selection[int]:
        """It is recorded in the study, and selected again only when the candidates or `confirm.ensemble` change."""
        trials = sorted(self.candidates)
        max_size = self._confirm.ensemble
        recorded = self._study.attributes.get("ensemble")
        if recorded and recorded["among"] == trials and recorded.get("most", max_size) == max_size:
            votes = dict(recorded["votes"])
            return Selection(votes, ensemble_kl(self._get_predictions(votes), votes, self._targets, self._weights))
        selection = self.select_ensemble(trials)
        recorded = {"votes": list(selection.votes.items()), "among": trials, "most": max_size}
        self._study.set_attribute("ensemble", recorded)
        return selection

    def select_ensemble(self, trials: Collection[int]) -> Selection[int]:
        return greedy_selection(self._get_predictions(trials), self._targets, self._confirm.ensemble, self._weights)

    def get_oof_predictions(self, selection: Selection[int]) -> Array:
        """(rows, labels): each row predicted by the members that did not train on it, under their own noise."""
        predictions = [self.candidates[trial].held_out[0].numpy() for trial in selection.votes]
        return np.average(predictions, axis=0, weights=selection.shares)

    def _evict_candidates(self) -> None:
        finalists = self._study.get_ranked_trials()[: self._confirm.finalists]
        winner = self._study.attributes.get("winner", {}).get("trial")
        predictions = self._get_predictions(sorted(self.candidates))
        votes = GreedyEnsembleSelector(predictions, self._targets, self._confirm.ensemble, self._weights).votes
        kept = {*votes, *(trial.number for trial in finalists), winner} & self.candidates.keys()
        self._pinned_count = len(kept)
        self._pinned_bytes = sum(self.candidates[trial].size for trial in kept)
        free_bytes = MAX_SPARE_BYTES // 2
        kept_by_rank = list(finalists)
        spare_trials = [self._study.get_trial(number) for number in sorted(self.candidates.keys() - kept)]
        for trial in sorted(spare_trials, key=_get_eviction_key)[: MAX_SPARE_CANDIDATES // 2]:
            if (free_bytes := free_bytes - self.candidates[trial.number].size) >= 0:
                kept.add(trial.number)
                kept_by_rank += [] if trial.origin is Origin.PORTFOLIO else [trial]
        self.candidates.keep_only(kept)
        if len(finalists) == self._confirm.finalists:
            self._admission_kl = max(trial.value or 0.0 for trial in kept_by_rank)
            self._screening = self._build_screening()

    def _build_screening(self) -> GreedyEnsembleSelector[int]:
        predictions = self._get_predictions(sorted(self.candidates))
        samples = {trial: sample_screening_rows(by_bank[:1]) for trial, by_bank in predictions.items()}
        targets = self._targets if self._weights is None else self._targets * self._weights[:, None]
        return GreedyEnsembleSelector(samples, sample_screening_rows(targets), self._confirm.ensemble)

    def _get_predictions(self, trials: Collection[int]) -> dict[int, Tensor]:
        return {trial: self.candidates[trial].held_out for trial in trials}


def _get_eviction_key(trial: TrialRecord) -> tuple[bool, float]:
    """Lowest is kept longest. The portfolio's trials differ most from each other, so even weak ones stay useful."""
    return trial.origin is not Origin.PORTFOLIO, trial.value or 0.0

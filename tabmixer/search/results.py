"""What a search leaves beside its study: the model, its one test score, and the tables."""

import platform
from collections import Counter
from contextlib import suppress
from dataclasses import asdict, fields
from importlib.metadata import version
from statistics import pstdev
from typing import Any

import pandas as pd
from optuna.trial import TrialState

from tabmixer import metrics
from tabmixer.atomic import write_atomically
from tabmixer.errors import InputError, RunError
from tabmixer.model.saving import SavedModel, save_model
from tabmixer.runs.arrays import save_arrays
from tabmixer.runs.best_file import best_yaml
from tabmixer.runs.commands import Command, get_commands
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import EnsembleRun, EnsembleSummary, Finalist, Invocation, Stage, Stages, Summary, Winner
from tabmixer.runs.trial_record import FINISHED, Origin, TrialRecord
from tabmixer.runs.verdict import test_scores, verdict
from tabmixer.search.baselines import BaselineScores
from tabmixer.search.candidate_pool import CandidatePool
from tabmixer.search.confirm.finalists import winner_of
from tabmixer.search.confirm.limit import find_confirmation_limit
from tabmixer.search.confirm.plan import Plan
from tabmixer.search.intervals import calibrated, intervals_on_test_rows
from tabmixer.search.learned import learned, probe_of
from tabmixer.search.rows import SplitData
from tabmixer.search.scoring import diagnostics, held_out_mean_predictor_kl, label_errors, scores_on_test_rows
from tabmixer.search.selection import Selection
from tabmixer.search.study import Study
from tabmixer.spec.settings import Options, Settings
from tabmixer.version import VERSION
from tabmixer.workers.interrupts import defer_interrupts

_TRIAL_COLUMNS = "origin", "ended", "best_epoch", "epochs", *metrics.METRICS
_LAST_TRIAL_COLUMNS = "fold_kl", "parameters", "seconds", "retry_of", "worker"
_RESULT_FIELDS = {"trials", "finalists", "ensemble", "test", "missing_baselines", "test_file"}
"""A command that changes none of these fields of the summary is not recorded."""


def publish(
    folder: RunFolder,
    study: Study,
    pool: CandidatePool,
    finalists: list[Finalist],
    data: SplitData,
    baselines: BaselineScores,
    settings: Settings,
    options: Options,
) -> Summary:
    if (winner := winner_of(finalists)) is None:
        reasons = "; ".join(f"trial {finalist.trial} {finalist.problem}" for finalist in finalists)
        raise RunError(f"no trial could be confirmed ({reasons}), so there is no model. Raise --trials.")
    best = settings.space.values(study.get_trial(winner.trial).params) | {"epochs": winner.epochs}
    # A time budget can stop a trial while it is still pre-training.
    best["pretrain_epochs"] = min(best["pretrain_epochs"], winner.epochs - 1)
    chosen, dataset = pool.get_ensemble(), data.dataset
    packs = [pool.candidates[trial].pack for trial in chosen.votes]
    calibration, mean = calibrated(data.rows, held_out := pool.get_oof_predictions(chosen)), data.rows.mean_degrees
    model = SavedModel(packs, chosen.shares, best, data.encoding, mean, tuple(chosen.votes), calibration)
    test_scorings, predicted = 0, data.test_D
    if len(data.test_D):
        test_scorings = _count_look(study, data, pool, chosen)
        predicted, _ = model.predict_encoded(data.rows.test_X, device="cpu")
    previous_summary = None
    with suppress(InputError):
        previous_summary = Summary.load(folder)
    plan = Plan(settings, study.get_trials(*FINISHED), study.get_ranked_trials(), chosen.votes, data.rows.X.shape[1])
    summary = Summary(
        versions={"python": platform.python_version(), "tabmixer": VERSION, "torch": version("torch")},
        hardware=sorted({trial.hardware for trial in study.get_trials(*FINISHED)}),
        data=study.attributes["data"],
        weighted_by=None if dataset.weights is None else dataset.columns.weight or "sample_weight",
        ordered_by=None if dataset.times is None else dataset.columns.time or "times",
        command=settings.data.as_arguments(),
        invocation=_invocation(previous_summary, study, data, options),
        confirm=asdict(settings.confirm),
        trials_wanted=settings.trials,
        trials=Counter(trial.state.name.lower() for trial in study.get_trials()),
        winner=Winner(**winner.model_dump(), hyperparameters=best),
        finalists=finalists,
        confirmation_limit=find_confirmation_limit(plan, finalists, options.time_budget is not None),
        ensemble=_about_the_ensemble(pool, chosen),
        stages=_stages(study, pool, chosen),
        held_out_mean_predictor_kl=held_out_mean_predictor_kl(data.rows),
        **scores_on_test_rows(data, predicted, baselines),
        label_errors=label_errors(data, predicted, baselines, pool),
        learned=learned(probe_of(model, pool, data), data),
        category_counts={name: len(values) for name, values in data.encoding.categories.items()},
        intervals=intervals_on_test_rows(calibration, data, held_out, predicted),
        test_scorings=test_scorings,
        test_rows=data.test_rows.tolist(),
        test_groups=None if data.test_groups is None else len(set(data.test_groups)),
        test_file=data.test_file,
    )
    folder.require_own_results()
    with defer_interrupts():
        save_model(model, folder.model)
        own = pool.candidates.get(winner.trial)
        save_arrays(folder.diagnostics, diagnostics(own.pack if own else None, data, predicted)._asdict())
        write_atomically(folder.best, best_yaml(winner.trial, best, dataset.fingerprint))
        study.set_attribute("test_kl", {title: scores["kl"] for title, scores in test_scores(summary).items()})
        study.set_attribute("verdict", verdict(summary))
        for name, value in summary.model_dump(include={"winner", "finalists"}).items():
            study.set_attribute(name, value)
        _record_command(study, previous_summary, summary, options)
        # Last, so that a reader of this summary finds the study's attributes current.
        summary.save(folder)
    return summary


def _record_command(study: Study, previous_summary: Summary | None, summary: Summary, options: Options) -> None:
    result = summary.model_dump(include=_RESULT_FIELDS)
    if previous_summary and previous_summary.model_dump(include=_RESULT_FIELDS) == result:
        return
    values = {
        field.name: value if isinstance(value, int | float) else str(value)
        for field in fields(options)
        if field.name != "out" and (value := getattr(options, field.name)) != field.default
    }
    command = Command(
        data_arguments=summary.command,
        options=values,
        confirm=summary.confirm,
        trials=summary.trials_wanted,
    )
    commands = [*get_commands(study.attributes, previous_summary), command]
    study.set_attribute("commands", [entry.model_dump() for entry in commands])


def _invocation(previous_summary: Summary | None, study: Study, data: SplitData, options: Options) -> Invocation:
    earlier = previous_summary.invocation if previous_summary else Invocation()
    if previous_summary and previous_summary.finished_trials == len(study.get_trials(*FINISHED)):
        return earlier
    given: dict[str, Any] = {name: getattr(options, name) for name in ("slots", "trials_per_gpu", "folds_per_pass")}
    given["device"] = options.device != "auto" and options.device
    # Only the command that began the run has a use for it.
    given["backend"] = options.backend != "auto" and options.backend
    given["start_from"] = earlier.options.get("start_from", str(options.start_from or ""))
    return Invocation(
        options={name: value for name, value in given.items() if value},
        has_groups=data.dataset.groups is not None,
        had_time_budget=earlier.had_time_budget or options.time_budget is not None,
    )


def _about_the_ensemble(pool: CandidatePool, chosen: Selection[int]) -> EnsembleSummary:
    parts = {trial: pool.candidates[trial] for trial in chosen.votes}
    runs = [
        EnsembleRun(trial=trial, seed=one.seed, share=share, members=len(one.pack), on_all_rows=one.on_all_rows)
        for (trial, one), share in zip(parts.items(), chosen.shares, strict=True)
    ]
    members, spread = sum(len(one.pack) for one in parts.values()), pstdev(chosen.bank_kl)
    return EnsembleSummary(members=members, held_out_kl=chosen.held_out_kl, bank_spread=spread, runs=runs)


def _stages(study: Study, pool: CandidatePool, chosen: Selection[int]) -> Stages:
    """What the portfolio reached alone, beside the whole search."""

    def stage(trials: list[TrialRecord], selection: Selection[int] | None) -> Stage:
        return Stage(
            trials=len(trials),
            sampled=sum(trial.origin is Origin.SAMPLED for trial in trials),
            pruned=sum(trial.state == TrialState.PRUNED for trial in trials),
            seconds=round(sum(trial.seconds for trial in trials), 3),
            best_kl=min((trial.value for trial in trials if trial.value is not None), default=None),
            ensemble_kl=selection.held_out_kl if selection else None,
        )

    finished = study.get_trials(*FINISHED)
    portfolio = [trial for trial in finished if trial.origin is Origin.PORTFOLIO]
    held = [trial.number for trial in portfolio if trial.number in pool.candidates]
    return Stages(
        portfolio=stage(portfolio, pool.select_ensemble(held) if held else None),
        search=stage(finished, chosen),
        retraining_seconds=round(study.attributes.get("retraining_seconds", 0), 3),
    )


def write_trials(folder: RunFolder, study: Study, settings: Settings) -> None:
    about = study.attributes
    confirmed = {finalist["trial"]: finalist["confirmed_kl"] for finalist in about.get("finalists", [])}
    rows = [
        {
            "number": trial.number,
            "state": trial.state.name,
            "value": trial.value,
            "confirmed_kl": confirmed.get(trial.number),
            "winner": trial.number == about.get("winner", {}).get("trial"),
            **settings.space.values(trial.params),
            **{name: attributes.get(name) for name in _TRIAL_COLUMNS + _LAST_TRIAL_COLUMNS},
        }
        for trial in study.get_trials()
        for attributes in [trial.to_attributes()]
    ]
    if rows:
        write_atomically(folder.trials, pd.DataFrame(rows, dtype=object).to_csv(index=False).encode())


def _count_look(study: Study, data: SplitData, pool: CandidatePool, chosen: Selection[int]) -> int:
    """How many different models the test rows have scored. Counted before the look, so that a crash cannot hide one."""
    shares = zip(chosen.votes, chosen.shares, strict=True)
    parts = sorted([trial, share, pool.candidates[trial].is_refitted] for trial, share in shares)
    # A rerun changes the model of a trial, but not its number.
    parts = [[*part, count] if (count := study.get_trial(int(part[0])).rerun_count) else part for part in parts]
    tested, model = study.attributes.get("tested_models", []), [data.test_key, parts]
    if model not in tested:
        tested = [*tested, model]
        with defer_interrupts():
            study.set_attribute("tested_models", tested)
    # A run that draws its own test rows has no others.
    return sum(not data.test_key or one[0] == data.test_key for one in tested)

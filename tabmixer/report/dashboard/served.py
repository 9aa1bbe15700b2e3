"""How what `tabmixer dashboard` serves differs from plain optuna-dashboard. study.db itself stays as it is."""

import copy
import html
import re
from collections import Counter
from contextlib import suppress
from importlib.resources import files
from typing import Any

from optuna.storages import RDBStorage
from optuna.study._frozen import FrozenStudy
from optuna.trial import FrozenTrial, TrialState

from tabmixer.errors import InputError
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Summary
from tabmixer.runs.trial_record import FINISHED

_LONGEST_LIST, _LONGEST_TEXT = 5, 200
_CONTOUR_TRIALS = re.compile(rb'(\w+\.trials)(:\[\],\w+=\w+\.filter\(\w+=>\{return"Complete")')
_FIRST_TRIAL_TO_FETCH = re.compile(rb'\.findIndex\(\w+=>\["Running","Waiting"\]\.includes\(\w+\.state\)\)')


class ReadableStorage(RDBStorage):
    """Names the study after its run, shortens the trials' attributes, and marks the confirmed winner."""

    title = ""
    run_directory: RunFolder

    def get_all_studies(self) -> list[FrozenStudy]:
        studies = super().get_all_studies()
        for study in studies:
            study.study_name = self.title or study.study_name
        return studies

    def get_all_trials(self, study_id: int, *arguments: Any, **options: Any) -> list[FrozenTrial]:
        result = self.read_result(study_id)
        trials = super().get_all_trials(study_id, *arguments, **options)
        return [_readable(trial, _format_winner_mark(trial, result)) for trial in trials]

    def read_result(self, study_id: int) -> dict[str, Any]:
        """The `verdict` and the `winner`, and whether they cover all trials so far (`is_current`)."""
        summary = None
        # First, because a search writes its summary after the study's attributes.
        with suppress(InputError):
            summary = Summary.load(self.run_directory)
        attributes = self.get_study_user_attrs(study_id)
        # Optuna's `get_n_trials` would load every trial.
        query = "select state, count(*) from trials where study_id = ? group by state"
        with self.engine.connect() as connection:
            counts = Counter({TrialState[state]: n for state, n in connection.exec_driver_sql(query, (study_id,))})
        finished_count = sum(counts[state] for state in FINISHED)
        running_count = counts[TrialState.RUNNING]
        return {
            "study_id": study_id,
            "verdict": attributes.get("verdict", ""),
            "winner": attributes.get("winner", {}),
            "is_current": summary is not None and summary.finished_trials == finished_count and not running_count,
        }


def patch_page(page: bytes, title: str) -> bytes:
    """Adds `title`, and the banner's style."""
    # The script gets an address of its own, since a browser may have kept plain optuna-dashboard's.
    page = page.replace(b"bundle.js", b"bundle.js?tabmixer")
    page = page.replace(b"</style>", _read_template("dashboard.css") + b"</style>", 1)
    return page.replace(b"<title>", f"<title>{html.escape(title)}: ".encode(errors="replace"))


def patch_script(script: bytes) -> bytes:
    # Version 0.21 takes a contour's positions from all trials but its scores from the complete ones.
    script = _CONTOUR_TRIALS.sub(rb'\1.filter(trial=>"Complete"===trial.state)\2', script)
    # It also never fetches a finished trial again, though that can become the winner or be trained further.
    script = _FIRST_TRIAL_TO_FETCH.sub(b".findIndex(()=>true)", script)
    # The page's Content-Security-Policy allows no inline script.
    return script + b"\n;" + _read_template("dashboard.js")


def _read_template(file_name: str) -> bytes:
    return (files("tabmixer.report") / "templates" / file_name).read_bytes()


def _format_winner_mark(trial: FrozenTrial, result: dict[str, Any]) -> str:
    is_winner = trial.number == result["winner"].get("trial")
    if not result["is_current"]:
        return "★ winner of an earlier command" if is_winner else "undecided"
    if not is_winner:
        return "no"
    return "★ winner, not confirmed" if result["winner"].get("problem") else "★ confirmed winner"


def _readable(trial: FrozenTrial, winner_mark: str) -> FrozenTrial:
    shown = copy.copy(trial)
    # The curve is left to the chart of intermediate values.
    about = {name: _short(value) for name, value in trial.user_attrs.items() if name != "curve"}
    shown.user_attrs = {"winner": winner_mark, **about}
    return shown


def _short(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.5g}")
    if isinstance(value, list):
        return ", ".join(str(_short(one)) for one in value[:_LONGEST_LIST]) + ", …" * (len(value) > _LONGEST_LIST)
    # A traceback says what went wrong in its last line.
    return value.strip().rpartition("\n")[2][:_LONGEST_TEXT] if isinstance(value, str) else value

"""Why a confirmation had fewer finalists, seeds or folds than its settings ask for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tabmixer.runs.summary import ConfirmationLimit, Finalist
from tabmixer.search.confirm.plan import Plan
from tabmixer.search.confirm.rerun import NO_TIME, ConfirmJob


def find_confirmation_limit(
    plan: Plan, finalists: Sequence[Finalist], has_time_budget: bool
) -> ConfirmationLimit | None:
    """None if `finalists` cover every confirmation job that `plan.settings` asks for."""
    completed = {finalist.trial: (finalist.folds, finalist.seeds) for finalist in finalists}
    failed_trials = {finalist.trial for finalist in finalists if finalist.has_failed}

    def is_completed(share: float) -> bool:
        settings = replace(plan.settings, confirm=replace(plan.settings.confirm, share=share))
        jobs = [job for job in replace(plan, settings=settings).jobs() if isinstance(job, ConfirmJob)]
        seed_counts = Counter(job.number for job in jobs)
        return all(
            job.number in failed_trials or completed.get(job.number, (0, 0)) >= (job.folds, seed_counts[job.number])
            for job in jobs
        )

    if is_completed(share=1):
        return None
    if is_completed(plan.settings.confirm.share):
        return "share"
    has_error = any(finalist.problem not in ("", NO_TIME) and not finalist.has_failed for finalist in finalists)
    return "time_budget" if has_time_budget and not has_error else "error"

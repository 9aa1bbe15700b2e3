"""A search as a user sees it: its progress, its report and its closing tables."""

import gc
import pickle
import sys
from typing import Any

from tabmixer.cli.output import exit_code, prepare_process
from tabmixer.data.dataset import Dataset
from tabmixer.spec.settings import Options, Settings
from tabmixer.workers.budget import TimeBudget
from tabmixer.workers.interrupts import handle_interrupts
from tabmixer.workers.ray.runtime import prepare_workers


def search_and_report(dataset: Dataset, settings: Settings, options: Options, budget: TimeBudget, test: Any) -> None:
    """Each import comes as late as it can, so that none keeps the first trial waiting."""
    # At the default threshold, collecting garbage takes a quarter of the time that the imports do.
    gc.set_threshold(100_000)
    from tabmixer.cli.progress import progress_display
    from tabmixer.search.driver import run_search

    with progress_display() as reporter:
        for note in dataset.notes:
            reporter.log_info(note)
        summary = run_search(dataset, settings, options, budget, reporter, test)
    from tabmixer.cli.closing import print_summary
    from tabmixer.report.advice import describe_next_search
    from tabmixer.report.page import write_page
    from tabmixer.report.run import read_run
    from tabmixer.runs.folder import RunFolder

    write_page(run := read_run(RunFolder(options.out)))
    print_summary(summary, options.out, describe_next_search(run))


def _search_for_tune() -> None:
    """`tabmixer.tune` starts this module, with its request on standard input."""
    dataset, settings, options, test = pickle.load(sys.stdin.buffer)
    with handle_interrupts():
        prepare_workers(options.address)
        search_and_report(dataset, settings, options, TimeBudget(options.time_budget), test)


if __name__ == "__main__":
    prepare_process()
    sys.exit(exit_code(_search_for_tune, resumes=True))

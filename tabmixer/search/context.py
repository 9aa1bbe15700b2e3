"""What the phases of one command share."""

from collections.abc import Callable
from dataclasses import dataclass

from tabmixer.search.candidate_pool import CandidatePool
from tabmixer.search.study import Study
from tabmixer.search.time_allocation import TimeAllocation
from tabmixer.spec.settings import Settings
from tabmixer.workers.progress import ProgressReporter


@dataclass(frozen=True)
class SearchContext:
    study: Study
    pool: CandidatePool
    settings: Settings
    time: TimeAllocation
    reporter: ProgressReporter
    get_slot_count: Callable[[], int] = lambda: 1
    """The slots that exist at present."""

"""Recording the commands that changed a run's result."""

from pathlib import Path

from tabmixer.runs.commands import get_commands
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Summary
from tabmixer.search.results import _record_command
from tabmixer.spec.settings import Options
from tests.search.driving import open_driver
from tests.support import ROOT

OLD_SUMMARY = Summary.load(RunFolder(ROOT / "tests" / "formats" / "3-table"))


def test_each_command_that_changes_the_result_is_recorded_after_the_inferred_one_of_an_old_run(tmp_path):
    extended = OLD_SUMMARY.model_copy(update={"trials": {"complete": 9}, "trials_wanted": 20})
    with open_driver(tmp_path) as driver:
        _record_command(driver.study, OLD_SUMMARY, extended, Options(tmp_path, 90.5, slots=1, start_from=Path("old")))
        _record_command(driver.study, extended, extended, Options(tmp_path, slots=2))
    with open_driver(tmp_path) as driver:
        inferred, recorded = get_commands(driver.study.attributes, extended)
    assert (inferred.is_inferred, inferred.trials) == (True, OLD_SUMMARY.finished_trials)
    assert (recorded.is_inferred, recorded.trials) == (False, 20)
    assert recorded.options == {"time_budget": 90.5, "slots": 1, "start_from": "old"}

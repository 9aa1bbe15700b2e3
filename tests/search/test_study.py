import math
import sqlite3
import threading
import time
from contextlib import closing
from datetime import datetime

import optuna
import pytest
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.pruners import SuccessiveHalvingPruner
from optuna.trial import TrialState

from tabmixer.errors import InputError
from tabmixer.runs import journal
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.stop_reasons import StopReason
from tabmixer.runs.study_file import StudyFile
from tabmixer.runs.trial_record import Origin
from tabmixer.search.study import create_study, open_study
from tabmixer.search.trial import TrialReport
from tabmixer.spec.settings import AshaSettings

ASHA = AshaSettings(min_epochs=5, max_epochs=45)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "100% odd? #name").mkdir()
    create_study(tmp_path / "100% odd? #name" / "study.db", {})
    return tmp_path / "100% odd? #name" / "study.db"


def report_of(kls, first_epoch=1, stop_reason=None):
    report = TrialReport(parameter_count=1, stop_reason=stop_reason)
    for epoch, kl in enumerate(kls, first_epoch):
        report.curve.add(epoch, [kl])
    return report


def survives(study, kls, first_epoch=1):
    should_prune = study.should_prune(study.start_trial({}, {}).number, report_of(kls, first_epoch).curve)
    study.commit()
    return not should_prune


def test_asha_judges_the_best_value_so_far_at_rungs_only_and_remembers_across_a_restart(path):
    with open_study(path, ASHA) as study:
        assert survives(study, [9, 9, 9, 9, 2])
    with open_study(path, ASHA) as study:
        assert survives(study, [9, 9, 9, 9])
        assert not survives(study, [9, 9, 9, 9, 3])
        assert survives(study, [9, 1, 9, 9, 9])


@examples(max_examples=5, deadline=None)
@given(st.integers(2, 4), st.lists(st.tuples(st.integers(0, 5), st.integers(1, 9)), min_size=30, max_size=60))
def test_asha_decides_and_records_as_optunas_own_pruner_does(tmp_path_factory, reduction, reports):
    asha, path = AshaSettings(1, 17, reduction), tmp_path_factory.mktemp("asha") / "study.db"
    theirs, slots = optuna.create_study(pruner=SuccessiveHalvingPruner(1, reduction)), {}
    create_study(path, {})
    with open_study(path, asha) as study:
        for slot, kl in reports:
            trial, report, rungs = slots.pop(slot, None) or (theirs.ask(), report_of([]), asha.rungs())
            number = trial.number if report.curve.kl else study.start_trial({}, {}).number
            report.curve.add(rungs.pop(0), [kl])
            trial.report(report.curve.best_kl, report.curve.last_epoch)
            is_pruned = study.should_prune(number, report.curve)
            assert is_pruned == trial.should_prune()
            if rungs and not is_pruned:
                slots[slot] = trial, report, rungs
        assert [study.get_optuna_trial(trial.number).system_attrs for trial in study.get_trials()] == [
            trial.system_attrs for trial in theirs.trials
        ]


def test_optuna_reads_every_event_at_once_just_as_the_study_holds_it(path, monkeypatch, request):
    request.addfinalizer(time.tzset)
    request.addfinalizer(monkeypatch.undo)
    monkeypatch.setenv("TZ", "XYZ-9")
    time.tzset()
    kinds = {
        "a": FloatDistribution(0.1, 1, log=True),
        "b": IntDistribution(1, 9),
        "c": CategoricalDistribution([1, "x"]),
    }

    def assert_same():
        study.commit()
        file = StudyFile(RunFolder(path.parent))
        assert file.get_trials() == study.get_trials()
        assert file.storage.get_all_trials(file.id) == [study.get_optuna_trial(t.number) for t in study.get_trials()]

    with open_study(path, ASHA) as study:
        for stop_reason in StopReason.TIME_BUDGET, StopReason.ASHA, StopReason.ERROR:
            number = study.start_trial({"a": 0.3, "b": 2, "c": "x"}, kinds, Origin.PORTFOLIO, retry_of=0).number
            assert_same()
            study.should_prune(number, report_of([5, 4, 3, 2, 1]).curve)
            assert_same()
            if stop_reason == StopReason.ERROR:
                trial = study.fail_trial(number, stop_reason, "'); --")
            else:
                trial = study.finish_trial(number, report_of([5, 4, 3, 2, 1, 0.5, 7], 1, stop_reason), "")
            assert_same()
            assert abs((datetime.now() - trial.end_time).total_seconds()) < 3000
        assert [trial.value for trial in study.get_trials()] == [0.5, 0.5, None]
        rerun = study.finish_trial(0, report_of([5, 4, 3, 2, 1, 0.5, 0.2, 9], 1, StopReason.MAX_EPOCHS), "")
        assert_same()
        assert (rerun.value, rerun.rerun_count, rerun.origin) == (0.2, 1, Origin.PORTFOLIO)


def test_a_write_that_fails_midway_leaves_nothing_of_itself(path):
    with open_study(path, ASHA) as study:
        number = study.start_trial({}, {}).number
        study.commit()
        with pytest.raises(TypeError):
            study.finish_trial(number, report_of([1], 1, StopReason.MAX_EPOCHS), worker_description=object())
        study.start_trial({}, {})
    file = StudyFile(RunFolder(path.parent))
    trial = file.storage.get_all_trials(file.id)[number]
    assert (trial.state, trial.intermediate_values) == (TrialState.RUNNING, {})


def test_a_rung_passed_in_pretraining_is_judged_at_the_first_score(path):
    with open_study(path, ASHA) as study:
        assert survives(study, [2] * 5)
        assert not survives(study, [3], first_epoch=9)


def test_a_failed_trial_no_longer_competes(path):
    with open_study(path, ASHA) as study:
        assert survives(study, [1] * 5)
    with open_study(path, ASHA) as study:
        study.fail_running_trials()
        assert study.get_trials()[0].stop_reason == "interrupted"
        assert survives(study, [2] * 5)


def test_a_long_curve_is_thinned_but_keeps_its_last_point(path):
    with open_study(path, ASHA) as study:
        report = report_of([1 / epoch for epoch in range(1, 501)], 1, StopReason.MAX_EPOCHS)
        study.finish_trial(study.start_trial({}, {}).number, report, "")
        trial = study.get_optuna_trial(0)
    assert len(trial.intermediate_values) < 20
    assert trial.value == trial.intermediate_values[500] == 1 / 500
    assert len(trial.user_attrs["curve"]) == 500


def test_a_trial_that_diverges_late_has_no_value_and_cannot_win(path):
    with open_study(path, ASHA) as study:
        trial = study.finish_trial(study.start_trial({}, {}).number, report_of([0.001], 1, StopReason.DIVERGED), "")
        assert (trial.state, trial.value, study.get_ranked_trials()) == (TrialState.PRUNED, None, [])
        assert math.isnan(study.get_optuna_trial(0).intermediate_values[2])


def test_other_files_are_refused_and_left_as_they_are(path, tmp_path):
    with open_study(path, ASHA) as study:
        study.set_attribute("format_version", 99)
    for name in "optuna", "sqlite", "text":
        (tmp_path / name).mkdir()
    optuna.create_study(storage=f"sqlite:///{tmp_path}/optuna/study.db")
    with closing(sqlite3.connect(tmp_path / "sqlite" / "study.db")) as database:
        database.execute("create table patients (name)")
    (tmp_path / "text" / "study.db").write_text("not a database" * 99)
    refusals = {
        path.parent: "format 99",
        tmp_path / "optuna": "not written by tabmixer",
        tmp_path / "sqlite": "no such table",
        tmp_path / "text": "file is not a database",
    }
    for folder, message in refusals.items():
        before = (folder / "study.db").read_bytes()
        with pytest.raises(InputError, match=f"study.db .*{message}"):
            StudyFile(RunFolder(folder))
        assert (folder / "study.db").read_bytes() == before


def reading_all_along(path):
    database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    database.execute("begin")
    database.execute("select * from studies").fetchall()
    return closing(database)


def test_a_reader_holds_up_no_write(path, monkeypatch):
    monkeypatch.setattr(journal, "_is_local", lambda _: True)
    with open_study(path, ASHA) as study, reading_all_along(path):
        assert survives(study, [1] * 5)
    assert [file.name for file in path.parent.iterdir()] == ["study.db"]


def test_on_a_network_disk_a_write_waits_out_any_reader(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "_is_local", lambda _: False)
    monkeypatch.setattr("tabmixer.search.study.LOCK_WAIT_SECONDS", 0.02)
    create_study(tmp_path / "study.db", {})
    with open_study(tmp_path / "study.db", ASHA) as study, reading_all_along(tmp_path / "study.db") as reader:
        threading.Timer(0.5, reader.rollback).start()
        assert survives(study, [1] * 5)

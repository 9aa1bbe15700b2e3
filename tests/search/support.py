"""Running the real command in a process of its own, and looking at what it leaves."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import optuna
import psutil
from optuna.trial import TrialState

from tabmixer import load
from tabmixer.runs.trial_record import FINISHED
from tests.support import ROOT, make_data, write_mat

SPACE = """\
data: data.mat
trials: 10
validation: {folds: 3}
asha: {min_epochs: 2, max_epochs: 18}
confirm: {finalists: 2, seeds: 2, banks: 2}
space:
  depth: {low: 1, high: 3}
  width: [8, 16]
  learning_rate: {low: 1e-4, high: 3e-2, log: true}
  batch_size: 32
"""
SLOW = SPACE.replace("2, max_epochs: 18", "20, max_epochs: 60, patience: 60")
PATIENCE_SECONDS = 180
"""Only bounds a test that has gone wrong."""


class Search:
    """A folder with data and a space file, in which commands are run as a user would."""

    def __init__(self, folder, space=SPACE):
        self.folder, self.out = folder, folder / "results" / "space"
        (folder / "home").mkdir(parents=True)
        # Should the quiet start-up ever break, this file still keeps Ray from probing cloud addresses.
        (folder / "home" / "ray_bootstrap_config.yaml").write_text("{}")
        (folder / "space.yaml").write_text(space)
        write_mat(folder / "data.mat", *make_data())
        self.environment = os.environ | {
            "HOME": str(folder / "home"),
            "RAY_ADDRESS": "local",
            "TABMIXER_DATA": str(folder / "downloads"),
            "STARTED_BY_TEST": str(folder),
            "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
        }

    def command(self, *arguments, prelude=None):
        """`prelude` is Python to run in the driver first."""
        program = ["-m", "tabmixer.search"]
        if prelude:
            program = ["-c", f"{prelude}\nimport runpy; runpy.run_module('tabmixer.search', run_name='__main__')"]
        return [sys.executable, *program, "--space", self.folder / "space.yaml", *map(str, arguments)]

    @contextmanager
    def started(self, *arguments, prelude=None, **options):
        options = {"cwd": self.folder, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        command = self.command(*arguments, prelude=prelude)
        with subprocess.Popen(command, env=self.environment, start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                process.kill()

    def run(self, *arguments, code=0, **options):
        with self.started(*arguments, **options) as process:
            return finish(process, code)

    def study(self):
        return optuna.load_study(study_name="tabmixer", storage=f"sqlite:///{self.out}/study.db")

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def has_the_model_of(self, summary):
        model = load(self.out)
        same_trials = list(model.model_.trials) == [run["trial"] for run in summary["ensemble"]["runs"]]
        return same_trials and summary["winner"]["hyperparameters"].items() <= model.get_params().items()

    def count(self, *states):
        if not (self.out / "study.db").exists():
            return 0
        with closing(sqlite3.connect(self.out / "study.db", timeout=60)) as database:
            return sum(state in states for (state,) in database.execute("select state from trials"))

    def finished(self):
        return {t.number: (t.params, t.value) for t in self.study().get_trials(states=FINISHED)}

    def processes(self):
        """All that these commands have started and that still runs."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                # Ray's agents overwrite their environment with their titles, but keep the working folder.
                if process.environ().get("STARTED_BY_TEST") == str(self.folder) or process.cwd() == str(self.folder):
                    found.append(process)
        return found

    def assert_whole(self, trials, kept=None):
        """The count is exact, nothing is lost or left running, and only marked retries repeat a configuration."""
        every, finished = self.study().trials, self.finished()
        assert len(finished) == trials
        assert (kept or {}).items() <= finished.items()
        assert all(trial.state.is_finished() for trial in every)
        firsts = [trial.params for trial in every if "retry_of" not in trial.user_attrs]
        for configurations in firsts, [params for params, _ in finished.values()]:
            assert len({tuple(sorted(params.items())) for params in configurations}) == len(configurations)
        for retry in (trial for trial in every if "retry_of" in trial.user_attrs):
            failed = every[retry.user_attrs["retry_of"]]
            assert (failed.state, failed.params) == (TrialState.FAIL, retry.params)


def midway(search, trials=2):
    wait_until(lambda: search.count("COMPLETE", "PRUNED") >= trials)
    return search.finished()


def failures(search):
    return [trial.user_attrs for trial in search.study().get_trials(states=[TrialState.FAIL])]


def workers(search):
    found = []
    for process in search.processes():
        with suppress(psutil.Error):
            if " ".join(process.cmdline()).startswith(("ray::Worker", "ray::ResourceTrainable")):
                found.append(process)
    return found


def finish(process, code=0):
    """The command's whole output, once it has ended with `code`."""
    out, err = process.communicate(timeout=PATIENCE_SECONDS)
    assert process.returncode == code, out + err
    assert code == 1 or "Traceback" not in out + err
    return out + err


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result

"""Run folders with made-up results, the commands that show them, and reading a report without a browser."""

import argparse
import html
import json
import os
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing, contextmanager
from datetime import datetime, timedelta

import numpy as np
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution, distribution_to_json

from tabmixer import metrics
from tabmixer.cli.commands import search
from tabmixer.report import write_report
from tabmixer.runs.commands import get_commands
from tabmixer.runs.folder import RunFolder
from tabmixer.runs.summary import Summary
from tests.support import ROOT

FORMAT_2 = ROOT / "tests" / "formats" / "2"
DIMENSIONS = {
    "depth": ("{low: 1, high: 8}", IntDistribution(1, 8)),
    "width": ("[64, 128, 256]", CategoricalDistribution([64, 128, 256])),
    "learning_rate": ("{low: 0.0001, high: 0.1, log: true}", FloatDistribution(1e-4, 0.1, log=True)),
}
ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}
_STATES = {
    "max_epochs": "COMPLETE",
    "time_budget": "COMPLETE",
    "asha": "PRUNED",
    "diverged": "PRUNED",
    "error": "FAIL",
    "": "RUNNING",
}


def copy_of_format_2(folder):
    return shutil.copytree(FORMAT_2, folder)


def made_up_run(folder, endings, varied=tuple(DIMENSIONS), epochs=27):
    """A trial for each of `endings`. The score depends on the learning rate alone, and is best at its upper end."""
    copy_of_format_2(folder)
    rng, scored = np.random.default_rng(0), []
    with closing(sqlite3.connect(folder / "study.db")) as database, database:
        for (table,) in database.execute("select name from sqlite_master where name glob 'trial*'").fetchall():
            database.execute(f"delete from {table}")
        for number, ended in enumerate(endings):
            inner = {"depth": int(rng.integers(1, 9)), "width": int(rng.integers(3))}
            inner["learning_rate"] = 10 ** rng.uniform(-4, -1)
            kl = 0.02 / inner["learning_rate"] ** 0.2
            _insert_trial(database, number, ended, {name: inner[name] for name in varied}, kl, epochs)
            if ended == "max_epochs":
                scored.append(
                    (kl, number, {name: DIMENSIONS[name][1].to_external_repr(inner[name]) for name in varied})
                )
    kl, number, params = min(scored)
    with editing_summary(folder) as summary:
        summary["trials"] = Counter(_STATES[ended].lower() for ended in endings)
        for finalist in summary["finalists"][0], summary["winner"]:
            finalist.update(trial=number, search_kl=kl, confirmed_kl=1.1 * kl)
        summary["winner"]["hyperparameters"].update(params)
    with editing_attribute(folder, "settings") as settings:
        settings.update({"space.learning_rate": 0.005, "asha.max_epochs": epochs})
        settings.update({f"space.{name}": DIMENSIONS[name][0] for name in varied})
    return folder


def _insert_trial(database, number, ended, inner_params, kl, epochs):
    """In SQL, since Optuna would take a minute over thousands."""
    start = datetime(2020, 1, 1) + timedelta(seconds=10 * number)
    times = str(start), str(start + timedelta(seconds=10)) if ended else None
    database.execute("insert into trials values (?, ?, 1, ?, ?, ?)", [number, number, _STATES[ended], *times])
    for name, value in inner_params.items():
        row = number, name, value, distribution_to_json(DIMENSIONS[name][1])
        database.execute("insert into trial_params values (null, ?, ?, ?, ?)", row)
    attributes = {"ended": ended, "detail": ""} if ended else {}
    if ended in ("max_epochs", "asha"):
        length = epochs if ended == "max_epochs" else min(epochs, 3)
        attributes |= {"epochs": length, "curve": [kl * (1 + 1 / epoch - 1 / length) for epoch in range(1, length + 1)]}
        database.execute("insert into trial_values values (null, ?, 0, ?, 'FINITE')", [number, kl])
    elif ended == "diverged":
        attributes |= {"epochs": 0, "curve": [], "detail": "the loss is not finite"}
    elif ended == "error":
        attributes |= {"detail": "Traceback (most recent call last):\nRuntimeError: <no luck>"}
    rows = [(number, key, json.dumps(value)) for key, value in attributes.items()]
    database.executemany("insert into trial_user_attributes values (null, ?, ?, ?)", rows)


def with_made_up_scores(folder):
    """Baselines and diagnostics whose values the tests can rely on."""
    with editing_summary(folder) as summary:
        ours, data = summary["test"], summary["data"]
        summary["baselines"] = {"knn": _baseline(ours, 1.4, k=10), "extra_trees": _baseline(ours, 1.05)}
    write_diagnostics(folder, [f"x{i}" for i in range(data["features"])], [f"y{i}" for i in range(data["labels"])])
    return folder


def _baseline(ours, factor, **settings):
    test = {
        name: value / factor if name in metrics.HIGHER_IS_BETTER else value * factor for name, value in ours.items()
    }
    gap, width = ours["kl"] - test["kl"], ours["kl"] / 10
    return {
        "test": test,
        "kl_difference": {"mean": gap, "interval_95": [gap - width, gap + width]},
        "settings": settings,
    }


def with_made_up_lessons(folder, features=("size", "city", "day"), labels=("yes", "no")):
    """What the model learned, and how its intervals did."""
    grids = {"number": [1.0, 30.0, 900.0], "text": list(features[:3]), "date": [0.0, 365.0, 365.5]}
    shares = dict(zip(labels, [[0.2, 0.5, 0.9], [0.8, 0.5, 0.1]], strict=True))
    with editing_summary(folder) as summary:
        summary["data"]["labels"] = 2
        summary["label_errors"] = {
            "labels": labels,
            "mean_degrees": [0.6, 0.4],
            "ours": [0.01, 0.04],
            "baselines": {"mean": [0.2, 0.3], "knn": [0.02, 0.03]},
        }
        summary["learned"] = {
            "rows": "test",
            "row_count": 300,
            "members": summary["ensemble"]["members"],
            "kl": 0.05,
            "untried_features": 0,
            "importances": [
                {"feature": name, "kl_increase": 0.1**rank, "standard_error": 0.01}
                for rank, name in enumerate(features)
            ],
            "effects": [
                {"feature": name, "kind": kind, "values": values, "shares": shares}
                for name, (kind, values) in zip(features, grids.items(), strict=False)
            ],
        }
        widths = {"width": 0.11, "constant_width": 0.15}
        summary["intervals"] = {"nominal": 0.9, "coverage": 0.885, "by_label": [0.86, 0.91], **widths}
    return folder


def write_diagnostics(folder, feature_names, label_names, rows=30, **arrays):
    rng = np.random.default_rng(0)
    truth, other = rng.dirichlet(np.ones(len(label_names)), (2, rows))
    made_up = {
        "truth": truth,
        "predicted": 0.8 * truth + 0.2 * other,
        "rows": 5 * np.arange(rows),
        "mean": truth.mean(0),
        "sigma": rng.uniform(0.2, 0.4, len(feature_names)),
    }
    np.savez(folder / "diagnostics.npz", feature_names=feature_names, label_names=label_names, **made_up | arrays)


@contextmanager
def editing_summary(folder):
    summary = json.loads((folder / "summary.json").read_text())
    yield summary
    (folder / "summary.json").write_text(json.dumps(summary))


@contextmanager
def editing_attribute(folder, key):
    with closing(sqlite3.connect(folder / "study.db")) as database:
        (text,) = database.execute("select value_json from study_user_attributes where key = ?", [key]).fetchone()
    value = json.loads(text)
    yield value
    set_attribute(folder, key, value)


def set_attribute(folder, key, value):
    with closing(sqlite3.connect(folder / "study.db")) as database, database:
        database.execute("update study_user_attributes set value_json = ? where key = ?", [json.dumps(value), key])


def record_commands(folder, *commands):
    """Each of `commands` overrides fields of a command with the summary's data, settings and number of trials."""
    summary = Summary.load(RunFolder(folder))
    (inferred,) = get_commands({}, summary)
    values = [inferred.model_dump() | {"is_inferred": False} | command for command in commands]
    with closing(sqlite3.connect(folder / "study.db")) as database, database:
        database.execute("insert into study_user_attributes values (null, 1, 'commands', ?)", [json.dumps(values)])


def parse_search_command(command):
    parser = argparse.ArgumentParser()
    search.add_command(parser.add_subparsers())
    return parser.parse_args(shlex.split(command)[1:])


def set_trial_attribute(folder, key, value):
    with closing(sqlite3.connect(folder / "study.db")) as database, database:
        database.execute("update trial_user_attributes set value_json = ? where key = ?", [json.dumps(value), key])


class Report:
    """Writes the report of `folder`, and takes it apart."""

    def __init__(self, folder):
        self.path = write_report(folder)
        self.source = self.path.read_text(encoding="utf-8").partition("</main>")[0]

    def text(self, part):
        """Of the element with this id, or of the `header`."""
        words = re.sub(r"<script.*?</script>|<[^>]*>", "", self._part(part), flags=re.DOTALL)
        return html.unescape(words if part == "space-file" else " ".join(words.split()))

    def charts(self, part):
        return [json.loads(text) for text in re.findall('application/json">(.*?)</script>', self._part(part))]

    def _part(self, part):
        pattern = "<(header)>(.*?)</header>" if part == "header" else rf'<(\w+) id="{part}"[^>]*>(.*?)</\1>'
        return re.search(pattern, self.source, re.DOTALL)[2]


@contextmanager
def running_dashboard(folder, on_first_line=None):
    """The command's process, and the address that it printed."""
    command = [sys.executable, "-m", "tabmixer", "dashboard", folder, "--port", "0"]
    with subprocess.Popen(
        command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            if on_first_line:
                on_first_line(process.stdout.readline())
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())
            assert address, process.stderr.read()
            yield process, address[0]
        finally:
            process.kill()

"""The report's Reproduce section, copied and run."""

import html
import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from tests.search.support import Search
from tests.support import make_data

pytestmark = pytest.mark.slow

# The general space, so that the repeat has to spell out what the first run left to the defaults.
SPACE = {"trials": 2, "validation": {"folds": 2}, "asha": {"max_epochs": 2}, "confirm": {"finalists": 1, "seeds": 1}}
DATA = """import pandas as pd
table = pd.read_csv("data/my rows.csv")
X, D, groups = table[list("abcdef")], table.filter(like="y "), table.patient
sample_weight, times = table["head count"], table.week
"""


@pytest.fixture
def run(tmp_path):
    environment, (X, D) = Search(tmp_path, json.dumps(SPACE)).environment, make_data()
    table = pd.DataFrame(X, columns=list("abcdef")).join(pd.DataFrame(D).add_prefix("y "))
    table = table.assign(patient=table.index // 5, week=table.index // 10, **{"head count": 1 + table.index % 3})
    table["-note"] = table.index % 7
    (tmp_path / "data").mkdir()
    table.to_csv(tmp_path / "data" / "my rows.csv", index=False)

    def in_a_shell(script):
        command = ["sh", "-c", f'tabmixer() {{ "$0" -m tabmixer "$@"; }}; {script}', sys.executable]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    def in_python(script):
        subprocess.run([sys.executable, "-c", DATA + script], cwd=tmp_path, env=environment, check=True)

    return {"shell": in_a_shell, "python": in_python}


def results(folder):
    summary = json.loads((folder / "summary.json").read_text())
    del summary["stages"]  # It holds times.
    return summary, json.loads((folder / "model" / "model.json").read_text())["weights"]


@pytest.mark.parametrize(
    ("language", "first"),
    [
        (
            "shell",
            "tabmixer search --space space.yaml --data 'data/my rows.csv' --labels 'y *'"
            " --ignore=-note --group patient"
            " --weight 'head count' --time-column week --seed 7 --slots 1 --out 'my run'",
        ),
        (
            "python",
            "import tabmixer; tabmixer.tune(X, D, 'space.yaml', groups=groups, sample_weight=sample_weight,"
            " times=times, seed=7, slots=1, out='my run')",
        ),
    ],
    ids=["command", "tune"],
)
def test_it_gives_the_same_run(tmp_path, run, language, first):
    run[language](first)
    page = (tmp_path / "my run" / "report.html").read_text()
    space_file, command = (
        html.unescape(re.search(f'<pre id="{name}">(.*?)</pre>', page, re.DOTALL)[1])
        for name in ("space-file", "command")
    )
    assert "did not record" not in page
    (tmp_path / "space.yaml").unlink()
    (tmp_path / "repeat.yaml").write_text(space_file)
    run[language](command)
    assert results(tmp_path / "my run-repeat") == results(tmp_path / "my run")
    summary, _ = results(tmp_path / "my run")
    assert summary["invocation"]["options"] == {"slots": 1}
    names = {"shell": ["head count", "week"], "python": ["sample_weight", "times"]}
    assert [summary["weighted_by"], summary["ordered_by"]] == names[language]

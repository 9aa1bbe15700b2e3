"""`--test` and `test_fraction: 0`, through the whole command."""

import numpy as np
import pytest

from tabmixer import load
from tabmixer.metrics import score
from tests.data.support import LABELS, mixed_frame
from tests.search.support import Search

pytestmark = pytest.mark.slow

FRAME = mixed_frame(90)
SPACE = """\
data: {path: train.csv, labels: "label_*", group: patient}
trials: 2
asha: {max_epochs: 6}
space: {depth: [1, 2], width: 8}
"""


@pytest.fixture
def search(tmp_path):
    FRAME[:60].to_csv(tmp_path / "train.csv", index=False)
    FRAME[60:].to_csv(tmp_path / "test.csv", index=False)
    return Search(tmp_path, SPACE)


def test_every_row_is_searched_and_a_test_file_can_come_later_without_changing_the_model(search):
    (search.folder / "space.yaml").write_text(SPACE + "validation: {test_fraction: 0}")
    console, untested, predicted = search.run(), search.summary(), load(search.out).predict(FRAME)
    assert "| no test rows, 5 folds |" in console
    assert "There are no test rows, and so there is no test score." in console
    assert (untested["test"], untested["test_rows"], untested["test_scorings"]) == (None, [], 0)
    assert "This search had no test rows" in (search.out / "report.html").read_text()
    assert len(np.load(search.out / "split.npz")["search_rows"]) == 60

    console, summary = search.run("--test", "test.csv"), search.summary()
    assert "| 30 test rows in test.csv, 5 folds |" in console
    assert "flatters" not in console
    np.testing.assert_array_equal(load(search.out).predict(FRAME), predicted)
    assert summary["test"] == pytest.approx(score(FRAME[LABELS][60:], predicted[60:]), rel=1e-5)
    assert (len(summary["baselines"]), summary["test_scorings"]) == (3, 1)
    assert "--test test.csv" in summary["command"]


def test_shared_rows_and_groups_are_pointed_out_and_a_bad_file_starts_nothing(search):
    FRAME[60:].drop(columns="dose").to_csv(search.folder / "bad.csv", index=False)
    assert "bad.csv: the model needs columns that are missing: 'dose'" in search.run("--test", "bad.csv", code=2)
    assert not (search.out / "study.db").exists()
    FRAME[57:].to_csv(search.folder / "test.csv", index=False)
    (search.folder / "space.yaml").write_text(SPACE.replace("group:", "test: test.csv, group:"))
    console, report = search.run("--out", search.out, cwd=search.folder / "home"), search.out / "report.html"
    for text in console, report.read_text():
        assert "In test.csv, 3 of the test rows are each also a row of the search data" in text
        assert "3 of the test rows are each also in a group of the search data" in text
    (search.folder / "space.yaml").write_text(SPACE)
    assert "--test counts as a test_fraction of 0" in search.run(code=2)

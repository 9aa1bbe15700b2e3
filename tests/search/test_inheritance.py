"""Rows that an earlier run has searched on never become test rows, however the table has changed."""

import numpy as np
import pytest

from tabmixer.data.source import DataSource
from tabmixer.runs.arrays import load_arrays, save_arrays
from tabmixer.runs.folder import RunFolder
from tabmixer.search.preparation import prepare_run
from tabmixer.spec.space_file import read_settings
from tests.data.support import numeric_frame, read, write

MORE_ROWS = numeric_frame(260)
FRAME = MORE_ROWS[:200]
CHANGES = {
    "a new column": lambda frame: frame.assign(height=frame.age**2),
    "a removed column": lambda frame: frame.drop(columns="dose"),
    "another unit": lambda frame: frame.assign(age=12 * frame.age),
    "a new column and more rows": lambda frame: MORE_ROWS.assign(height=1),
    "a new column and another order": lambda frame: frame.assign(height=1).sort_values("age"),
    "a new column and fewer rows": lambda frame: frame.assign(height=1)[::2],
}


def start_run(directory, frame, seed, start_from=None):
    """Returns the index labels of the test rows."""
    directory.mkdir()
    path = write(frame, directory.with_suffix(".csv"))
    settings = read_settings(None, data=DataSource(path), seed=seed)
    _, data = prepare_run(RunFolder(directory), read(path), settings, start_from, None)
    return set(frame.index[data.test_rows])


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_test_rows_stay_unseen_through_a_chain_of_runs(tmp_path, change):
    searched = set(FRAME.index) - start_run(tmp_path / "first", FRAME, seed=1)
    second = start_run(tmp_path / "second", changed := change(FRAME), seed=2, start_from=tmp_path / "first")
    third = start_run(tmp_path / "third", changed.assign(more=2), seed=3, start_from=tmp_path / "second")
    assert len(second) >= len(third) >= 10
    assert not second & searched
    assert third <= second


def test_a_run_of_format_3_is_matched_by_position(tmp_path):
    test_rows = start_run(tmp_path / "old", FRAME, seed=1)
    arrays = load_arrays(path := tmp_path / "old" / "split.npz", "")
    save_arrays(path, {name: arrays[name] for name in arrays.keys() - {"label_keys", "inherited_rows"}})
    assert start_run(tmp_path / "new", FRAME.assign(height=1), seed=2, start_from=tmp_path / "old") == test_rows


def test_unrelated_rows_are_all_unseen(tmp_path):
    start_run(tmp_path / "old", FRAME, seed=1)
    other = FRAME * np.random.default_rng(0).uniform(0.5, 1, FRAME.shape)
    assert start_run(tmp_path / "new", other, 2, tmp_path / "old") == start_run(tmp_path / "alone", other, 2)

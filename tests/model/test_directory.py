import shutil

import pytest

from tabmixer import load
from tabmixer.errors import InputError
from tabmixer.model.directory import check_model_destination, find_model_directory
from tests.support import ROOT


@pytest.mark.parametrize("name", ["2-table", "3-table"])
@pytest.mark.parametrize(
    "omitted", [(), ("summary.json", "model"), ("study.db",)], ids=["whole", "running", "no study"]
)
def test_a_run_directory_stands_for_its_own_model_only(tmp_path, name, omitted):
    run = shutil.copytree(ROOT / "tests/formats" / name, tmp_path / "run", ignore=shutil.ignore_patterns(*omitted))
    (run / "model.json").touch()
    (tmp_path / "link").symlink_to(run / "model")
    assert find_model_directory(run) == run / "model"
    for path in run, run / "model", tmp_path / "link":
        with pytest.raises(InputError, match="holds a run or its model"):
            check_model_destination(path)
    check_model_destination(run / "refitted")


def test_a_users_own_files_do_not_make_a_run_directory(tmp_path):
    (tmp_path / "model").mkdir()
    assert find_model_directory(tmp_path) == tmp_path / "model"
    for name in "study.db", "summary.json", "model.json":
        (tmp_path / name).write_text("{}")
    assert find_model_directory(tmp_path) == tmp_path
    check_model_destination(tmp_path)


def test_load_and_save_never_mix_a_run_with_another_model(tmp_path):
    run = shutil.copytree(ROOT / "tests/formats/3-table", tmp_path / "run")
    expected = load(run).model_.mean_degrees.tolist()
    for path in run, run / "model":
        with pytest.raises(InputError, match="holds a run or its model"):
            load(ROOT / "tests/formats/2").save(path)
    shutil.copytree(ROOT / "tests/formats/2/model", run, dirs_exist_ok=True)
    assert load(run).model_.mean_degrees.tolist() == expected

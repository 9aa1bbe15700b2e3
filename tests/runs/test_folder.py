import shutil
from pathlib import Path

import pytest

from tabmixer.cli.main import main
from tabmixer.errors import InputError
from tabmixer.runs.folder import check_output_path
from tests.support import ROOT

FORMATS = ROOT / "tests" / "formats"
ROWS = str(FORMATS / "table.csv")


@pytest.fixture(autouse=True)
def copy_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, source in {"run": "3-table", "saved": "3-table/model", "evaluation": "evaluation-2"}.items():
        shutil.copytree(FORMATS / source, name)


def read_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        ["predict", "run", ROWS, "-o", "run/trials.csv"],
        ["predict", "saved", ROWS, "-o", "run/model/../Trials.CSV"],
        ["predict", "run", ROWS, "-o", "evaluation/comparison.csv"],
        ["predict", "run", ROWS, "-o", "link.csv"],
        ["export", "run", "-o", "link.onnx"],
        ["init", "digits", "-o", "run/report.html"],
        ["init", "digits", "-o", "run/model.json"],
    ],
)
def test_no_command_writes_its_output_over_a_reserved_file(capsys, command):
    Path("link.csv").symlink_to("saved/model.json")
    Path("link.onnx").symlink_to("run/study.db")
    expected = read_files()
    assert main(command) == 2
    assert "belongs to the" in capsys.readouterr().err
    assert read_files() == expected


def test_every_file_of_a_run_is_reserved():
    for path in Path("run").rglob("*"):
        with pytest.raises(InputError, match="belongs to the"):
            check_output_path(path)


@pytest.mark.parametrize("path", ["run/predictions.csv", "run/space.yaml", "saved/inference.csv", "trials.csv"])
def test_other_paths_are_allowed(path):
    check_output_path(Path(path))


def test_a_search_refuses_the_directory_of_a_saved_model(capfd):
    expected = set(read_files())
    assert main(["search", "--data", ROWS, "--labels", "label_*", "--out", "saved"]) == 2
    assert "saved holds a saved model" in capfd.readouterr().err
    assert set(read_files()) - {Path("saved/.lock")} == expected

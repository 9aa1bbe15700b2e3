import errno
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.cli.main import main
from tabmixer.cli.space_template import _quoted
from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tabmixer.metrics import kl
from tabmixer.spec.space_file import read_settings
from tests.data.support import LABELS, mixed_frame, read, write

OPTIONS = ["--labels", "label_*", "--group", "patient"]


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = mixed_frame().assign(site=1)
    return write(pd.concat([frame, frame[:2]]), Path("my genes.csv"))


def test_data_shows_what_was_understood(table, capsys):
    assert main(["data", str(table), *OPTIONS]) == 0
    shown, D = " ".join(capsys.readouterr().out.split()), read(table).D
    for fact in (
        "32 rows, 6 features, 3 labels",
        "'colour', with 3 values",
        "left out 'id'",
        "15 in 'patient', of 2 to 4 rows",
        "missing values 2, in 2 rows and 2 columns",
        "repeated rows 2 ",
        "constant features 1: 'site'",
        f"KL {kl(D, D.mean(0)).mean():.5g}",
    ):
        assert fact in shown


def test_init_writes_a_file_that_reads_the_same_data_and_never_overwrites(table, capsys):
    command, space = ["init", str(table), *OPTIONS, "-o", "spaces/genes.yaml"], Path("spaces/genes.yaml")
    assert main(command) == 0
    settings = read_settings(space)
    assert settings.data.ignore == ("id",)
    assert settings.space.varied
    assert load_dataset(settings.data).fingerprint == read(table, group="patient").fingerprint
    space.write_text("mine")
    assert main(command) == 2
    assert "exists already" in capsys.readouterr().err
    assert space.read_text() == "mine"


def test_init_takes_fewer_folds_for_few_groups(table):
    write(mixed_frame().assign(patient=list("abcde") * 6), table)
    assert main(["init", str(table), "--labels", *LABELS, "--group", "patient"]) == 0
    assert read_settings(Path("space.yaml")).validation.folds == 4


def test_init_without_labels_suggests_them_and_writes_nothing(table, capsys):
    assert main(["init", str(table)]) == 2
    assert "--labels 'label_*'" in capsys.readouterr().err
    assert not Path("space.yaml").exists()


def test_a_built_in_set_takes_no_options(table, capsys):
    assert main(["init", "digits", *OPTIONS]) == 2
    assert "built-in set" in capsys.readouterr().err
    assert main(["init", "digits"]) == 0
    assert read_settings(Path("space.yaml")).data == DataSource("digits")


@given(st.text(min_size=1) | st.sampled_from(['a"\nseed: 1', "null", "*a", "\\", "a\N{NO-BREAK SPACE}b # c"]))
def test_any_name_stays_text_in_the_space_file(tmp_path_factory, name):
    path = tmp_path_factory.getbasetemp() / "quoted.yaml"
    path.write_text(f"data:\n  path: digits\n  group: {_quoted(name)}\n", encoding="utf-8")
    assert read_settings(path).data.group == name


def test_weights_and_times_are_shown_and_reach_the_space_file(table, capsys):
    write(mixed_frame().assign(people=[1, 3] * 15, day=[f"{day}/3/2021" for day in range(11, 16)] * 6), table)
    options = [str(table), "--labels", "label_*", "--weight", "people", "--time-column", "day"]
    assert main(["data", *options]) == main(["init", *options]) == 0
    shown, settings = " ".join(capsys.readouterr().out.split()), read_settings(Path("space.yaml"))
    assert "from 0.5 to 1.5 times their mean; a score is as steady as on 24 equal rows" in shown
    assert "5 in 'day', from 2021-03-11 to 2021-03-15, read day-first" in shown
    assert (settings.data.weight, settings.data.time_column, settings.validation.folds) == ("people", "day", 3)


def test_init_on_a_full_disk_leaves_no_file_and_can_be_retried(table, capsys, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", raise_disk_full)
        assert main(["init", str(table), *OPTIONS]) == 1
    assert "No space left on device: 'space.yaml'" in capsys.readouterr().err
    assert list(Path().iterdir()) == [table]
    assert main(["init", str(table), *OPTIONS]) == 0

import json
from pathlib import Path

import pytest

from tabmixer import TabMixerRegressor, load
from tabmixer.errors import InputError
from tabmixer.model import saving
from tests.support import make_data

X, D = make_data(30)


def fitted(seed):
    return TabMixerRegressor(depth=1, width=4, epochs=1, random_state=seed).fit(X, D)


def test_saving_again_replaces_the_model_and_touches_nothing_else(tmp_path):
    (tmp_path / "weights-mine.safetensors").touch()
    fitted(0).save(tmp_path)
    fitted(1).save(tmp_path)
    assert load(tmp_path).random_state == 1
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".json", ".safetensors", ".safetensors"]


def test_a_save_cut_off_between_its_files_leaves_the_earlier_model(tmp_path, monkeypatch):
    def write_weights_only(path, content):
        if path.suffix == ".json":
            raise OSError("disk full")
        path.write_bytes(content)

    fitted(0).save(tmp_path)
    monkeypatch.setattr(saving, "write_atomically", write_weights_only)
    with pytest.raises(OSError, match="disk full"):
        fitted(1).save(tmp_path)
    assert (load(tmp_path).predict(X) == fitted(0).predict(X)).all()


def damage_weights(folder: Path):
    (weights,) = folder.glob("*.safetensors")
    weights.write_bytes(weights.read_bytes()[:-1] + b"\x01")


def bump_version(folder: Path):
    path = folder / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (damage_weights, "is damaged"),
        (bump_version, "format 99; upgrade"),
        (lambda folder: (folder / "model.json").unlink(), "No such file"),
    ],
)
def test_a_spoilt_model_is_refused(tmp_path, spoil, message):
    fitted(0).save(tmp_path)
    spoil(tmp_path)
    with pytest.raises(InputError, match=message):
        load(tmp_path)

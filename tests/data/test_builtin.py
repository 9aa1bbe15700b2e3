import gzip
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tabmixer.data.builtin.catalog import SOURCES, Source, git_blob_id, locate, unzipped_md5
from tabmixer.data.builtin.download import fetch
from tabmixer.data.loading import load_dataset
from tabmixer.errors import InputError
from tests.support import serving


@pytest.fixture
def served(data_file):
    with serving(data_file.parent) as (address, requests):
        yield Source(f"{address}/data.mat", git_blob_id(data_file.read_bytes()), git_blob_id), requests


def test_a_file_is_downloaded_once(served, data_file, tmp_path):
    source, requests = served
    assert fetch(source) == fetch(source) == tmp_path / "downloads" / "data.mat"
    assert fetch(source).read_bytes() == data_file.read_bytes()
    assert requests == ["/data.mat"]


def test_a_download_with_the_wrong_checksum_is_not_kept(served, tmp_path):
    with pytest.raises(InputError, match="wrong checksum"):
        fetch(replace(served[0], checksum="0" * 40))
    assert not list(tmp_path.glob("downloads/*"))


def test_another_file_under_a_builtin_name_is_refused_and_left_alone(data_file, tmp_path):
    (tmp_path / "downloads").mkdir()
    impostor = data_file.rename(tmp_path / "downloads" / "Yeast_alpha.mat")
    with pytest.raises(InputError, match=r"does not have the checksum.*--data"):
        load_dataset("yeast_alpha")
    assert impostor.exists()


def test_offline_the_error_gives_the_address_and_the_place(tmp_path):
    with serving(tmp_path) as (address, _):
        source = Source(f"{address}/Some_set.mat", "", git_blob_id)
    with pytest.raises(InputError) as refusal:
        fetch(source)
    assert source.url in str(refusal.value)
    assert str(tmp_path / "downloads" / "Some_set.mat") in str(refusal.value)


def test_the_blob_id_is_gits(data_file):
    by_git = subprocess.run(["git", "hash-object", data_file], capture_output=True, text=True, check=True).stdout
    assert git_blob_id(data_file.read_bytes()) == by_git.strip()


def test_the_catalog_has_every_set():
    assert len([name for name in SOURCES if name.startswith("yeast_")]) == 10
    assert SOURCES["human_gene"][0].filename == "Human_Gene.mat"
    assert locate("Yeast-alpha", Path()) == "yeast_alpha"


def test_digits_is_a_gaussian_around_each_digit():
    data, positions = load_dataset("digits"), np.linspace(-1, 10, 56)
    assert (data.X.shape, data.D.shape) == ((1797, 28), (1797, 56))
    four = data.D[4]
    assert (four.sum(), four @ positions, four @ (positions - 4) ** 2) == pytest.approx((1, 4, 0.5))
    np.testing.assert_allclose(np.corrcoef(data.X.T), np.eye(28), atol=1e-6)


def test_idx_files_become_the_synthetic_set(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 784), np.uint8)
    files = {"images.gz": bytes(16) + pixels.tobytes(), "labels.gz": bytes(8) + bytes(range(10)) * 4}
    for name, content in files.items():
        (tmp_path / name).write_bytes(gzip.compress(content, compresslevel=1))
    with serving(tmp_path) as (address, _):
        sources = [Source(f"{address}/{n}", unzipped_md5(gzip.compress(c)), unzipped_md5) for n, c in files.items()]
        monkeypatch.setitem(SOURCES, "mnist", sources)
        data = load_dataset("mnist")
    assert data.X.shape == (40, 28)
    np.testing.assert_allclose(np.linspace(-1, 10, 56)[data.D.argmax(1)], np.arange(40) % 10, atol=1e-9)

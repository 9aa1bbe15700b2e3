import struct
from hashlib import sha256

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

from tabmixer.data.loading import load_dataset
from tabmixer.data.source import DataSource
from tabmixer.errors import InputError
from tests.support import make_data, write_mat

X, D = make_data(12)


def changed(matrix, index, value):
    copy = matrix.copy()
    copy[index] = value
    return copy


def write_v73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, matrix in {"features": X, "labels": D}.items():
            file.create_dataset(name, data=matrix.T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize(
    "write",
    [
        lambda path: savemat(path, {"features": X, "labels": D}, do_compression=True),
        lambda path: savemat(path, {"features": X, "labels": D}, format="4"),
        lambda path: savemat(path, {"Features": X, "LABELS": D, "note": "extra", "ages": np.arange(3)}),
        lambda path: write_mat(path, sparse.csc_matrix(X), sparse.csc_matrix(D)),
        write_v73,
        lambda path: savemat(path, {"X": X, "Y": D}),
        lambda path: write_mat(path, X.T, D.T),
        lambda path: write_mat(path, X, D.T),
    ],
    ids=["compressed", "v4", "other case and extras", "sparse", "v7.3", "X and Y", "transposed", "labels transposed"],
)
def test_every_way_of_saving_gives_the_same_data(tmp_path, write):
    write(tmp_path / "variant.MAT")
    data, clean = load_dataset(tmp_path / "variant.MAT"), load_dataset(write_mat(tmp_path / "clean.mat", X, D))
    np.testing.assert_array_equal(data.X, X)
    np.testing.assert_allclose(data.D, D)
    assert data.fingerprint == clean.fingerprint


def test_one_feature_stays_a_column(tmp_path):
    assert load_dataset(write_mat(tmp_path / "d.mat", X[:, :1], D)).X.shape == (12, 1)


def test_percentages_are_normalised_and_counted(tmp_path):
    data = load_dataset(write_mat(tmp_path / "d.mat", X, changed(D, slice(3), 100 * D[:3])))
    np.testing.assert_allclose(data.D, D)
    assert data.notes == ("3 label rows did not sum to 1 and were divided by their sums.",)


@pytest.mark.parametrize(
    ("features", "labels", "message"),
    [
        (changed(X, (7, 2), np.inf), D, r"d.mat: row 8, column 3 of features \(features\[7, 2\]\) is inf"),
        (X, changed(D, (slice(4, 6), 0), np.nan), r"row 5, column 1 of labels .* is missing.*2 values"),
        (X.T, changed(D, (8, 1), -1).T, "row 2, column 9 of labels"),
        (X, changed(D, (3, 1), -0.1), r"row 4, column 2 of labels .* is -0.1: degrees cannot be negative"),
        (X, 0 * D, "no row has labels"),
        (X[:11], D, "features has 11 rows but labels has 12"),
        (X, D[:, :1], "only 1 label"),
        (X + 1j, D, "complex"),
        ("text", D, "real numbers"),
        (np.zeros((12, 2, 2)), D, r"shape \(12, 2, 2\)"),
    ],
)
def test_bad_values_are_refused_with_their_place(tmp_path, features, labels, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write_mat(tmp_path / "d.mat", features, labels))


def test_a_missing_array_lists_those_present(tmp_path):
    savemat(tmp_path / "d.mat", {"genes": X, "labels": D})
    with pytest.raises(InputError, match=r"named 'features', but holds: 'genes' \(12 × 6\), 'labels'.*--features"):
        load_dataset(tmp_path / "d.mat")
    np.testing.assert_array_equal(load_dataset(DataSource(tmp_path / "d.mat", features=("genes",))).X, X)


@pytest.mark.parametrize("keep", [0, 20, 200, 900])
def test_a_truncated_file_is_refused(tmp_path, keep):
    path = write_mat(tmp_path / "d.mat", X, D)
    path.write_bytes(path.read_bytes()[:keep])
    with pytest.raises(InputError, match=r"cannot be read as a MATLAB file|has no array named"):
        load_dataset(path)


def test_the_fingerprint_that_stored_studies_hold_is_kept(tmp_path):
    stored = sha256(b"((12, 6), (12, 4))" + X.tobytes() + D.tobytes()).hexdigest()
    assert load_dataset(write_mat(tmp_path / "d.mat", X, D)).fingerprint == stored


def test_with_as_many_features_as_labels_the_sums_tell_the_rows(tmp_path):
    for features, labels in (X[:, :4], D), (X[:, :4].T, D.T):
        np.testing.assert_array_equal(load_dataset(write_mat(tmp_path / "d.mat", features, labels)).X, X[:, :4])


def test_an_array_can_hold_the_groups(tmp_path):
    savemat(tmp_path / "d.mat", {"X": X, "D": D, "who": np.array(list("bbaabbccaabb"), object)})
    np.savez(tmp_path / "d.npz", X=X, D=D, who=[7, 7, 3, 3, 7, 7, 5, 5, 3, 3, 7, 7])
    for name in "d.mat", "d.npz":
        groups = load_dataset(DataSource(tmp_path / name, group="who")).groups
        assert groups.tolist() == [0, 0, 1, 1, 0, 0, 2, 2, 1, 1, 0, 0]


def test_a_matlab_object_beside_the_matrices_is_passed_over(tmp_path):
    def element(kind, content):
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    savemat(path := tmp_path / "d.mat", {"handle": np.uint32([[1, 2]])})
    # How MATLAB saves a string or a table: class 17, with no dimensions.
    names = b"".join(element(1, name) for name in (b"title", b"MCOS", b"string"))
    opaque = element(14, element(6, struct.pack("<II", 17, 0)) + names + path.read_bytes()[128:])
    clean = write_mat(path, X, D).read_bytes()
    path.write_bytes(clean[:128] + opaque + clean[128:])
    np.testing.assert_array_equal(load_dataset(path).X, X)


def test_a_pickle_is_never_loaded(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "d.npz", features=np.array([[Marker()]]), labels=D)
    with pytest.raises(InputError, match="Object arrays cannot be loaded"):
        load_dataset(tmp_path / "d.npz")
    assert not (tmp_path / "ran").exists()


def test_a_sparse_matrix_too_large_to_expand_is_refused(tmp_path):
    huge = sparse.csc_matrix(([1.0], ([0], [0])), shape=(10**9, 10**4))
    savemat(tmp_path / "d.mat", {"features": huge, "labels": D, "small": X}, do_compression=True)
    with pytest.raises(InputError, match=r"1,000,000,000 × 10,000 values\) would need about .* GiB"):
        load_dataset(tmp_path / "d.mat")
    assert load_dataset(DataSource(tmp_path / "d.mat", features=("small",))).X.shape == X.shape

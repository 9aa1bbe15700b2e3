import numpy as np
import pytest
import torch

from tabmixer.evaluation.baselines import ddh_networks
from tabmixer.evaluation.baselines.ddh_ldl import DDHLDL, discrete_codes
from tabmixer.evaluation.baselines.ddh_networks import adjacency
from tabmixer.model.backend import Backend
from tests.support import make_data


def test_the_graph_drops_weak_edges_and_is_normalised():
    S = torch.tensor([[1, 0.6, 0.4], [0.6, 1, 0.1], [0.4, 0.1, 1]])
    torch.testing.assert_close(
        adjacency(S), torch.tensor([[1 / 1.6, 0.6 / 1.6, 0], [0.6 / 1.6, 1 / 1.6, 0], [0, 0, 1]])
    )


def test_each_round_lowers_the_quantisation_objective():
    H, D = make_data(rows=80, features=8)

    def objective(rounds):
        B, R = discrete_codes(np.tanh(H), D, 0.5, rounds)
        np.testing.assert_allclose(R.T @ R, np.eye(8), atol=1e-12)
        assert set(B.ravel()) == {-1, 1}
        return ((B - np.tanh(H) @ R) ** 2).sum() + 0.5 * np.linalg.lstsq(D, B)[1].sum()

    values = [objective(rounds) for rounds in range(6)]
    assert np.diff(values).max() < 1e-9
    assert values[-1] < 0.98 * values[0]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_codes_follow_the_labels_and_retrieve_them(dtype, monkeypatch):
    monkeypatch.setattr(ddh_networks, "fastest_backend", lambda *_: Backend(matmul_dtype=dtype))
    cluster = np.arange(30) % 3
    X, D = np.eye(3)[cluster] + np.random.default_rng(0).normal(0, 0.05, (30, 3)), np.eye(3)[cluster]
    model = DDHLDL(teacher_epochs=2, student_epochs=20, k=5).fit(X[:18], D[:18])
    np.testing.assert_allclose(model.predict(X[18:]), D[18:])

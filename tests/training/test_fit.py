import gc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from tabmixer.config import Hyperparameters
from tabmixer.model import memory
from tabmixer.model.backend import CPU, Backend, fastest_backend
from tabmixer.model.loss import loss
from tabmixer.training.batches import Batches
from tabmixer.training.fit import Training
from tabmixer.training.folds import Folds
from tabmixer.training.steps import step
from tests.model.support import relative_error, tabmixer
from tests.support import make_data, needs_gpu

X, D = make_data(100)
HYPER = Hyperparameters(
    depth=2,
    width=12,
    channels=8,
    bins=4,
    aug_width=3,
    aug_scale=0.4,
    aug_floor=0.3,
    swap_rate=0.1,
    mixup=0.3,
    learning_rate=3e-3,
    batch_size=16,
    pretrain_epochs=1,
    init="random",
)
UNEVEN = [np.arange(33), np.arange(20, 52), np.arange(30, 100)]
"""Three, two and five batches."""
FP32 = Backend()
cpu_paths = pytest.mark.parametrize("backend", [FP32, Backend(kernels="Numba")], ids=["torch", "Numba"])
UNAUGMENTED = {"aug_scale": 0, "swap_rate": 0, "mixup": 0}


def training(train_rows=UNEVEN, seeds=(5, 6, 7), backend=FP32, X=X, D=D, **changes):
    return Training(Folds(X, D, train_rows, backend.device), replace(HYPER, **changes), seeds, backend)


@given(st.lists(st.integers(1, 70), min_size=1, max_size=4), st.integers(1, 80))
def test_an_epoch_gives_every_row_once_and_every_batch_a_mean(counts, batch_size):
    train_rows = [100 * member + np.arange(count) for member, count in enumerate(counts)]
    batches = Batches(train_rows, batch_size, range(len(counts)))
    numbers, shares = batches.shuffled()
    assert numbers.shape[2] <= batch_size
    for member, rows in enumerate(train_rows):
        assert sorted(numbers[:, member][shares[:, member] > 0].tolist()) == rows.tolist()
        assert set(numbers[:, member].flatten().tolist()) == set(rows)
        expected = [float(index < batches.counts[member]) for index in range(len(shares))]
        assert shares[:, member].sum(1).tolist() == pytest.approx(expected)


@cpu_paths
def test_a_packed_fold_trains_as_it_would_alone(backend):
    packed = training(backend=backend).run(3)
    for member, seed in enumerate((5, 6, 7)):
        alone = training([UNEVEN[member]], [seed], backend).run(3)
        for name, tensor in alone.tensors().items():
            torch.testing.assert_close(packed.tensors()[name][member], tensor[0], atol=2e-5, rtol=0)


def test_smaller_passes_give_the_same_result(monkeypatch):
    whole, by_fold = training().run(3), training(backend=Backend(members_per_pass=2)).run(3)
    monkeypatch.setattr(memory, "_CACHED_VALUES_PER_THREAD", 400)
    in_pieces = training()
    assert len(in_pieces._step._passes) > 6
    for split in by_fold, in_pieces.run(3):
        torch.testing.assert_close(split.weights, whole.weights, atol=2e-5, rtol=0)


@pytest.mark.parametrize(("threads", "teams", "parts"), [(1, 1, 1), (2, 2, 1), (7, 3, 2)])
@pytest.mark.parametrize("ema_decay", [0, 0.9])
def test_the_cpu_kernels_train_like_torch_and_repeat_on_any_number_of_threads(
    monkeypatch, threads, teams, parts, ema_decay
):
    monkeypatch.setattr(memory, "_PRODUCTS_WORTH_A_THREAD", 1)
    monkeypatch.setattr(memory, "_NUMBA_ROWS", 4)
    first, second = (training(backend=Backend(kernels="Numba", threads=threads), ema_decay=ema_decay) for _ in range(2))
    assert np.shape(first._step._gradients) == (teams, parts)
    assert torch.equal(first.run(3).weights, second.run(3).weights)
    torch.testing.assert_close(first.pack.weights, training(ema_decay=ema_decay).run(3).weights, atol=2e-5, rtol=0)


@cpu_paths
def test_rows_outside_a_members_training_rows_cannot_affect_it(backend):
    outside = np.setdiff1d(np.arange(100), UNEVEN[1])
    other_X, other_D = X.copy(), D.copy()
    other_X[outside], other_D[outside] = np.nan, np.nan
    clean, poisoned = (training(backend=backend, X=x, D=d, init="mean").run(3) for x, d in [(X, D), (other_X, other_D)])
    assert poisoned.weights[0].isnan().any()
    for name, tensor in clean.tensors().items():
        assert torch.equal(poisoned.tensors()[name][1], tensor[1])


@pytest.mark.parametrize("decay", [0, 0.9])
def test_the_step_is_torchs_adamw_and_the_model_is_the_average_of_its_steps(decay):
    ours = training([np.arange(100)], [0], batch_size=100, **UNAUGMENTED, ema_decay=decay)
    weights, history = ours.pack.weights.clone().requires_grad_(), []
    optimiser = torch.optim.AdamW([weights], HYPER.learning_rate, weight_decay=HYPER.weight_decay)
    x, truth = ours.pack.scaler(torch.tensor(X[None])), torch.tensor(D).float()
    for _ in range(5):
        optimiser.zero_grad()
        log_p = tabmixer(ours.pack.architecture, weights, x, torch.zeros(1, 1, 3, 6), FP32, ours.pack.bins)
        loss(truth, log_p, HYPER.alpha, HYPER.beta).mean().backward()
        optimiser.step()
        history.append(weights.detach().clone())
    expected = np.average(history, axis=0, weights=[decay**age for age in (4, 3, 2, 1, 0)])
    np.testing.assert_allclose(ours.run(5).weights, expected, atol=2e-5)


@pytest.mark.parametrize("kind", UNAUGMENTED)
def test_pretraining_has_no_augmentation_and_later_epochs_do(kind):
    quiet, loud = (training(aug_floor=1, pretrain_epochs=2, **UNAUGMENTED | {kind: amount}) for amount in (0, 0.5))
    assert torch.equal(quiet.run(2).weights, loud.run(2).weights)
    assert not torch.allclose(quiet.run(1).weights, loud.run(1).weights)


def change_in_one_epoch(backend):
    trained = training([np.arange(24), np.arange(20, 36)], (5, 6), backend, batch_size=8, **UNAUGMENTED)
    start = trained.pack.weights.clone()
    return (trained.run(1).weights - start).cpu()


def test_bf16_training_stays_close_to_fp32():
    assert relative_error(change_in_one_epoch(Backend(CPU, torch.bfloat16)), change_in_one_epoch(FP32)) < 0.15


@pytest.mark.slow
def test_the_gpu_kernels_train_like_the_torch_path():
    pytest.importorskip("triton")
    on_gpu = torch.cuda.is_available()
    fused = fastest_backend(torch.device("cuda")) if on_gpu else Backend(kernels="Triton")
    assert relative_error(change_in_one_epoch(fused), change_in_one_epoch(FP32)) < (0.15 if on_gpu else 0.01)


def test_a_step_never_reads_or_sends_a_value_which_a_cuda_graph_could_not_replay():
    operations = set()

    class Recorder(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            operations.add(operation.overloadpacket.__name__)
            return operation(*args, **kwargs or {})

    trained = training()
    with Recorder():
        trained._step([0, 1, 2])
    assert "_fused_adamw_" in operations
    assert not operations & {"_local_scalar_dense", "lift_fresh", "nonzero", "normal_", "uniform_", "masked_select"}


@needs_gpu
@pytest.mark.parametrize("changes", [{}, {"kernels": None}, {"kernels": None, "matmul_dtype": torch.float32}])
def test_the_cuda_graph_trains_like_eager_steps(monkeypatch, changes):
    backend = replace(fastest_backend(torch.device("cuda")), **changes)
    replayed = training(backend=backend)
    replayed.run(4)
    assert replayed._step._graph is not None
    monkeypatch.setattr(step, "STEPS_BEFORE_CAPTURE", 10**9)
    torch.testing.assert_close(replayed.pack.weights, training(backend=backend).run(4).weights)


def test_no_two_live_steps_share_a_capture_stream_and_a_freed_one_is_reused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "current_device", lambda: -1)
    monkeypatch.setattr(torch.cuda, "Stream", object)
    first, second, third = (object.__new__(step.Step) for _ in range(3))
    stream = first._capture_stream
    assert first._capture_stream is stream is not second._capture_stream
    del first
    assert third._capture_stream is stream


@needs_gpu
def test_a_graph_survives_the_destruction_of_another():
    hyper, backend = Hyperparameters(batch_size=32), fastest_backend(torch.device("cuda"))
    expected = Training.on_all_rows(*make_data(), hyper, [0], backend).run(4).weights.clone()
    survivor, other = (Training.on_all_rows(*make_data(), hyper, [seed], backend) for seed in (0, 1))
    survivor.run(2)
    other.run(2)
    del other
    gc.collect()
    torch.cuda.empty_cache()
    assert torch.equal(survivor.run(2).weights, expected)

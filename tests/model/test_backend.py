from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tabmixer.model import backend as backends
from tabmixer.model import cuda_errors
from tabmixer.model.backend import CPU, Backend, fastest_backend, resolve_device, training_device
from tabmixer.model.cuda_errors import UnusableGpu
from tabmixer.model.memory import plan_passes, row_bytes
from tabmixer.model.weights import Architecture
from tests.model.support import random_weights, tabmixer


@pytest.mark.parametrize(
    ("capability", "features", "has_triton", "path"),
    [
        ((9, 0), 128, True, "fused Triton bf16, CUDA graph"),
        ((8, 0), 129, True, "torch bf16, CUDA graph (not fused: more than 128 channels)"),
        ((8, 9), 36, False, "torch bf16, CUDA graph (not fused: Triton is not installed)"),
        ((7, 5), 36, True, "torch fp32, CUDA graph (not fused: this GPU has no bf16)"),
    ],
)
def test_the_path_is_chosen_and_explained(monkeypatch, capability, features, has_triton, path):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(backends, "find_spec", lambda name: has_triton or None)
    assert str(fastest_backend(torch.device("cuda")).serving(features)) == path


@pytest.fixture
def gpu_with_an_old_driver(tmp_path, monkeypatch):
    def refuse():
        raise RuntimeError("The NVIDIA driver on your system is too old\n(found version 12080).")

    (tmp_path / "nvidia0").touch()
    monkeypatch.setattr(cuda_errors, "_DEVICE_FILES", tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "init", refuse)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.usefixtures("gpu_with_an_old_driver")
def test_a_gpu_that_torch_cannot_use_is_an_error_unless_the_cpu_is_asked_for(monkeypatch):
    for name in "auto", "cuda":
        with pytest.raises(UnusableGpu, match=r"too old \(found version 12080\)\. Install .* 580 .* --device cpu"):
            training_device(name)
    assert training_device("cpu") == resolve_device("auto") == CPU
    for hidden in "", "-1", "1":
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", hidden)
        assert training_device("auto") == CPU


def test_a_cpu_runs_the_kernels_unless_the_grid_is_very_wide():
    assert str(fastest_backend(CPU).serving(1024)).startswith("fused Numba")
    assert str(fastest_backend(CPU).serving(1025)).endswith("(not fused: more than 1024 channels)")


@given(
    *(st.integers(1, most) for most in (12, 3000, 1024, 40)),
    st.none() | st.integers(1, 5),
    st.just(Backend()) | st.builds(Backend, kernels=st.just("Numba"), threads=st.integers(1, 64)),
)
def test_passes_cover_every_member_and_row_once(members, rows, width, copies, cap, backend):
    covered = np.zeros((members, rows))
    shape = Architecture(24, 5, 3, width, copies, 1, 0)
    passes = plan_passes(shape, replace(backend, members_per_pass=cap), members, rows)
    for some in passes:
        covered[some] += 1
        # Numba's kernels take one member at a time, whatever the pass.
        assert 0 < len(covered[some]) <= (cap if cap and not backend.kernels else members)
    assert not backend.kernels or len(passes) <= backend.threads
    assert (covered == 1).all()


def test_threads_get_a_pass_each_unless_the_work_is_too_small_to_share():
    shape, backend = Architecture(24, 5, 4, 256, 2, 1, 1), Backend(kernels="Numba", threads=4)
    assert [len(plan_passes(shape, backend, 1, rows)) for rows in (32, 2000)] == [1, 4]


def test_less_memory_means_more_passes_until_nothing_fits():
    shape, roomy = Architecture(24, 5, 64, 16, 4, 1, 0), Backend()
    assert len(plan_passes(shape, replace(roomy, share=1e-4), 5, 100)) > len(plan_passes(shape, roomy, 5, 100))
    with pytest.raises(MemoryError, match="needs about"):
        plan_passes(shape, replace(roomy, share=1e-9), 5, 100)


@pytest.mark.parametrize("kernels", [None, "Triton"])
@pytest.mark.parametrize(
    "shape",
    [
        Architecture(36, 68, 4, 256, 8, 1, 0),
        Architecture(17, 3, 8, 16, 4, 1, 1),
        Architecture(40, 3, 2, 64, 2, 1, 0, 9, 32, 4, 16),
    ],
)
def test_the_estimate_covers_what_autograd_keeps_for_each_row(shape, kernels):
    def kept_bytes(rows):
        storages = {}

        def keep(tensor):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        device = torch.device("cuda" if kernels == "Triton" and torch.cuda.is_available() else "cpu")
        inputs = random_weights(shape, 1), torch.ones(1, rows, shape.features), torch.ones(1, rows, shape.aug_width, 1)
        flat, x, noise = (tensor.to(device) for tensor in inputs)
        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            tabmixer(shape, flat.requires_grad_(), x, noise, Backend(device, kernels=kernels))
        return sum(storage.nbytes() for storage in storages.values())

    if kernels == "Triton":
        pytest.importorskip("triton")
    per_row = (kept_bytes(32) - kept_bytes(16)) / 16
    assert per_row <= row_bytes(shape, kernels) <= 3 * per_row

"""Failures are injected into the fused path, which runs on a GPU if there is one, and otherwise in the interpreter."""

from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch

from tabmixer import TabMixerRegressor
from tabmixer.model.backend import CPU, MOST_CHANNELS, STAND_INS, Backend, fastest_backend
from tabmixer.model.cuda_errors import UnusableGpu
from tabmixer.training.steps import optimiser, proof, step
from tabmixer.training.steps.proof import proven
from tests.support import make_data, needs_gpu

pytest.importorskip("triton")
from tabmixer.model.gpu import blocks

pytestmark = pytest.mark.filterwarnings("error:Training with")
FUSED = fastest_backend(torch.device("cuda")) if torch.cuda.is_available() else Backend(kernels="Triton")
NO_COMPILER = Mock(side_effect=RuntimeError("Failed to find C compiler.\nPlease specify via CC"))


@pytest.fixture(autouse=True)
def _as_in_a_new_process():
    yield
    STAND_INS.clear()
    proof._fault.cache_clear()


@pytest.mark.slow
def test_a_sound_path_is_kept_and_tried_only_once(monkeypatch):
    state = torch.get_rng_state()
    assert proven(FUSED, 8) == FUSED
    assert torch.equal(torch.get_rng_state(), state)
    monkeypatch.setattr(blocks, "lm_residuals", NO_COMPILER)
    assert proven(FUSED, 8) == FUSED


@pytest.mark.parametrize("channels", [1, 2, 8, 24, 36, 64, 128])
def test_the_rounding_of_bf16_is_far_from_a_fault(channels, monkeypatch):
    monkeypatch.setattr(proof, "_TOLERANCE", 0.75 * proof._TOLERANCE)
    assert proof._fault(FUSED if torch.cuda.is_available() else Backend(CPU, torch.bfloat16), channels) == ""


@pytest.mark.slow
def test_rounding_condemns_no_number_of_channels():
    rounding = Backend(CPU, torch.bfloat16)
    assert {proof._fault(rounding, channels) for channels in range(1, MOST_CHANNELS["Triton"] + 1)} == {""}


def test_kernels_that_cannot_be_built_give_way_to_torch_for_training_and_scoring_and_say_why_once(monkeypatch):
    monkeypatch.setattr(blocks, "lm_residuals", NO_COMPILER)
    with pytest.warns(RuntimeWarning, match="fused Triton .* failed its check: .* C compiler. Please") as said:
        path = proven(FUSED, 8)
    assert (len(said), path.kernels, path.graph, path.matmul_dtype) == (1, None, True, FUSED.matmul_dtype)
    assert proven(FUSED.serving(32), 32) == FUSED.serving(8) == path


@pytest.mark.slow
def test_one_small_wrong_gradient_is_noticed(monkeypatch):
    def with_wrong_taps(weights, *rest, sound=blocks.lm_residuals):
        weights["block.conv.weight"].register_hook(lambda gradient: gradient.flip(-1))
        return sound(weights, *rest)

    monkeypatch.setattr(blocks, "lm_residuals", with_wrong_taps)
    with pytest.warns(RuntimeWarning, match=r"the gradient of block\.conv\.weight is \d+% off"):
        assert proven(FUSED, 8).kernels is None


@pytest.mark.parametrize("fault", ["does nothing", "gives NaN"])
def test_a_graph_that_replays_wrongly_gives_way_to_eager_steps(monkeypatch, fault):
    def call(self, members, sound=step.Step.__call__):
        self.calls = getattr(self, "calls", 0) + 1
        if self.calls <= step.STEPS_BEFORE_CAPTURE or self._backend != graphed:
            sound(self, members)
        elif fault == "gives NaN":
            self._pack.weights.fill_(torch.nan)

    graphed = replace(FUSED, kernels=None, matmul_dtype=torch.bfloat16)
    monkeypatch.setattr(step.Step, "__call__", call)
    with pytest.warns(RuntimeWarning, match="off plain torch's"):
        path = proven(graphed, 8)
    assert (path.graph, path.matmul_dtype) == (False, torch.float32)


def test_a_gpu_on_which_no_path_works_is_an_error_and_a_full_one_condemns_no_path(monkeypatch):
    def failing(error, sound=proof._outcome):
        def outcome(path, *case):
            if path != Backend():
                raise error
            return sound(path, *case)

        monkeypatch.setattr(proof, "_outcome", outcome)

    messages = "out of memory", "CUBLAS_STATUS_ALLOC_FAILED", "CUDA-capable device(s) is/are busy or unavailable"
    for error in torch.OutOfMemoryError(), *(RuntimeError(f"CUDA error: {message}") for message in messages):
        failing(error)
        with pytest.raises(RuntimeError) as raised:
            proven(FUSED, 8)
        assert raised.value is error
    failing(RuntimeError("no kernel image is available"))
    with pytest.raises(UnusableGpu, match=r"no kernel image is available\. Install a build"):
        proven(replace(FUSED, share=0.5), 8)
    assert not STAND_INS


@needs_gpu
def test_fit_proves_its_path_and_trains_on_the_next(monkeypatch):
    monkeypatch.setattr(optimiser.TritonOptimiser, "step", NO_COMPILER)
    with pytest.warns(RuntimeWarning, match="C compiler"):
        assert TabMixerRegressor(epochs=20, random_state=0).fit(*make_data()).score(*make_data()) > -0.1

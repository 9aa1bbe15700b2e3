"""One AdamW step for a whole pack, by torch's autograd. A GPU replays it as a graph."""

import gc
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from tabmixer.config import Hyperparameters
from tabmixer.model import loss, network
from tabmixer.model.backend import Backend
from tabmixer.model.memory import Pass
from tabmixer.model.pack import Pack
from tabmixer.model.threads import sharing_cores
from tabmixer.training.batches import Batches
from tabmixer.training.folds import Folds
from tabmixer.training.steps.inputs import StepInputs
from tabmixer.training.steps.optimiser import TorchOptimiser, TritonOptimiser

STEPS_BEFORE_CAPTURE = 2
"""Real steps, which also load the kernels and let cuBLAS allocate."""

_free_streams: defaultdict[int, list[torch.cuda.Stream]] = defaultdict(list)
"""By device index. They are reused, because cuBLAS keeps a workspace for every stream that it has seen."""


class Step(StepInputs):
    def __init__(
        self, pack: Pack, folds: Folds, hyper: Hyperparameters, backend: Backend, passes: Sequence[Pass]
    ) -> None:
        super().__init__(pack, folds, hyper, passes)
        self._pack, self._hyper, self._backend, self._passes = pack, hyper, backend, passes
        self.optimiser = (
            TritonOptimiser(pack.weights, hyper)
            if backend.kernels == "Triton"
            else TorchOptimiser(
                pack.weights, hyper, Batches(folds.train_rows, hyper.batch_size, range(len(pack))).counts
            )
        )
        self._graph: torch.cuda.CUDAGraph | None = None
        self._warm_steps = 0

    def __call__(self, members: Sequence[int]) -> None:
        self.optimiser.move_only(members)
        if self._backend.device.type == "cpu":
            with sharing_cores(self._backend, 1):
                self._run()
            return
        # Autograd's own thread has no CUDA context, and would warn of it.
        with torch.cuda.device(self._backend.device), torch.autograd.set_multithreading_enabled(False):
            if self._warm_steps < STEPS_BEFORE_CAPTURE or not self._backend.graph:
                self._warm_up()
            else:
                self._graph = self._graph or self._capture()
                self._graph.replay()

    def get_momentum(self) -> Tensor:
        return self.optimiser.momentum

    @cached_property
    def _capture_stream(self) -> torch.cuda.Stream:
        """No other live step has it: destroying a graph frees the cuBLAS workspace of its capture stream."""
        free_streams = _free_streams[torch.cuda.current_device()]
        if not free_streams:
            gc.collect()
        stream = free_streams.pop() if free_streams else torch.cuda.Stream()
        weakref.finalize(self, free_streams.append, stream)
        return stream

    def _warm_up(self) -> None:
        stream = self._capture_stream
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self._run()
        torch.cuda.current_stream().wait_stream(stream)
        self._warm_steps += 1

    def _capture(self) -> torch.cuda.CUDAGraph:
        graph, stream = torch.cuda.CUDAGraph(), self._capture_stream
        gc.collect()  # An earlier graph that was freed during the capture would spoil it.
        # A capture that fails would otherwise leave its stream as the current one.
        with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            self._run()
        return graph

    def _run(self) -> None:
        """The same operations at every step, whichever members move."""
        gradients = map(partial(self._gradient, *self.batch()), self._passes)
        if len(self._passes) == 1:
            self.optimiser.step(next(gradients))
            return
        whole = torch.empty_like(self._pack.weights)
        for (members, rows), gradient in zip(self._passes, gradients, strict=True):
            if rows.start == 0:
                whole[members] = gradient
            else:
                whole[members].add_(gradient)
        self.optimiser.step(whole)

    @torch.enable_grad()
    def _gradient(self, x: Tensor, truth: Tensor, part: Pass) -> Tensor:
        weights, bins = self.optimiser.weights[part[0]].requires_grad_(), self._pack.bins[part[0]]
        scores = network.logits(self._pack.architecture, weights, bins, x[part], self.noise[part], self._backend)
        truth, shares, alpha, beta = truth[part], self.shares[part], self._hyper.alpha, self._hyper.beta
        if self._backend.kernels == "Triton":
            from tabmixer.model.gpu.loss import loss_gradient

            return torch.autograd.grad(scores, weights, loss_gradient(scores, truth, shares, alpha, beta))[0]
        # From a scalar: given output gradients, autograd would first import SymPy.
        return torch.autograd.grad((loss.loss(truth, scores.log_softmax(-1), alpha, beta) * shares).sum(), weights)[0]


def get_step_class(backend: Backend) -> Callable[..., StepInputs]:
    if backend.kernels != "Numba":
        return Step
    from tabmixer.training.steps.cpu_step import CpuStep  # Late: a GPU's worker has no use for Numba.

    return CpuStep

"""The Ray actor that holds one device and its executor."""

import gc
import socket
import warnings
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread
from typing import Any

import ray
import torch
from ray import tune

from tabmixer.workers.device import Device, WorkerSettings
from tabmixer.workers.executor import Executor
from tabmixer.workers.jobs import Command, DeviceId, JobData, JobEvent, WorkerStarted


@dataclass(repr=False)
class EventBatch:
    """It has no repr, because Tune formats every result for its debug log, weights included."""

    events: list[JobEvent]


class Worker(tune.Trainable):
    """Tune calls `step` once, and the driver then calls `exchange`. No checkpoint is ever written."""

    def setup(self, config: dict[str, Any], data: JobData, settings: WorkerSettings) -> None:  # type: ignore[override]
        # The imports are over. From here, garbage may hold tensors, and is collected promptly.
        gc.freeze()
        gc.set_threshold(1000)
        # Torch's own pickles are copied several times over; Ray shares an array's memory.
        ray.util.register_serializer(torch.Tensor, serializer=_convert_to_array, deserializer=_convert_to_tensor)
        # Requesting no GPU does not hide the node's GPUs, so use the one that Ray assigned.
        gpu_id = next(map(str, ray.get_gpu_ids()), None)
        self._device_id = DeviceId(ray.get_runtime_context().get_node_id(), socket.gethostname(), gpu_id)
        self._executor = Executor(Device(self._device_id, settings), data)
        self._commands: SimpleQueue[list[Command]] = SimpleQueue()
        self._events: SimpleQueue[list[JobEvent] | BaseException] = SimpleQueue()
        # A GPU computes one job while the driver decides on another. A CPU worker has one job, and runs it on the
        # main thread, where a baseline's time limit can interrupt it.
        self._is_threaded = gpu_id is not None
        if self._is_threaded:
            Thread(target=self._run_executor, daemon=True).start()

    def step(self) -> dict[str, Any]:
        return {"batch": EventBatch([WorkerStarted(self._device_id)])}

    def send_commands(self, commands: list[Command]) -> None:
        self._commands.put(commands)

    def exchange(self, commands: list[Command]) -> EventBatch:
        """Takes a batch of commands, and blocks until there is a batch of events to return."""
        self.send_commands(commands)
        while not self._is_threaded and self._events.empty():
            self._advance_executor()
        events: list[JobEvent] = []
        while not events or not self._events.empty():
            if isinstance(result := self._events.get(), BaseException):
                raise result
            events += result
        return EventBatch(events)

    def _run_executor(self) -> None:
        try:
            while True:
                self._advance_executor()
        except BaseException as error:
            self._events.put(error)

    def _advance_executor(self) -> None:
        """Blocks until a command arrives if no job can run."""
        while not self._commands.empty():
            self._executor.apply(self._commands.get())
        if events := self._executor.advance():
            self._events.put(events)
        else:
            self._executor.apply(self._commands.get())


def _convert_to_array(tensor: torch.Tensor) -> Any:
    return tensor.numpy(force=True)


def _convert_to_tensor(array: Any) -> torch.Tensor:
    with warnings.catch_warnings(action="ignore"):  # The array is read-only.
        return torch.from_numpy(array)

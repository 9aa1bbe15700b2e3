"""Independence from the torch modes of the calling program.

The default dtype is shared by all threads, so it is never changed: every tensor is created with an explicit dtype.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch


@contextmanager
def isolate_torch_state() -> Iterator[None]:
    """Suspends this thread's default device, autocast and inference mode. It is also a decorator."""
    # Only those that are set: a default device adds a Python call to every operation.
    with ExitStack() as stack:
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        for device_type in "cpu", "cuda":
            if torch.is_autocast_enabled(device_type):
                stack.enter_context(torch.autocast(device_type, enabled=False))
        if torch.is_inference_mode_enabled():
            stack.enter_context(torch.inference_mode(False))
        yield

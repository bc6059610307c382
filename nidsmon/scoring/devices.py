"""Choosing a device, and the little that only CUDA can do. On the CPU the same calls simply run in order."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor

from nidsmon.errors import InputError

DEVICES = ("auto", "cpu", "cuda")
GPU = torch.device("cuda")
_WARM_UP_RUNS = 3  # Libraries allocate their workspaces, and optimisers their state, before a graph can be recorded.


def check_device(name: str) -> str:
    """`auto` stays open only if there is a choice."""
    if name not in DEVICES:
        raise InputError(f"the device must be one of {', '.join(DEVICES)}, not {name!r}")
    has_gpu = name != "cpu" and torch.cuda.is_available()
    if name == "cuda" and not has_gpu:
        cause = "no CUDA GPU was found" if torch.version.cuda else "this build of PyTorch has no CUDA support"
        raise InputError(f"cannot use the device cuda: {cause}; use --device cpu")
    return name if has_gpu else "cpu"


def host_buffer(like: Tensor, shape: tuple[int, ...], device: torch.device) -> Tensor:
    """Pinned for a GPU, so that a copy can run beside its kernels."""
    return torch.zeros(shape, dtype=like.dtype, pin_memory=device.type == "cuda")


class Routine:
    """A function of tensors that stay in place, with a stream of its own. On CUDA it becomes one recorded graph."""

    def __init__(self, function: Callable[[], Tensor], device: torch.device) -> None:
        self._function, self._runs = function, 0
        self._stream = torch.cuda.Stream(device) if device.type == "cuda" else None
        self._graph: torch.cuda.CUDAGraph | None = None
        if self._stream:
            self._stream.wait_stream(torch.cuda.current_stream(device))  # It put those tensors there.

    @contextmanager
    def queueing(self) -> Iterator[None]:
        """Work in this block goes to the routine's stream."""
        with ExitStack() as settings:
            if self._stream:
                settings.enter_context(torch.cuda.stream(self._stream))
                settings.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False))
            yield

    def __call__(self) -> Tensor:
        """Call it while `queueing`. The next call overwrites the result."""
        self._runs += 1
        if not self._stream or self._runs <= _WARM_UP_RUNS:
            return self._function()
        if not self._graph:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph, stream=self._stream, capture_error_mode="thread_local"):
                self._result = self._function()
        self._graph.replay()
        return self._result

    def wait(self) -> None:
        if self._stream:
            self._stream.synchronize()

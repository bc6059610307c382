"""Batched inference on the CPU or a GPU. The scorer itself stays on the CPU, so a lost GPU loses nothing."""

import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from nidsmon.scoring.devices import GPU
from nidsmon.scoring.gpu import GpuScorer
from nidsmon.scoring.scorer import Scorer

_BLOCK_ROWS = 256
_MOST_THREADS = 4  # About a quarter of a block's time holds the GIL.
_BLOCKS_PER_THREAD = 4  # At least, to be worth its start.
_GPU_START_SECONDS = 1.0  # Roughly. Until the CPU has worked this long, `auto` leaves the GPU alone.
_TRIALS = 6  # The first runs on a GPU are slow, as they record its graphs.

log = logging.getLogger(__name__)


class Engine:
    def __init__(self, scorer: Scorer, device: str = "cpu", gpu: torch.device = GPU) -> None:
        """`device` is one that `check_device` returned."""
        self.scorer, self.choice = scorer, device
        self._threads = min(torch.get_num_threads(), _MOST_THREADS) if scorer.network.runs_on_one_core else 1
        self._gpu_device = gpu
        self._gpu: GpuScorer | None = None
        self._cpu_seconds = 0.0
        self._best: dict[tuple[str, int], float] = defaultdict(lambda: math.inf)  # Seconds a row, by device and size.
        self._runs: dict[tuple[str, int], int] = defaultdict(int)
        self._lock = threading.Lock()  # A GPU's buffers serve one caller at a time.

    def __reduce__(self) -> tuple[type["Engine"], tuple[Scorer, str]]:
        """A copy, or a worker's, starts afresh."""
        return Engine, (self.scorer, self.choice)

    @property
    def device(self) -> str:
        """Under `auto`, `cuda` once the GPU has a share in the work."""
        return "cuda" if self.choice == "cuda" or self._gpu else "cpu"

    @torch.inference_mode()
    def scores(self, numbers: Tensor, codes: Tensor) -> Tensor:
        if self.choice == "cpu" or not numbers.shape[1]:
            return run_in_blocks(self.scorer, numbers, codes, self._threads)
        with self._lock:
            size, started = numbers.shape[1].bit_length(), time.perf_counter()
            device = self._faster(size) if self.choice == "auto" else self.choice
            scores = self._on_gpu(numbers, codes) if device == "cuda" else None
            scores = run_in_blocks(self.scorer, numbers, codes, self._threads) if scores is None else scores
            seconds = time.perf_counter() - started
            self._cpu_seconds += seconds * (device == "cpu")
            self._best[device, size] = min(self._best[device, size], seconds / len(scores))
            self._runs[device, size] += 1
            return scores

    def _faster(self, size: int) -> str:
        """For batches of about this size, once each device has been tried on them."""
        if self._cpu_seconds < _GPU_START_SECONDS:
            return "cpu"
        if self._runs["cuda", size] < _TRIALS:
            return "cuda"
        return "cuda" if self._runs["cpu", size] and self._best["cuda", size] < self._best["cpu", size] else "cpu"

    def _on_gpu(self, numbers: Tensor, codes: Tensor) -> Tensor | None:
        try:
            self._gpu = self._gpu or GpuScorer(self.scorer, self._gpu_device)
            return self._gpu(numbers, codes)
        except RuntimeError as error:  # As torch reports every fault of a device.
            log.warning("the GPU failed, so the CPU scores from here on: %s", str(error).partition("\n")[0])
            self.choice, self._gpu = "cpu", None
            return None


@contextmanager
def sparing_a_core() -> Iterator[None]:
    """For extraction. Torch's threads wait for each other, so one that has to share a core holds up them all."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads - 1, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def run_in_blocks(
    function: Callable[[Tensor, Tensor], Tensor], numbers: Tensor, codes: Tensor, threads: int = 1
) -> Tensor:
    """Apply `function` to gathered rows, on the CPU.

    Every block is padded to one size. Libraries choose their kernels by shape, so a row's result would otherwise
    depend, in its last digits, on how many rows came with it.
    """
    rows = numbers.shape[1]
    padding = (0, -rows % _BLOCK_ROWS if rows else _BLOCK_ROWS)
    blocks = [torch.nn.functional.pad(part, padding).split(_BLOCK_ROWS, 1) for part in (numbers, codes)]
    function, threads = partial(_infer, function), min(threads, len(blocks[0]) // _BLOCKS_PER_THREAD)
    if threads < 2:
        return torch.cat(list(map(function, *blocks)))[:rows]
    with ThreadPoolExecutor(threads) as pool:
        return torch.cat(list(pool.map(function, *blocks)))[:rows]


@torch.inference_mode()  # It holds for one thread only.
def _infer(function: Callable[[Tensor, Tensor], Tensor], numbers: Tensor, codes: Tensor) -> Tensor:
    return function(numbers, codes)

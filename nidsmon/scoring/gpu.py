"""Scoring on a GPU, in blocks of a few fixed sizes. While one block is computed, the next is on its way there."""

from collections import deque
from copy import deepcopy

import torch
from torch import Tensor

from nidsmon.scoring.devices import Routine, host_buffer
from nidsmon.scoring.scorer import Scorer

BLOCK_SIZES = (256, 2048, 16_384)
_IN_FLIGHT = 2


class _Slot:
    """The buffers of one block. Columns past a short block's end keep older rows, whose scores nobody reads."""

    def __init__(self, scorer: Scorer, gathered: tuple[Tensor, Tensor], size: int) -> None:
        self._staged = [host_buffer(part, (len(part), size), scorer.device) for part in gathered]
        self._scores = host_buffer(gathered[0], (size,), scorer.device)
        self._inputs = inputs = [part.to(scorer.device, copy=True) for part in self._staged]
        self._routine = Routine(lambda: scorer(*inputs), scorer.device)

    def start(self, gathered: list[Tensor]) -> None:
        with self._routine.queueing():
            for part, staged, inputs in zip(gathered, self._staged, self._inputs, strict=True):
                staged[:, : part.shape[1]] = part
                inputs.copy_(staged, non_blocking=True)
            self._scores.copy_(self._routine(), non_blocking=True)

    def finish(self, scores: Tensor) -> None:
        self._routine.wait()
        scores.copy_(self._scores[: len(scores)])


class GpuScorer:
    def __init__(self, scorer: Scorer, device: torch.device) -> None:
        self._scorer = deepcopy(scorer).to(device)
        self._sizes = list(BLOCK_SIZES)
        self._slots: dict[tuple[int, int], _Slot] = {}

    def __call__(self, numbers: Tensor, codes: Tensor) -> Tensor:
        """Running out of memory rules out the size that was tried, and is an error only at the smallest."""
        while True:
            size = next((size for size in self._sizes if size >= numbers.shape[1]), self._sizes[-1])
            try:
                return self._score((numbers, codes), size)
            except torch.OutOfMemoryError:
                if len(self._sizes) == 1:
                    raise
            self._sizes = [smaller for smaller in self._sizes if smaller < size] or [size]
            torch.get_device_module(self._scorer.device).synchronize()  # Other blocks may still use their buffers.
            self._slots.clear()

    def _score(self, gathered: tuple[Tensor, Tensor], size: int) -> Tensor:
        scores = torch.empty(gathered[0].shape[1])
        started: deque[tuple[_Slot, Tensor]] = deque()
        for number, first in enumerate(range(0, len(scores), size)):
            if len(started) == _IN_FLIGHT:
                _Slot.finish(*started.popleft())
            if (key := (size, number % _IN_FLIGHT)) not in self._slots:
                self._slots[key] = _Slot(self._scorer, gathered, size)
            self._slots[key].start([part[:, first : first + size] for part in gathered])
            started.append((self._slots[key], scores[first : first + size]))
        for slot, place in started:
            slot.finish(place)
        return scores

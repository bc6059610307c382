"""Merges captures by timestamp. Each is opened only when the stream reaches its first packet."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nidsmon.capture.frames import LARGEST_REORDERING, Batches, FrameBatch, interleave
from nidsmon.capture.strays import LONGEST_EXCURSION, LOOK_AHEAD, NO_TIMES, SteadyClock, steady_start
from nidsmon.compiled import Array
from nidsmon.errors import InputError

MAX_OVERLAPPING = 1000  # Each holds a chunk and a file descriptor.


@dataclass
class Unopened:
    first_times: Array  # Enough to look ahead from its first frame. A pipe has none.
    batches: Batches

    @cached_property
    def first_time(self) -> int:
        return steady_start(self.first_times) if len(self.first_times) else 0


def _with_steady_times(capture: Unopened, successor: Unopened | None) -> Iterator[tuple[FrameBatch, Array]]:
    """The frames keep their stamps: strays are corrected after merging, as they would be in one file."""
    clock, last_times = SteadyClock(), NO_TIMES
    for batch in capture.batches:
        yield from clock.add(batch)
        if not len(capture.first_times):  # A pipe is not kept waiting.
            yield from clock.flush()
        last_times = np.append(last_times, batch.frames["time"][-LOOK_AHEAD:])[-LOOK_AHEAD:]
    # A stray at the end of a rotated file shows only in the next, which starts where the other frames stop.
    if successor and len(last_times) == LOOK_AHEAD:
        distances = np.abs(last_times[-LONGEST_EXCURSION - 1 :] - successor.first_time)
        if distances.min() <= LARGEST_REORDERING:
            yield from clock.flush(successor.first_times)
    yield from clock.flush()


class _Cursor:
    """The unread part of a capture's current batch. `rank` decides between equal times."""

    def __init__(self, rank: int, batches: Iterator[tuple[FrameBatch, Array]]) -> None:
        self.rank = rank
        self._batches = batches
        self.keys = np.zeros(1, np.int64)
        self.taken = 1

    def refill(self) -> bool:
        """Whether it has frames left."""
        if self.taken == len(self.keys) and (following := next(self._batches, None)):
            self.batch, times = following
            # Sorting by the latest time so far keeps a capture's own order where its clock steps back.
            self.keys, self.taken = np.maximum(np.maximum.accumulate(times), self.keys[-1]), 0
        return self.taken < len(self.keys)

    def take_through(self, time: int, rank: int) -> slice:
        end = int(self.keys.searchsorted(time, "right" if self.rank <= rank else "left"))
        part = slice(self.taken, max(self.taken, end))
        self.taken = part.stop
        return part


def merge(captures: Sequence[Unopened]) -> Batches:
    waiting = deque(enumerate(sorted(captures, key=lambda capture: capture.first_time)))
    cursors: list[_Cursor] = []
    while (cursors := [cursor for cursor in cursors if cursor.refill()]) or waiting:
        if waiting and all(waiting[0][1].first_time < cursor.keys[-1] for cursor in cursors):
            if len(cursors) == MAX_OVERLAPPING:
                raise InputError(f"more than {MAX_OVERLAPPING:,} captures cover the same moment")
            rank, capture = waiting.popleft()
            cursors.append(_Cursor(rank, _with_steady_times(capture, waiting[0][1] if waiting else None)))
            continue
        # Every frame up to the earliest end of a batch is at hand.
        horizon = min((cursor.keys[-1], cursor.rank) for cursor in cursors)
        parts = [(cursor, cursor.take_through(*horizon)) for cursor in cursors]
        parts = [(cursor, part) for cursor, part in parts if part.start < part.stop]
        batches = [FrameBatch(cursor.batch.data, cursor.batch.frames[part]) for cursor, part in parts]
        yield interleave(batches, [cursor.keys[part] for cursor, part in parts])

"""Interfaces as one stream, in order of time. Like `interface`, it imports nothing compiled."""

import math
import select
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from nidsmon.capture.clock import WallClock
from nidsmon.capture.frames import SECOND, Batches, FrameBatch, Source, interleave
from nidsmon.capture.interface import ANY, BLOCK_TIMEOUT_MS, BUFFER_BYTES, Interface
from nidsmon.errors import InputError, SourceLostError

MAX_INTERFACES = 16
_DELIVERY_DELAY = SECOND // 2  # By then the kernel has handed a packet over.
_CATCH_UP_SECONDS = 3  # After being told to stop. What is left of a backlog then counts as dropped.


class _Feed:
    """An interface's frames, held until every other interface has got as far."""

    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self.reached = 0  # No older frame will follow.
        self._held: deque[FrameBatch] = deque()

    @property
    def has_room(self) -> bool:
        return sum(len(batch.data) for batch in self._held) < BUFFER_BYTES

    def add(self, batch: FrameBatch, delivered_until: int) -> None:
        if len(batch.frames):
            self._held.append(batch)
        self.reached = int(batch.frames["time"].max()) if len(batch.frames) else max(self.reached, delivered_until)

    def take_through(self, moment: float) -> Iterator[FrameBatch]:
        while self._held:
            batch = self._held.popleft()
            is_later = batch.frames["time"] > moment
            count = int(is_later.argmax()) if is_later.any() else len(is_later)
            if count:
                yield FrameBatch(batch.data, batch.frames[:count])
            if count < len(is_later):
                self._held.appendleft(FrameBatch(batch.data, batch.frames[count:]))
                return


class LiveSource(Source):
    live = is_interface = True

    def __init__(self, names: Sequence[str], bpf: str | None = None, seconds: float | None = None) -> None:
        names = list(dict.fromkeys(names))
        if len(names) > MAX_INTERFACES:
            raise InputError(f"give at most {MAX_INTERFACES} interfaces")
        if ANY in names and len(names) > 1:
            raise InputError(f"the interface {ANY} includes all others; give it alone")
        self.name = ", ".join(names)
        self._seconds = math.inf if seconds is None else seconds
        self._feeds = [_Feed(Interface(name, bpf)) for name in names]
        self._clock = WallClock()
        self._abandoned = 0

    @property
    def dropped(self) -> int:  # type: ignore[override]
        return self._abandoned + sum(feed.interface.dropped for feed in self._feeds)

    @property
    def outages(self) -> int:  # type: ignore[override]
        return sum(feed.interface.outages for feed in self._feeds)

    def batches(self) -> Batches:
        with ExitStack() as handles:
            try:
                for feed in self._feeds:
                    handles.enter_context(feed.interface.handle)
                    feed.interface.discard_broken_backlog()
                end = time.monotonic() + self._seconds
                while not self.stopping and time.monotonic() < end:
                    yield from self._read()
                yield from self._catch_up()
            except SourceLostError as error:
                self.failure = str(error)
                yield self._take_through(math.inf)

    def _catch_up(self) -> Batches:
        """What arrived before the end still belongs to the run."""
        last_moment, deadline = time.time_ns(), time.monotonic() + _CATCH_UP_SECONDS
        while self._reached() < last_moment:
            for batch in self._read():
                last_moment += batch.clock_step
                in_time = batch.frames[batch.frames["time"] <= last_moment]
                if self.stopping and time.monotonic() > deadline:
                    self._abandoned += len(in_time)
                else:
                    yield FrameBatch(batch.data, in_time, clock_step=batch.clock_step)

    def _reached(self) -> int:
        return min(feed.reached for feed in self._feeds)

    def _read(self) -> Batches:
        feeds = [feed for feed in self._feeds if feed.has_room]
        select.select([feed.interface for feed in feeds], [], [], BLOCK_TIMEOUT_MS / 1000)
        for feed in feeds:
            delivered_until = time.time_ns() - _DELIVERY_DELAY
            batch = feed.interface.read()
            if step := self._clock.new_step():
                yield self._take_through(math.inf)
                yield FrameBatch(clock_step=step)
                delivered_until = 0
                for each in self._feeds:
                    each.reached = 0
            self._clock.correct(batch)
            feed.add(batch, delivered_until)
        batch = self._take_through(self._reached())
        yield batch if len(batch.frames) else FrameBatch(now=self._reached())

    def _take_through(self, moment: float) -> FrameBatch:
        parts = [part for feed in self._feeds for part in feed.take_through(moment)]
        keys = [np.maximum.accumulate(part.frames["time"]) for part in parts]
        return interleave(parts, keys) if parts else FrameBatch()

"""Replays a source at a multiple of its recorded speed."""

import math
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from nidsmon.capture.frames import LARGEST_REORDERING, SECOND, Batches, FrameBatch, Source
from nidsmon.compiled import Array

_STEP_SECONDS = 0.05
_SHORTEST_SKIP, _SKIP_GROWTH = 2 * SECOND, 0.01  # A long quiet stretch passes in ever longer strides.


def _pauses(times: Array, last: int, latest: int) -> Array:
    """The wait before each frame. A step back takes no time, and neither does the return from one."""
    before = np.append(last, times[:-1])
    latest_before = np.maximum(np.maximum.accumulate(before), latest)
    return (times - np.where(times >= latest_before - LARGEST_REORDERING, latest_before, before)).clip(0)


class PacedSource(Source):
    """`speed`, `is_paused` and `in_step` may be changed from any thread while it runs.

    While `in_step`, it skips ahead as fast as its batches are reported scored, so that it can stop at an alert.
    """

    def __init__(self, source: Source, speed: float) -> None:
        self.name, self.live = source.name, source.live
        self.speed = speed  # It may be infinite.
        self.is_paused = False
        self._source = source
        self._progress = source.progress
        self._position = self._skipped = 0.0  # In the capture's own time.
        self._moved_at = 0.0
        self._yielded = self._awaited = self._scored = 0
        self._scoring = threading.Condition()

    def report_scored(self, batches: int) -> None:
        with self._scoring:
            self._scored = batches
            self._scoring.notify()

    @property
    def restamped(self) -> int:  # type: ignore[override]
        return self._source.restamped

    @property
    def paths(self) -> list[Path]:
        return self._source.paths

    @property
    def progress(self) -> float | None:
        return self._progress

    def batches(self) -> Batches:
        with closing(self._paced()) as batches:
            for batch in batches:
                self._yielded += 1
                yield batch

    def _paced(self) -> Batches:
        last = latest = 0  # The last frame's time, and the latest of all.
        played = 0.0  # The length of the capture so far.
        self._moved_at = time.monotonic()
        with closing(self._source.batches()) as batches:
            for batch in batches:
                if self.stopping:
                    return
                times = batch.frames["time"]
                if not len(times):
                    yield batch
                    continue
                if math.isinf(self.speed) and not (self.is_paused or self.in_step):  # Nothing needs to be timed.
                    latest, played, self._skipped, self._moved_at = 0, self._position, 0, time.monotonic()
                    yield batch
                    self._progress = self._source.progress
                    continue
                if not latest:
                    last = latest = times[0]
                due = played + _pauses(times, last, latest).cumsum(dtype=np.float64)
                yield from self._play(batch, due)
                last, latest, played = times[-1], max(latest, times.max()), due[-1]

    def _play(self, batch: FrameBatch, due: Array) -> Batches:
        before, after, sent = self._progress, self._source.progress, 0
        while sent < len(due) and not self.stopping:
            self._move(end=due[-1])
            reached = int(due.searchsorted(self._position, "right"))
            now = (
                int(batch.frames["time"][reached]) - int(due[reached] - self._position) - 1 if reached < len(due) else 0
            )
            yield FrameBatch(batch.data, batch.frames[sent:reached], now)
            sent = reached
            if before is not None and after is not None:
                self._progress = before + (after - before) * sent / len(due)
            if sent < len(due) and not self.in_step:
                time.sleep(_STEP_SECONDS)

    def _move(self, end: float) -> None:
        if self.in_step:
            with self._scoring:
                if self._scoring.wait_for(lambda: self._scored >= self._awaited, _STEP_SECONDS) and self.in_step:
                    stride = min(_SHORTEST_SKIP + _SKIP_GROWTH * self._skipped, end - self._position)
                    self._position, self._skipped = self._position + max(stride, 0), self._skipped + max(stride, 0)
                    self._awaited = self._yielded + 1
        else:
            self._skipped = 0
            if not self.is_paused:
                played = (time.monotonic() - self._moved_at) * SECOND * self.speed
                self._position = max(self._position, end) if math.isinf(self.speed) else self._position + played
        self._moved_at = time.monotonic()

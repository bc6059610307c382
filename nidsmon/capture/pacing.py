"""Replays a source at a multiple of its recorded speed."""

import time
from contextlib import closing
from pathlib import Path

import numpy as np

from nidsmon.capture.frames import LARGEST_REORDERING, SECOND, Batches, FrameBatch, Source
from nidsmon.compiled import Array

_STEP_SECONDS = 0.05


def _pauses(times: Array, last: int, latest: int) -> Array:
    """The wait before each frame. A step back takes no time, and neither does the return from one."""
    before = np.append(last, times[:-1])
    latest_before = np.maximum(np.maximum.accumulate(before), latest)
    return (times - np.where(times >= latest_before - LARGEST_REORDERING, latest_before, before)).clip(0)


class PacedSource(Source):
    def __init__(self, source: Source, speed: float) -> None:
        self.name, self.live = source.name, source.live
        self._source = source
        self._speed = speed
        self._progress = source.progress

    @property
    def paths(self) -> list[Path]:
        return self._source.paths

    @property
    def progress(self) -> float | None:
        return self._progress

    def batches(self) -> Batches:
        last = latest = played = 0  # The last frame's time, the latest of all, and the length of the capture so far.
        started = time.monotonic()
        with closing(self._source.batches()) as batches:
            for batch in batches:
                if self.stopping:
                    return
                times = batch.frames["time"]
                if not len(times):
                    yield batch
                    continue
                if not latest:
                    last = latest = times[0]
                due = played + _pauses(times, last, latest).cumsum(dtype=np.float64)
                before, after = self._progress, self._source.progress
                sent = 0
                while sent < len(times) and not self.stopping:
                    position = (time.monotonic() - started) * SECOND * self._speed
                    reached = int(due.searchsorted(position, "right"))
                    now = int(times[reached]) - int(due[reached] - position) - 1 if reached < len(times) else 0
                    yield FrameBatch(batch.data, batch.frames[sent:reached], now)
                    sent = reached
                    if before is not None and after is not None:
                        self._progress = before + (after - before) * sent / len(times)
                    if sent < len(times):
                        time.sleep(_STEP_SECONDS)
                last, latest, played = times[-1], max(latest, times.max()), due[-1]

"""Replays a source at a multiple of its recorded speed."""

import time
from contextlib import closing
from pathlib import Path

import numpy as np

from nidsmon.capture.frames import SECOND, Batches, FrameBatch, Source

_STEP_SECONDS = 0.05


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
        latest = played = 0  # The last frame's time, and the length of the capture up to it.
        started = time.monotonic()
        with closing(self._source.batches()) as batches:
            for batch in batches:
                if self.stopping:
                    return
                times = batch.frames["time"]
                if not len(times):
                    yield batch
                    continue
                # A step back takes no time.
                due = played + np.diff(times, prepend=latest or times[0]).clip(0).cumsum(dtype=np.float64)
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
                latest, played = times[-1], due[-1]

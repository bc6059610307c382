"""What every source yields: batches of link-layer frames, and the passing of time."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

SECOND = 1_000_000_000  # Times are nanoseconds since 1970.
MICROSECOND = 1_000
LARGEST_REORDERING = 5 * SECOND  # A longer step back means that the capturing clock was set.

FRAME = np.dtype(
    [("time", "i8"), ("offset", "i8"), ("captured", "i4"), ("wire_length", "i4"), ("link_type", "i4"), ("kept", "i4")]
)


@dataclass(frozen=True)
class FrameBatch:
    """Frames in order of arrival. Each row of `frames` points into `data`; `kept` is 0 if the filter rejects it."""

    data: NDArray[np.uint8] = field(default_factory=lambda: np.empty(0, np.uint8))
    frames: NDArray[Any] = field(default_factory=lambda: np.empty(0, FRAME))
    now: int = 0  # If set: no frame older than this will follow.
    clock_step: int = 0  # In an empty batch: the clock that stamps the frames was set by this much.


Batches = Generator[FrameBatch]


def interleave(parts: Sequence[FrameBatch], keys: Sequence[NDArray[np.int64]]) -> FrameBatch:
    """One batch, in order of the frames' keys. No part is empty."""
    if len(parts) == 1:
        return parts[0]
    spans, moved, size = [], [], 0
    for part in parts:
        frames = part.frames.copy()
        start, end = frames["offset"][0], frames["offset"][-1] + frames["captured"][-1]
        spans.append(part.data[start:end])
        frames["offset"] += size - start
        moved.append(frames.view(np.uint8))  # NumPy would join records field by field.
        size += end - start
    order = np.concatenate(keys).argsort(kind="stable")
    return FrameBatch(np.concatenate(spans), np.concatenate(moved).view(FRAME).take(order))


class Source:
    """A stream of frames. It yields several times a second, with an empty batch if need be."""

    name: str
    live = False  # Whether it runs until it is stopped.
    is_interface = False
    dropped = 0  # Frames that the kernel had no room for.
    outages = 0  # How often an interface went down.
    restamped = 0  # Frames whose stray timestamp was replaced.
    stopping = False
    in_step = False  # Whether it waits for each batch to be scored, so that none may be held back.
    failure: str | None = None  # Why it ended early. What came before still counts.

    def batches(self) -> Batches:
        raise NotImplementedError

    def stop(self) -> None:
        """End the stream early. Safe in a signal handler and from any thread."""
        self.stopping = True

    @property
    def paths(self) -> list[Path]:
        """The files that it reads."""
        return []

    @property
    def progress(self) -> float | None:
        """The share read so far, if the end is known."""
        return None

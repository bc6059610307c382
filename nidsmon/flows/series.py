"""Values over time, in a fixed number of buckets that widen as a run goes on."""

from dataclasses import dataclass

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, kernel

_BUCKETS = 2048
_FIRST_WIDTH = SECOND // 2
_WIDEST_SLIDING = 2 * SECOND  # So a live plot shows the last hour or so.
_SMALLEST_RATIO = 1e-3
_HIGHEST, _SUM, _COUNT = range(3)
_EMPTY = np.array([[-np.inf], [0], [0]])


@dataclass(frozen=True)
class Curve:
    clocks: Array  # Where each point starts.
    width: float  # Of a point, in seconds.
    highest: Array
    sums: Array
    counts: Array


class Series:
    def __init__(self, slides: bool = False, buckets: int = _BUCKETS) -> None:
        self._slides = slides
        self._state = 0, 0, _FIRST_WIDTH, _EMPTY.repeat(buckets, 1)  # Replaced as one, for readers' sake.
        _add(self._state[-1], 0, 1, np.empty(0, np.int64), np.empty(0))  # Compiles.

    def begin_at(self, clock: int) -> None:
        """Instead of at the first value. It has no effect once there is a start."""
        if not self._state[0]:
            self._state = clock, clock, *self._state[2:]

    def add(self, clocks: Array, values: Array, clock: int) -> None:
        """`clock` is how far time has got, with or without values."""
        start, _, width, buckets = self._state
        if not start and not len(clocks):
            return
        start, size = start or int(clocks[0]), buckets.shape[1]
        while (beyond := (clock - start) // width - size + 1) > 0:
            if self._slides and width >= _WIDEST_SLIDING:
                kept, start = buckets[:, beyond:], start + beyond * width
            else:
                kept, width = _merged(buckets, np.arange(0, size, 2)), 2 * width
            buckets = np.hstack([kept, _EMPTY.repeat(size - kept.shape[1], 1)])
        _add(buckets, start, width, np.ascontiguousarray(clocks, np.int64), np.ascontiguousarray(values, np.float64))
        self._state = start, clock, width, buckets

    def shift(self, amount: float) -> None:
        """Add to every value so far."""
        buckets = self._state[-1]
        buckets[_HIGHEST] += amount
        buckets[_SUM] += amount * buckets[_COUNT]

    @property
    def span(self) -> tuple[int, int]:
        return self._state[:2]

    def curve(self, most_points: int) -> Curve:
        start, clock, width, buckets = self._state
        used = max(clock - start, 0) // width + 1
        stride = -(-used // max(most_points, 1))
        firsts = np.arange(0, used, stride)
        return Curve(start + firsts * width, stride * width / SECOND, *_merged(buckets[:, :used], firsts))


def levels(ratios: Array) -> Array:
    """Multiples of a threshold, in powers of ten."""
    return np.log10(ratios.clip(_SMALLEST_RATIO))


def _merged(buckets: Array, firsts: Array) -> Array:
    return np.vstack([np.maximum.reduceat(buckets[_HIGHEST], firsts), np.add.reduceat(buckets[_SUM:], firsts, 1)])


@kernel
def _add(buckets: Array, start: int, width: int, clocks: Array, values: Array) -> None:
    """Most values share a bucket with the one before, so each run of them is added up first."""
    number = 0
    while number < len(clocks):
        place = min(max((clocks[number] - start) // width, 0), buckets.shape[1] - 1)
        first, earliest, highest, total = number, start + place * width, values[number], values[number]
        number += 1
        while number < len(clocks) and earliest <= clocks[number] < earliest + width:
            highest, total, number = max(highest, values[number]), total + values[number], number + 1
        buckets[_HIGHEST, place] = max(buckets[_HIGHEST, place], highest)
        buckets[_SUM, place] += total
        buckets[_COUNT, place] += number - first

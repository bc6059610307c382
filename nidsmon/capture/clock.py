"""Notices when the clock on the wall is set, so that a live source can tell that from the passing of time."""

import logging
import time

from nidsmon.capture.frames import SECOND, FrameBatch
from nidsmon.wording import duration

_SMALLEST_STEP = SECOND
_LONGEST_BACKLOG = 10 * SECOND

log = logging.getLogger(__name__)


class WallClock:
    def __init__(self) -> None:
        self._offset = time.time_ns() - time.monotonic_ns()
        self._step = self._stepped_at = 0

    def new_step(self) -> int:
        """By how much it was set since the last call, or 0. Ask after reading frames and before passing them on."""
        before, wall, after = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        if after - before > _SMALLEST_STEP // 10:  # The process was held up between the readings.
            return 0
        step, self._offset = wall - after - self._offset, wall - after
        if abs(step) < _SMALLEST_STEP:
            return 0
        self._step, self._stepped_at = step, after
        log.warning("the clock was set %s by %s", "ahead" if step > 0 else "back", duration(abs(step) / SECOND))
        return step

    def correct(self, batch: FrameBatch) -> None:
        """Frames that were stamped before the step, and read after it, get the new time."""
        if self._step and time.monotonic_ns() - self._stepped_at < _LONGEST_BACKLOG:
            ages = time.time_ns() - batch.frames["time"]
            batch.frames["time"][abs(ages - self._step) < abs(ages)] += self._step

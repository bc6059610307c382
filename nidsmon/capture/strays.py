"""Tells stray timestamps from real gaps and from a clock that was set, by the frames that follow.

A frame is a stray if more of the next frames carry on from the time before it than from its own. It takes the time
of the frame before it, so nothing downstream sees the excursion.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np

from nidsmon.capture.frames import LARGEST_REORDERING, FrameBatch
from nidsmon.compiled import NONE, Array, Row, inline, kernel, record_type

LONGEST_EXCURSION = 16  # Frames. A longer one means that the clock was set.
LOOK_AHEAD = 2 * LONGEST_EXCURSION
NO_TIMES = np.empty(0, np.int64)


def _new_state() -> Array:
    return np.array([(NONE, NONE, 0)], record_type(latest="i8", previous="i8", strays_in_a_row="i8"))


def steady_start(first_times: Array) -> int:
    """The corrected time of a capture's first frame."""
    times = first_times.copy()
    _correct(times, 1, _new_state())
    return int(times[0])


class SteadyClock:
    """Holds batches until enough frames have followed them. Each comes back with its frames' corrected times."""

    def __init__(self) -> None:
        self._state = _new_state()
        self._held: deque[FrameBatch] = deque()
        self._times = NO_TIMES

    def add(self, batch: FrameBatch) -> Iterator[tuple[FrameBatch, Array]]:
        self._held.append(batch)
        self._times = np.concatenate([self._times, batch.frames["time"]])
        while len(self._times) >= len(self._held[0].frames) + LOOK_AHEAD:
            yield self._release(NO_TIMES)

    def flush(self, following: Array = NO_TIMES) -> Iterator[tuple[FrameBatch, Array]]:
        """Release everything. `following` stands for the times of the frames to come."""
        while self._held:
            yield self._release(following)

    def flush_at(self, now: int) -> Iterator[tuple[FrameBatch, Array]]:
        """Release everything, given that it is really `now`."""
        self._state["previous"] = np.maximum(self._state["previous"], now)
        # Frames may be a little ahead of `now` and still be right.
        return self.flush(np.full(LOOK_AHEAD, now + LARGEST_REORDERING))

    def restart(self) -> None:
        """Forget the times so far, because the clock is known to have been set."""
        self._state = _new_state()

    def _release(self, following: Array) -> tuple[FrameBatch, Array]:
        batch = self._held.popleft()
        count = len(batch.frames)
        times = np.concatenate([self._times[: count + LOOK_AHEAD], following])
        self._times = self._times[count:]
        _correct(times, count, self._state)
        return batch, times[:count]


@inline
def _steps_back(times: Array, latest: int) -> bool:
    for time in times:
        if time < latest - LARGEST_REORDERING:
            return True
        latest = max(latest, time)
    return False


@inline
def _outvoted_by(times: Array, number: int, latest: int) -> int:
    """The time of a following frame that shows this one to be a stray, or NONE."""
    own, floor = times[number], latest - LARGEST_REORDERING
    support, witness = 1, NONE
    for time in times[number + 1 : number + 1 + LOOK_AHEAD]:
        if time >= floor and (own < floor or time < own - LARGEST_REORDERING):
            support -= 1
            witness = time if witness == NONE else min(witness, time)
            if support < 0:
                break
        elif own < floor or time >= floor:
            support += 1
    return witness if support <= 0 else NONE


@inline
def _trust(state: Row, time: int) -> None:
    was_set_back = time < state.latest - LARGEST_REORDERING
    state.latest = time if was_set_back else max(state.latest, time)
    state.previous, state.strays_in_a_row = time, 0


@kernel
def _correct(times: Array, count: int, states: Array) -> None:
    """Correct the first `count` times in place."""
    state = states[0]
    has_suspects = _steps_back(times, state.latest)
    for number in range(count):
        may_be_stray = has_suspects and state.strays_in_a_row < LONGEST_EXCURSION
        witness = _outvoted_by(times, number, state.latest) if may_be_stray else NONE
        if witness == NONE:
            _trust(state, times[number])
        else:
            times[number] = witness if state.previous == NONE else state.previous
            state.strays_in_a_row += 1

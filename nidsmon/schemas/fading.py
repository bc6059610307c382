"""Counters that fade with time, under any number of keys. They stand in for sliding windows, at a fixed cost.

When the pool is full, the counter that was used least recently is forgotten. If even that one is recent, as in a
flood from forged sources, a key gets a counter only when it comes again.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import NONE, Array, Row, inline, record_type
from nidsmon.compiled.links import mix
from nidsmon.compiled.sightings import is_repeat, new_sightings
from nidsmon.flows.hosts import Hosts, find_or_add, is_full, new_hosts, oldest_host, peek_host

MAX_COUNTERS = 1 << 19
_RECENT = 600 * SECOND
_FAMILY_NUMBERS = itertools.count()
_MARK = 1 << 32  # Sets the marks of a distinct count apart from the counters.


class Counters(NamedTuple):
    keys: Hosts
    rows: Array
    sightings: Array


class Fading(NamedTuple):
    """A family of counters."""

    number: int
    life: int  # After this long, an event weighs 1/e.


def fading(life: int) -> Fading:
    return Fading(next(_FAMILY_NUMBERS), life)


def new_counters() -> Counters:
    rows = np.zeros(MAX_COUNTERS, record_type(clock="i8", value="f8"))
    return Counters(new_hosts(MAX_COUNTERS), rows, new_sightings())


@inline
def _is_turned_away(counters: Counters, family: Fading, key: int, clock: int) -> bool:
    keys = counters.keys
    if not is_full(keys) or clock - counters.rows[oldest_host(keys)].clock > _RECENT:
        return False
    is_stranger = peek_host(keys, family.number, key) == NONE and not is_repeat(counters.sightings, key ^ family.number)
    keys.state[0].forgotten += is_stranger
    return is_stranger


@inline
def _faded(counters: Counters, number: int, life: int, key: int, clock: int) -> Row:
    slot, is_new = find_or_add(counters.keys, number, key)
    counter = counters.rows[slot]
    counter.value = 0 if is_new else counter.value * math.exp((counter.clock - clock) / life)
    counter.clock = clock
    return counter


@inline
def _increased(counters: Counters, family: Fading, key: int, clock: int, amount: float) -> int:
    counter = _faded(counters, family.number, family.life, key, clock)
    counter.value = max(counter.value + amount, 0)
    return round(counter.value)


@inline
def add(counters: Counters, family: Fading, key: int, clock: int, amount: float) -> int:
    """The count after adding, which is never below 0."""
    if _is_turned_away(counters, family, key, clock):
        return round(max(amount, 0))
    return _increased(counters, family, key, clock, amount)


@inline
def add_distinct(counters: Counters, family: Fading, key: int, clock: int, member: int) -> int:
    """A member that was seen before adds only what it has faded since."""
    if _is_turned_away(counters, family, key, clock):
        return 1
    mark = _faded(counters, _MARK + family.number, family.life, mix(key, member), clock)
    novelty, mark.value = 1 - mark.value, 1
    return _increased(counters, family, key, clock, novelty)


@inline
def gaps(counters: Counters, family: Fading, key: int, clock: int) -> tuple[float, float]:
    """The time since this key last came, and the gap before that; 0 where there was none."""
    slot, is_new = find_or_add(counters.keys, _MARK + family.number, key)
    mark = counters.rows[slot]
    gap, earlier_gap = (0.0, 0.0) if is_new else (float(clock - mark.clock), mark.value)
    mark.clock, mark.value = clock, gap
    return gap, earlier_gap

"""Bounded sets for the stores, which look into them for every flow and so must seldom miss the processor's cache."""

from typing import NamedTuple

import numpy as np

from nidsmon.compiled import NONE, Array, inline
from nidsmon.compiled.links import mix
from nidsmon.flows.hosts import Hosts, find_or_add, new_hosts, peek_host

_WAYS = 8  # One cache line.


class RecentHosts(NamedTuple):
    """A host moves to the front only once it may have left the newest quarter."""

    keys: Hosts
    moved_at: Array  # For each slot, the count of moves when it last moved.
    moves: Array


def new_recent_hosts(capacity: int) -> RecentHosts:
    return RecentHosts(new_hosts(capacity), np.zeros(capacity, np.int64), np.zeros(1, np.int64))


@inline
def recall(hosts: RecentHosts, high: int, low: int) -> tuple[int, bool]:
    """The slot, and whether it is new."""
    slot = peek_host(hosts.keys, high, low)
    if slot != NONE and hosts.moves[0] - hosts.moved_at[slot] < len(hosts.moved_at) // 4:
        return slot, False
    slot, is_new = find_or_add(hosts.keys, high, low)
    hosts.moves[0] += 1
    hosts.moved_at[slot] = hosts.moves[0]
    return slot, is_new


def new_pairs(capacity: int) -> Array:
    """`capacity` is a power of two."""
    return np.zeros((capacity // _WAYS, _WAYS), np.int64)


@inline
def is_new_pair(pairs: Array, one: int, other: int) -> bool:
    """Of two positive numbers, in either order. Each line of hashes is kept in order of last use."""
    key = mix(mix(0, min(one, other)), max(one, other))
    line, carried = key & (len(pairs) - 1), key
    for way in range(_WAYS):
        carried, pairs[line, way] = pairs[line, way], carried
        if carried == key:
            return False
    return True

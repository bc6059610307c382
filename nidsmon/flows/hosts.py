"""A bounded set of addresses in order of last use. A stage keeps its own data for a host under the host's slot."""

from typing import NamedTuple

import numpy as np

from nidsmon.compiled import NONE, Array, inline, record_type
from nidsmon.compiled.links import (
    LINK_FIELDS,
    add_to_chain,
    append_to_list,
    empty_heads,
    hash_seed,
    mix,
    remove_from_chain,
    remove_from_list,
)

_HOST = record_type(high="i8", low="i8", bucket="i4", **LINK_FIELDS)
_IN_USE, _FREE = 0, 1


class Hosts(NamedTuple):
    rows: Array
    buckets: Array
    lists: Array
    state: Array


def new_hosts(capacity: int) -> Hosts:
    state = np.array([(hash_seed(), 0, 0, 0)], record_type(seed="i8", touched="i8", count="i8", forgotten="i8"))
    return Hosts(np.zeros(capacity, _HOST), empty_heads(1 << capacity.bit_length()), empty_heads(2), state)


@inline
def _bucket_of(hosts: Hosts, high: int, low: int) -> int:
    return mix(mix(hosts.state[0].seed, high), low) & (len(hosts.buckets) - 1)


@inline
def peek_host(hosts: Hosts, high: int, low: int) -> int:
    """The host's slot, or NONE."""
    slot = hosts.buckets[_bucket_of(hosts, high, low)]
    while slot != NONE and (hosts.rows[slot].low != low or hosts.rows[slot].high != high):
        slot = hosts.rows[slot].chain
    return slot


@inline
def touch_host(hosts: Hosts, slot: int) -> None:
    remove_from_list(hosts.rows, hosts.lists, _IN_USE, slot)
    append_to_list(hosts.rows, hosts.lists, _IN_USE, slot)


@inline
def find_host(hosts: Hosts, high: int, low: int) -> int:
    """The host's slot, or NONE. A host that is found becomes the newest."""
    slot = peek_host(hosts, high, low)
    if slot != NONE:
        touch_host(hosts, slot)
    return slot


@inline
def is_full(hosts: Hosts) -> bool:
    return hosts.state[0].count == len(hosts.rows)


@inline
def add_host(hosts: Hosts, high: int, low: int) -> int:
    """The slot of a new host. The set must not be full."""
    state = hosts.state[0]
    slot = hosts.lists[_FREE]
    if slot == NONE:
        slot = state.touched
        state.touched += 1
    else:
        remove_from_list(hosts.rows, hosts.lists, _FREE, slot)
    host = hosts.rows[slot]
    host.high, host.low, host.bucket = high, low, _bucket_of(hosts, high, low)
    add_to_chain(hosts.rows, hosts.buckets, host.bucket, slot)
    append_to_list(hosts.rows, hosts.lists, _IN_USE, slot)
    state.count += 1
    return slot


@inline
def oldest_host(hosts: Hosts) -> int:
    return hosts.lists[_IN_USE]


@inline
def older_host(hosts: Hosts, slot: int) -> int:
    """The host last used before this one, or NONE."""
    return NONE if slot == hosts.lists[_IN_USE] else hosts.rows[slot].previous


@inline
def forget_host(hosts: Hosts, slot: int) -> None:
    remove_from_chain(hosts.rows, hosts.buckets, hosts.rows[slot].bucket, slot)
    remove_from_list(hosts.rows, hosts.lists, _IN_USE, slot)
    append_to_list(hosts.rows, hosts.lists, _FREE, slot)
    hosts.state[0].count -= 1


@inline
def find_or_add(hosts: Hosts, high: int, low: int) -> tuple[int, bool]:
    """The slot, and whether it is new. In a full set the oldest makes way."""
    slot = find_host(hosts, high, low)
    if slot != NONE:
        return slot, False
    if is_full(hosts):
        forget_host(hosts, oldest_host(hosts))
        hosts.state[0].forgotten += 1
    return add_host(hosts, high, low), True

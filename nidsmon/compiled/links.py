"""Hash chains and ordered lists threaded through the rows of a record array.

A row joins a chain through its `chain` field and a list through `previous` and `next`. Chains and lists start in
arrays of slot numbers, where NONE means empty. Lists are circular, so the first row's `previous` is the last.
"""

import secrets

import numpy as np

from nidsmon.compiled import NONE, Array, inline

LINK_FIELDS = {"chain": "i4", "previous": "i4", "next": "i4"}
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def empty_heads(count: int) -> Array:
    return np.full(count, NONE, np.int32)


def hash_seed() -> int:
    """Secret, so that senders cannot choose addresses that share a chain."""
    return secrets.randbits(62)


def scrambled(numbers: Array) -> Array:
    """For sampling that no period in the numbers can fall in step with."""
    return numbers.astype(np.uint64) * _ODD_MULTIPLIER >> np.uint64(32)


@inline
def mix(state: int, word: int) -> int:
    """Fold `word` into a hash. The result is not negative, and the sum of two does not overflow."""
    value = np.uint64(state ^ word) * _ODD_MULTIPLIER
    value = (value ^ value >> np.uint64(32)) * _ODD_MULTIPLIER
    return np.int64((value ^ value >> np.uint64(29)) >> np.uint64(2))  # type: ignore[return-value]


@inline
def add_to_chain(rows: Array, buckets: Array, bucket: int, slot: int) -> None:
    rows[slot].chain = buckets[bucket]
    buckets[bucket] = slot


@inline
def remove_from_chain(rows: Array, buckets: Array, bucket: int, slot: int) -> None:
    earlier = buckets[bucket]
    if earlier == slot:
        buckets[bucket] = rows[slot].chain
        return
    while rows[earlier].chain != slot:
        earlier = rows[earlier].chain
    rows[earlier].chain = rows[slot].chain


@inline
def append_to_list(rows: Array, heads: Array, which: int, slot: int) -> None:
    first = heads[which]
    if first == NONE:
        heads[which] = rows[slot].previous = rows[slot].next = slot
        return
    last = rows[first].previous
    rows[slot].previous, rows[slot].next = last, first
    rows[last].next = rows[first].previous = slot


@inline
def remove_from_list(rows: Array, heads: Array, which: int, slot: int) -> None:
    before, after = rows[slot].previous, rows[slot].next
    rows[before].next, rows[after].previous = after, before
    if heads[which] == slot:
        heads[which] = NONE if after == slot else after

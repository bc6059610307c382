"""Integers from byte arrays. Callers check the length first."""

import numpy as np

from nidsmon.compiled import Array, inline


@inline
def byte(data: Array, at: int) -> int:
    # An unsigned index spares the test for a negative one, so that neighbouring loads merge into one.
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@inline
def copy_bytes(target: Array, to: int, source: Array, at: int, count: int) -> None:
    for position in range(np.uint64(count)):
        target[np.uint64(to) + position] = source[np.uint64(at) + position]


@inline
def big16(data: Array, at: int) -> int:
    return byte(data, at) << 8 | byte(data, at + 1)


@inline
def little16(data: Array, at: int) -> int:
    return byte(data, at) | byte(data, at + 1) << 8


@inline
def big32(data: Array, at: int) -> int:
    return big16(data, at) << 16 | big16(data, at + 2)


@inline
def big64(data: Array, at: int) -> int:
    return big32(data, at) << 32 | big32(data, at + 4)


@inline
def ordered32(data: Array, at: int, big_endian: bool) -> int:
    if big_endian:
        return big32(data, at)
    return little16(data, at) | little16(data, at + 2) << 16

"""Addresses as text, a column at a time. IPv6 follows RFC 5952."""

import numpy as np
import pyarrow as pa

from nidsmon.compiled import Array, inline, kernel

_LONGEST = 39
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_DOT, _COLON = ord("."), ord(":")
_GROUPS = 8


def address_column(flows: Array, side: int) -> pa.StringArray:
    text = np.empty(len(flows) * _LONGEST, np.uint8)
    offsets = np.zeros(len(flows) + 1, np.int32)
    high, low, version = flows["high"][:, side].copy(), flows["low"][:, side].copy(), flows["ip_version"].copy()
    _write_all(high, low, version, text, offsets)
    return pa.StringArray.from_buffers(len(flows), pa.py_buffer(offsets), pa.py_buffer(text[: offsets[-1]]))


@inline
def _write_number(text: Array, at: int, value: int, base: int) -> int:
    digits = 1 + (value >= base) + (value >= base * base) + (value >= base * base * base)
    for place in range(digits - 1, -1, -1):
        text[at + place] = _DIGITS[value % base]
        value //= base
    return at + digits


@inline
def _write_ipv4(text: Array, at: int, low: int) -> int:
    for shift in (24, 16, 8, 0):
        at = _write_number(text, at, low >> shift & 0xFF, 10)
        if shift:
            text[at] = _DOT
            at += 1
    return at


@inline
def _group(high: int, low: int, number: int) -> int:
    return (high if number < 4 else low) >> (48 - 16 * (number % 4)) & 0xFFFF


@inline
def _longest_zeros(high: int, low: int) -> tuple[int, int]:
    """The first and the last group of the run that `::` stands for; past the end if there is none."""
    first, length, run = _GROUPS, 1, 0
    for number in range(_GROUPS):
        run = run + 1 if _group(high, low, number) == 0 else 0
        if run > length:
            first, length = number - run + 1, run
    return first, first + length - 1


@inline
def _write_ipv6(text: Array, at: int, high: int, low: int) -> int:
    first_zero, last_zero = _longest_zeros(high, low)
    for number in range(_GROUPS):
        if number == first_zero:
            text[at] = text[at + 1] = _COLON
            at += 2
        elif not first_zero < number <= last_zero:
            if number != 0 and number != last_zero + 1:
                text[at] = _COLON
                at += 1
            at = _write_number(text, at, _group(high, low, number), 16)
    return at


@kernel
def _write_all(high: Array, low: Array, version: Array, text: Array, offsets: Array) -> None:
    at = 0
    for row in range(len(low)):
        at = _write_ipv4(text, at, low[row]) if version[row] == 4 else _write_ipv6(text, at, high[row], low[row])
        offsets[row + 1] = at

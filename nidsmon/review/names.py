"""The names and MAC addresses that the traffic itself gives away, in DNS answers, DHCP and ARP. Nothing is asked."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nidsmon.capture.link_types import ETHERNET
from nidsmon.compiled import NONE, Array, Row, inline, kernel, record_type
from nidsmon.compiled.bytes import big16, big32, big64, byte, copy_bytes
from nidsmon.flows.hosts import peek_host
from nidsmon.flows.packets import DNS_PORT, DST, IPV4_PREFIX, SRC, UDP, Outcome
from nidsmon.review.recent import RecentHosts, new_recent_hosts, recall
from nidsmon.schemas.extractor import Step
from nidsmon.wording import printable

MAX_NAMED_HOSTS = 1 << 16
_NAME_BYTES, _MAC_BYTES = 120, 6
_NAMES = record_type(
    mac=("u1", _MAC_BYTES), dhcp=("u1", _NAME_BYTES), dns=("u1", _NAME_BYTES), dhcp_size="u1", dns_size="u1"
)

_MDNS_PORT, _DHCP_SERVER_PORT = 5353, 67
_DNS_HEADER, _QUESTION_TAIL, _ANSWER_TAIL = 12, 4, 10
_IS_RESPONSE, _POINTER, _TYPE_A, _TYPE_AAAA = 0x80, 0xC0, 1, 28
_MOST_LABELS, _MOST_RECORDS = 64, 32
_DHCP_CLIENT, _DHCP_OFFERED, _DHCP_MAC, _DHCP_OPTIONS = 12, 16, 28, 240
_PAD, _HOST_NAME, _REQUESTED_ADDRESS, _LAST_OPTION = 0, 12, 50, 255
_ETHERTYPE, _ARP, _ARP_MAC, _ARP_ADDRESS, _ARP_FRAME = 12, 0x0806, 22, 28, 42


@dataclass(frozen=True)
class HostNames:
    mac: str = ""
    dhcp: str = ""
    dns: str = ""


class _Book(NamedTuple):
    recent: RecentHosts
    names: Array


class NameStore:
    def __init__(self) -> None:
        self._book = _Book(new_recent_hosts(MAX_NAMED_HOSTS), np.zeros(MAX_NAMED_HOSTS, _NAMES))
        self._lock = threading.Lock()  # A chain must not be followed while it changes.

    def observe(self, step: Step) -> None:
        with self._lock:
            _observe(self._book, step.data, step.frames, step.packets)

    def of(self, high: int, low: int) -> HostNames:
        with self._lock:
            if (slot := _find(self._book, high, low)) == NONE:
                return HostNames()
            names = self._book.names[slot].copy()
        dhcp, dns = (
            names[kind][: names[f"{kind}_size"]].tobytes().decode(errors="replace") for kind in ("dhcp", "dns")
        )
        return HostNames(names["mac"].tobytes().hex(":") * bool(names["mac"].any()), printable(dhcp), printable(dns))


@kernel
def _find(book: _Book, high: int, low: int) -> int:
    return peek_host(book.recent.keys, high, low)


@inline
def _entry(book: _Book, high: int, low: int) -> Row:
    slot, is_new = recall(book.recent, high, low)
    names = book.names[slot]
    if is_new:
        names.dhcp_size = names.dns_size = 0
        for position in range(_MAC_BYTES):
            names.mac[position] = 0
    return names


@inline
def _after_name(data: Array, at: int, end: int) -> int:
    while at < end and 0 < byte(data, at) < _POINTER:
        at += byte(data, at) + 1
    return at + (2 if at < end and byte(data, at) else 1)


@inline
def _read_name(data: Array, message: int, at: int, end: int, names: Row) -> None:
    size = 0
    for _ in range(_MOST_LABELS):  # Pointers may form a loop.
        if at + 1 >= end or byte(data, at) == 0:
            break
        length = byte(data, at)
        if length >= _POINTER:
            at = message + (big16(data, at) & 0x3FFF)
            continue
        count = max(min(length, end - at - 1, _NAME_BYTES - size - 1), 0)
        if size and count:
            names.dns[size] = ord(".")
            size += 1
        copy_bytes(names.dns, size, data, at + 1, count)
        size, at = size + count, at + length + 1
    names.dns_size = size


@inline
def _read_dns(book: _Book, data: Array, message: int, end: int) -> None:
    """An address takes the name that was asked for, which says more than the end of a chain of aliases."""
    if message + _DNS_HEADER > end or not byte(data, message + 2) & _IS_RESPONSE:
        return
    questions, at = big16(data, message + 4), message + _DNS_HEADER
    for _ in range(min(questions, _MOST_RECORDS)):
        at = _after_name(data, at, end) + _QUESTION_TAIL
    for _ in range(min(big16(data, message + 6), _MOST_RECORDS)):
        name = message + _DNS_HEADER if questions == 1 else at
        value = _after_name(data, at, end) + _ANSWER_TAIL
        if value > end or value + big16(data, value - 2) > end:
            return
        kind, length = big16(data, value - _ANSWER_TAIL), big16(data, value - 2)
        if kind == _TYPE_A and length == 4:
            _read_name(data, message, name, end, _entry(book, 0, IPV4_PREFIX | big32(data, value)))
        elif kind == _TYPE_AAAA and length == 16:
            _read_name(data, message, name, end, _entry(book, big64(data, value), big64(data, value + 8)))
        at = value + length


@inline
def _read_dhcp(book: _Book, data: Array, message: int, end: int) -> None:
    if message + _DHCP_OPTIONS > end:
        return
    address = big32(data, message + _DHCP_OFFERED) or big32(data, message + _DHCP_CLIENT)
    at, name, size = message + _DHCP_OPTIONS, 0, 0
    while at + 2 <= end and byte(data, at) != _LAST_OPTION and at + 2 + byte(data, at + 1) <= end:
        option, length = byte(data, at), byte(data, at + 1)
        if option == _HOST_NAME:
            name, size = at + 2, min(length, _NAME_BYTES)
        elif option == _REQUESTED_ADDRESS and length == 4:
            address = address or big32(data, at + 2)
        at += 1 if option == _PAD else 2 + length
    if address:
        names = _entry(book, 0, IPV4_PREFIX | address)
        copy_bytes(names.mac, 0, data, message + _DHCP_MAC, _MAC_BYTES)
        copy_bytes(names.dhcp, 0, data, name, size)
        names.dhcp_size = size or names.dhcp_size


@inline
def _read_arp(book: _Book, data: Array, frame: Row) -> None:
    at = frame.offset
    if frame.link_type == ETHERNET and frame.captured >= _ARP_FRAME and big16(data, at + _ETHERTYPE) == _ARP:
        copy_bytes(
            _entry(book, 0, IPV4_PREFIX | big32(data, at + _ARP_ADDRESS)).mac, 0, data, at + _ARP_MAC, _MAC_BYTES
        )


@kernel
def _observe(book: _Book, data: Array, frames: Array, packets: Array) -> None:
    for number in range(len(packets)):
        frame, packet = frames[number], packets[number]
        if packet.outcome == Outcome.NOT_IP:
            _read_arp(book, data, frame)
        elif packet.protocol == UDP and packet.outcome == Outcome.DECODED and not packet.fragment_offset:
            end = min(frame.offset + frame.captured, packet.payload_offset + packet.payload_bytes)
            if packet.port[SRC] == DNS_PORT or packet.port[SRC] == _MDNS_PORT:
                _read_dns(book, data, packet.payload_offset, end)
            elif packet.port[SRC] == _DHCP_SERVER_PORT or packet.port[DST] == _DHCP_SERVER_PORT:
                _read_dhcp(book, data, packet.payload_offset, end)

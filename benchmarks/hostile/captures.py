"""Each function yields `count` hostile things as pcap records, in order of time. Only headers are captured."""

from collections.abc import Callable, Iterator
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks.traffic.frames import FILE_HEADER, FIRST_SECOND

Records = NDArray[Any]

VICTIM, SCANNER, CUSTOMERS = (int(IPv4Address(text)) for text in ("10.0.0.5", "10.0.0.66", "10.1.0.0"))
STRANGERS = int(IPv4Address("11.0.0.0"))
FLOOD_RATE = 500_000  # Packets a second. The flow table is full after about one.
SESSIONS, PROBES = 100, 100
ICMP, IP_IN_IP, TCP, UDP = 1, 4, 6, 17
SYN, RST, ACK = 0x02, 0x04, 0x10

_AT_ONCE = 1 << 18
_RECORD = [("seconds", "<u4"), ("microseconds", "<u4"), ("captured", "<u4"), ("wire", "<u4")]
_ETHERNET = [("macs", "V12"), ("ethertype", ">u2")]
_IP = np.dtype(
    [
        *[(name, ">u2") for name in ("version", "length", "identity", "fragment")],
        *[("hops", "u1"), ("protocol", "u1"), ("checksum", ">u2"), ("src", ">u4"), ("dst", ">u4")],
    ]
)
_TCP = [("ports", ">u2", 2), ("seq", ">u4"), ("ack", ">u4"), ("header", "u1"), ("flags", "u1"), ("rest", "V6")]
_VXLAN = [("ports", ">u2", 2), ("length", ">u2"), ("checksum", ">u2"), ("vxlan", ">u4", 2)]
_INNER = [("inner_macs", "V12"), ("inner_ethertype", ">u2"), ("inner", _IP), ("inner_udp", ">u2", 4)]


def write_capture(path: Path, parts: Iterator[Records]) -> Path:
    with path.open("wb") as file:
        file.write(FILE_HEADER)
        for part in parts:
            part.tofile(file)
    return path


def _fill_ip(header: Records, protocol: int, src: ArrayLike, dst: ArrayLike, length: ArrayLike) -> None:
    header["version"], header["hops"], header["protocol"] = 0x4500, 64, protocol
    header["src"], header["dst"], header["length"] = src, dst, length


def _packets(times: Records, protocol: int, src: ArrayLike, dst: ArrayLike, body: list[Any], size: int = 0) -> Records:
    """`size` is the payload that follows the captured `body`."""
    records = np.zeros(len(times), [*_RECORD, *_ETHERNET, ("ip", _IP), *body])
    records["seconds"], records["microseconds"] = np.divmod(np.rint((FIRST_SECOND + times) * 1e6), 1e6)
    captured = records.itemsize - np.dtype(_RECORD).itemsize
    records["captured"], records["wire"], records["ethertype"] = captured, captured + size, 0x0800
    _fill_ip(records["ip"], protocol, src, dst, captured + size - np.dtype(_ETHERNET).itemsize)
    return records


def _segments(times: Records, src: Any, dst: Any, flags: int, seq: Any = 0, ack: Any = 0, size: int = 0) -> Records:
    """The ends are addresses with ports."""
    records = _packets(times, TCP, src[0], dst[0], _TCP, size)
    records["ports"][:, 0], records["ports"][:, 1] = src[1], dst[1]
    records["seq"], records["ack"], records["header"], records["flags"] = seq, ack, 5 << 4, flags
    return records


def _in_time_order(*parts: Records) -> Records:
    records = np.concatenate(parts, dtype=parts[0].dtype)  # Otherwise NumPy would swap the bytes into its own order.
    return records[np.lexsort((records["microseconds"], records["seconds"]))]


def _numbers(count: int) -> Iterator[Records]:
    for first in range(0, count, _AT_ONCE):
        yield np.arange(first, min(first + _AT_ONCE, count))


def _refused_probes(times: Records, ports: Records) -> list[Records]:
    scanner, victim = (SCANNER, 50_000), (VICTIM, ports)
    return [_segments(times, scanner, victim, SYN), _segments(times + 1e-6, victim, scanner, RST | ACK, 0, 1)]


def _sessions(time: float, steps: list[tuple[bool, int, int, int, int]]) -> Records:
    times, ends = np.full(SESSIONS, time), [(CUSTOMERS + np.arange(SESSIONS), 40_000), (VICTIM, 443)]
    return _in_time_order(*(_segments(times, ends[is_reply], ends[not is_reply], *step) for is_reply, *step in steps))


def syn_flood(count: int, rate: float = FLOOD_RATE, any_port: bool = False) -> Iterator[Records]:
    """From forged sources. Sessions that are silent throughout span it, and a scan of its victim hides in it."""
    chance = np.random.default_rng(count)
    yield _sessions(-1, [(False, SYN, 0, 0, 0), (True, SYN | ACK, 0, 1, 0), (False, ACK, 1, 1, 300)])
    probes = np.linspace(0.5, 0.99, PROBES) * count // 1
    for numbers in _numbers(count):
        sources = STRANGERS + chance.integers(100 << 24, size=len(numbers)), 1024 + numbers % 60_000
        ports = chance.integers(1, 1 << 16, len(numbers)) if any_port else 443
        due = np.flatnonzero(np.isin(probes, numbers))
        flood = _segments(numbers / rate, sources, (VICTIM, ports), SYN)
        yield _in_time_order(flood, *_refused_probes(probes[due] / rate, 1 + due))
    yield _sessions(count / rate, [(True, ACK, 1, 301, 1000)])


def port_scan(count: int) -> Iterator[Records]:
    yield _in_time_order(*_refused_probes(np.arange(count) / 10_000, 1 + np.arange(count)))


def fragments(count: int) -> Iterator[Records]:
    """No datagram is ever completed. Every other fragment belongs to the same one."""
    for numbers in _numbers(count):
        own = numbers * (numbers % 2)
        records = _packets(numbers / FLOOD_RATE, UDP, STRANGERS + (own >> 16), VICTIM, [("data", "V8")])
        records["ip"]["identity"], records["ip"]["fragment"] = own & 0xFFFF, 0x2000 | 1 + numbers % 8000
        yield records


def nested_tunnels(count: int) -> Iterator[Records]:
    """IP in IP, 70 deep, which fills an Ethernet frame."""
    for numbers in _numbers(count):
        records = _packets(numbers / FLOOD_RATE, IP_IN_IP, STRANGERS, VICTIM, [("inner", _IP, 70)])
        _fill_ip(records["inner"], IP_IN_IP, STRANGERS + numbers[:, None], VICTIM, np.arange(70, 0, -1) * _IP.itemsize)
        yield records


def collisions(count: int) -> Iterator[Records]:
    """The hash's seed is secret, so flows collide only if their ends are the same, on different virtual networks."""
    for numbers in _numbers(count):
        records = _packets(numbers / FLOOD_RATE, UDP, STRANGERS, VICTIM, [*_VXLAN, *_INNER])
        records["ports"], records["length"] = (40_000, 4789), np.dtype([*_VXLAN, *_INNER]).itemsize
        records["vxlan"][:, 0], records["vxlan"][:, 1] = 0x0800_0000, (1 + numbers) << 8
        records["inner_ethertype"], records["inner_udp"] = 0x0800, (40_000, 9999, 8, 0)
        _fill_ip(records["inner"], UDP, SCANNER, VICTIM, _IP.itemsize + 8)
        yield records


def alert_sources(count: int) -> Iterator[Records]:
    """Each source uploads enough to a host of its own to be worth an alert."""
    for numbers in _numbers(count):
        times, client, server = numbers / 2000, (CUSTOMERS + numbers, 40_000), (STRANGERS + numbers, 443)
        yield _in_time_order(
            _segments(times, client, server, SYN),
            _segments(times, server, client, SYN | ACK, 0, 1),
            _segments(times, client, server, ACK, 1, 1, 1000),
            _segments(times, client, server, ACK, 1 << 30, 1, 1000),
            _segments(times, server, client, RST | ACK, 1, (1 << 30) + 1000),
        )


# With their full sizes.
LOADS: dict[str, tuple[Callable[[int], Iterator[Records]], int]] = {
    "syn-flood": (syn_flood, 10_000_000),
    "port-scan": (port_scan, 65_535),
    "fragments": (fragments, 10_000_000),
    "nested-tunnels": (nested_tunnels, 1_000_000),
    "collisions": (collisions, 2_000_000),
    "alert-sources": (alert_sources, 1_000_000),
}


def write_load(path: Path, load: str, count: int) -> None:
    write_capture(path, LOADS[load][0](count))

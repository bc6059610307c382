"""Recording with tcpdump, and storing what it recorded in little space."""

import gzip
import re
import socket
import struct
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from captures.lab.network import Host, LabError, stop

SNAP_LENGTH = 1514
FILE_HEADER = struct.pack("=IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, SNAP_LENGTH, 1)  # microseconds, Ethernet
RECORD_HEADER = struct.Struct("=IIII")
ETHERNET_SIZE = 14
DNS_PORT = 53
ICMP_ERRORS = (3, 11)


class Packet(NamedTuple):
    microseconds: int
    wire_length: int
    frame: bytes


@contextmanager
def capturing(host: Host, path: Path) -> Iterator[None]:
    """Record the IPv4 packets on the host's interface during the block. Raises `LabError` if any were dropped."""
    options = ["-n", "-Z", "root", "-s", SNAP_LENGTH, "-B", 32768, "--immediate-mode"]
    # Through standard output, because AppArmor limits which files tcpdump may open.
    with path.open("wb") as file:
        tcpdump = host.spawn(
            "tcpdump", "-i", host.interface, *options, "-w", "-", "ip", stdout=file, stderr=subprocess.PIPE, text=True
        )
    assert tcpdump.stderr is not None
    with tcpdump.stderr as messages:
        if "listening on" not in (greeting := messages.readline()):
            raise LabError(f"tcpdump did not start: {greeting}")
        try:
            yield
        finally:
            stop(tcpdump)
        if not re.search(r"^0 packets dropped by kernel", report := messages.read(), re.MULTILINE):
            raise LabError(f"the capture is incomplete: {report}")


def read_packets(path: Path) -> Iterator[Packet]:
    """Read a file that `capturing` made on this machine."""
    with path.open("rb") as file:
        file.seek(len(FILE_HEADER))
        while header := file.read(RECORD_HEADER.size):
            seconds, microseconds, captured, wire_length = RECORD_HEADER.unpack(header)
            yield Packet(seconds * 10**6 + microseconds, wire_length, file.read(captured))


def store(packets: Iterable[Packet], path: Path) -> None:
    """Write the packets in time order, gzipped, with DNS whole and only the headers of the rest."""
    records = [FILE_HEADER]
    for packet in sorted(packet._replace(frame=_worth_keeping(packet.frame)) for packet in packets):
        header = RECORD_HEADER.pack(*divmod(packet.microseconds, 10**6), len(packet.frame), packet.wire_length)
        records.append(header + packet.frame)
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_bytes(gzip.compress(b"".join(records), mtime=0))
    unfinished.replace(path)


def _worth_keeping(frame: bytes) -> bytes:
    protocol = frame[ETHERNET_SIZE + 9]
    transport = ETHERNET_SIZE + (frame[ETHERNET_SIZE] & 0x0F) * 4
    # Checksums do not compress and would be a fifth of the file. Offloading leaves TCP's and UDP's unfinished anyway.
    frame = _zero_checksum(frame, ETHERNET_SIZE + 10)
    if protocol == socket.IPPROTO_TCP:
        return _zero_checksum(frame, transport + 16)[: transport + (frame[transport + 12] >> 4) * 4]
    if protocol == socket.IPPROTO_UDP:
        frame = _zero_checksum(frame, transport + 6)
        if DNS_PORT in struct.unpack_from("!HH", frame, transport):
            return frame
    if protocol == socket.IPPROTO_ICMP and frame[transport] in ICMP_ERRORS:
        return frame[: transport + 8 + 28]  # with the quoted headers, which say what the error is about
    return frame[: transport + 8]


def _zero_checksum(frame: bytes, offset: int) -> bytes:
    return frame[:offset] + bytes(2) + frame[offset + 2 :]

"""Small builders of packets, exchanges and capture files.

A packet is a `Packet(time, data)`: seconds after START, and the bytes of its IP datagram. The link header is added
when packets become a capture or a batch, so one exchange serves every link type. Nothing here touches a network.
"""

import ipaddress
import random
import struct
from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import FRAME, SECOND, FrameBatch

START = 1_700_000_000
CLIENT, SERVER = "10.0.0.1", "10.0.0.2"
CLIENT6, SERVER6 = "2001:db8::1", "2001:db8::2"
ETHERNET, RAW_IP, LINUX_COOKED, LINUX_COOKED_V2 = 1, 101, 113, 276
_MACS = bytes.fromhex("020000000002 020000000001")
_TCP_FLAGS = "FSRPAU"


class Packet(NamedTuple):
    time: float
    data: bytes
    vlans: tuple = ()
    ethertype: int = 0  # If not that of its IP version.


def nanoseconds(time):
    """The timestamp of a packet's time, to the microsecond."""
    return START * SECOND + round(time * 1e6) * 1000


def ip(time, protocol, body, src=CLIENT, dst=SERVER, fragment=None):
    """IPv4 or IPv6, as the addresses say. `fragment` is (datagram id, offset in bytes, whether more follow)."""
    addresses = ipaddress.ip_address(src).packed + ipaddress.ip_address(dst).packed
    identity, offset, more = fragment or (0, 0, False)
    if len(addresses) == 8:
        header = struct.pack("!BxHHHBB2x", 0x45, 20 + len(body), identity, more << 13 | offset // 8, 64, protocol)
        return Packet(time, header + addresses + body)
    if fragment:
        protocol, body = 44, struct.pack("!BxHI", protocol, offset | more, identity) + body
    return Packet(time, struct.pack("!IHBB", 6 << 28, len(body), protocol, 64) + addresses + body)


def tcp(time, flags="S", size=0, src=CLIENT, dst=SERVER, sport=40000, dport=80, seq=0, ack=0):
    bits = sum(1 << _TCP_FLAGS.index(flag) for flag in flags)
    header = struct.pack("!HHIIBBH4x", sport, dport, seq % 2**32, ack % 2**32, 5 << 4, bits, 65535)
    return ip(time, 6, header + bytes(size), src, dst)


def udp(time, size=10, src=CLIENT, dst=SERVER, sport=40000, dport=9999):
    return ip(time, 17, struct.pack("!HHH2x", sport, dport, 8 + size) + bytes(size), src, dst)


def icmp(time, kind=8, code=0, size=56, src=CLIENT, dst=SERVER):
    return ip(time, 58 if ":" in src else 1, struct.pack("!BB6x", kind, code) + bytes(size), src, dst)


def arp(time):
    return Packet(time, bytes.fromhex("0001 0800 06 04 0001") + bytes(20), ethertype=0x0806)


def tagged(packets, *vlans):
    return [packet._replace(vlans=vlans) for packet in packets]


def fragments(packet, size, identity=7):
    """The packet in pieces of `size` bytes, all at its time."""
    data = packet.data
    protocol, at, width = (data[9], 12, 4) if data[0] >> 4 == 4 else (data[6], 8, 16)
    src, dst, body = data[at : at + width], data[at + width : at + 2 * width], data[at + 2 * width :]
    return [
        ip(packet.time, protocol, body[offset : offset + size], src, dst, (identity, offset, offset + size < len(body)))
        for offset in range(0, len(body), size)
    ]


class Connection:
    """A scripted TCP exchange that keeps its own time and sequence numbers. Every step returns the connection."""

    def __init__(self, time=0, src=CLIENT, dst=SERVER, sport=40000, dport=80, step=0.001, first_seq=1000):
        self.time, self.packets = time, []
        self._step = step
        self._ends = [(src, sport), (dst, dport)]
        self._next = [first_seq, first_seq + 500_000]

    def client(self, flags="PA", size=0):
        return self._send(0, flags, size)

    def server(self, flags="PA", size=0):
        return self._send(1, flags, size)

    def open(self):
        return self.client("S").server("SA").client("A")

    def talk(self, request=100, reply=1000):
        return self.client("PA", request).server("PA", reply).client("A")

    def close(self):
        return self.client("FA").server("FA").client("A")

    def wait(self, seconds):
        self.time += seconds
        return self

    def _send(self, side, flags, size):
        (src, sport), (dst, dport) = self._ends[side], self._ends[1 - side]
        ack = self._next[1 - side] if "A" in flags else 0
        self.packets.append(tcp(self.time, flags, size, src, dst, sport, dport, self._next[side], ack))
        self._next[side] += size + ("S" in flags) + ("F" in flags)
        return self.wait(self._step)


def web_visit(time=0, request=100, reply=1000, **ends):
    """The nine packets of a whole connection."""
    return Connection(time, **ends).open().talk(request, reply).close().packets


def in_time_order(*exchanges):
    return sorted((packet for exchange in exchanges for packet in exchange), key=lambda packet: packet.time)


def random_traffic(seed, exchanges=100, seconds=100):
    """A seeded mix of every kind of exchange among a few hosts, with ports that are reused."""
    chance = random.Random(seed)
    return in_time_order(*(_random_exchange(chance, chance.uniform(0, seconds)) for _ in range(exchanges)))


def _random_exchange(chance, time):
    prefix = chance.choice(["10.0.0.", "10.0.0.", "2001:db8::"])
    src, dst = (f"{prefix}{number}" for number in chance.sample(range(1, 6), 2))
    sport, dport = chance.randrange(40000, 40020), chance.choice([22, 53, 80, 443, 999, 5000])
    kind = chance.choice(["visit", "visit", "odd", "odd", "udp", "icmp", "fragments", "other"])
    if kind == "visit":
        connection = Connection(time, src, dst, sport, dport).open()
        for _ in range(chance.randrange(4)):
            connection.talk(chance.randrange(500), chance.randrange(1400)).wait(chance.choice([0, 0, 3, 20]))
        return connection.close().packets
    if kind == "odd":
        connection = Connection(time, src, dst, sport, dport)
        for _ in range(chance.randrange(1, 6)):
            send = chance.choice([connection.client, connection.server])
            send(chance.choice(["S", "S", "SA", "A", "FA", "R", "RA", "", "FPU"])).wait(chance.choice([0, 0, 1, 6]))
        return tagged(connection.packets, *chance.choice([(), (), (10,)]))
    if kind == "udp":
        return [udp(time, 30, src, dst, sport, dport), udp(time + 0.01, 90, dst, src, dport, sport)]
    if kind == "icmp":
        request, reply = (128, 129) if ":" in src else (8, 0)
        return [icmp(time, request, src=src, dst=dst), icmp(time + 0.01, reply, src=dst, dst=src)]
    if kind == "fragments":
        pieces = fragments(udp(time, 2000, src, dst, sport, dport), 800, chance.randrange(1 << 16))
        return chance.sample(pieces, chance.choice([2, 3, 3]))
    return [ip(time, 47, bytes(30), src, dst), arp(time)]


def frame(packet, link_type=ETHERNET):
    """The packet's bytes behind a link header. Raw IP, and any link type not named here, has none."""
    ethertype = packet.ethertype or (0x86DD if packet.data[:1] >= b"\x60" else 0x0800)
    tags = b"".join(struct.pack("!HH", 0x8100, vlan) for vlan in packet.vlans) + struct.pack("!H", ethertype)
    headers = {
        ETHERNET: _MACS + tags,
        LINUX_COOKED: struct.pack("!HHH8s", 0, 1, 6, _MACS[6:]) + tags,
        LINUX_COOKED_V2: tags[:2] + struct.pack("!2xIHBB8s", 1, 1, 0, 6, _MACS[6:]) + tags[2:],
    }
    return headers.get(link_type, b"") + packet.data


def batch(packets, link_type=ETHERNET, now=None):
    """The packets as a source would yield them. `now` is a tick, in seconds after START."""
    pieces = [frame(packet, link_type) for packet in packets]
    frames = np.zeros(len(pieces), FRAME)
    frames["time"] = [nanoseconds(packet.time) for packet in packets]
    frames["captured"] = frames["wire_length"] = [len(piece) for piece in pieces]
    frames["offset"] = frames["captured"].cumsum() - frames["captured"]
    frames["link_type"], frames["kept"] = link_type, 1
    return FrameBatch(np.frombuffer(bytearray().join(pieces), np.uint8), frames, 0 if now is None else nanoseconds(now))


def pcap(packets, link_type=ETHERNET, order="<", nano=False, snap_length=262144):
    """The bytes of a pcap file."""
    parts = [struct.pack(order + "IHH8xII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, snap_length, link_type)]
    for packet in packets:
        seconds, fraction = divmod(nanoseconds(packet.time), SECOND)
        data = frame(packet, link_type)
        lengths = min(len(data), snap_length), len(data)
        parts += struct.pack(order + "4I", seconds, fraction // (1 if nano else 1000), *lengths), data[:snap_length]
    return b"".join(parts)


def pcapng_block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def pcapng(packets, link_type=ETHERNET, order="<", nano=False):
    """The bytes of a pcapng section. Sections joined end to end make a valid file."""
    resolution = struct.pack(order + "HHB3x4x", 9, 1, 9) if nano else b""
    blocks = [
        (0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1)),
        (1, struct.pack(order + "H2xI", link_type, 0) + resolution),
    ]
    for packet in packets:
        data, units = frame(packet, link_type), nanoseconds(packet.time) // (1 if nano else 1000)
        blocks.append((6, struct.pack(order + "5I", 0, *divmod(units, 2**32), len(data), len(data)) + data))
    return b"".join(pcapng_block(kind, body, order) for kind, body in blocks)


def write_capture(path, packets, **options):
    """Write a pcap file, or a pcapng file if the name ends so, and return its path."""
    path.write_bytes((pcapng if path.suffix == ".pcapng" else pcap)(packets, **options))
    return path

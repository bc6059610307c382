"""Turns packets into the bytes of an Ethernet pcap.

Every header is built for every packet, as a matrix with a row each; a mask then keeps those the packet has.
"""

import struct
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from benchmarks.traffic.flows import MICROSECONDS, Integers
from benchmarks.traffic.mixes import Transport, Tunnel
from benchmarks.traffic.packets import SYN, FlowColumns
from benchmarks.traffic.payloads import Payloads

Header = NDArray[np.uint8]
Layer = tuple[Header, ArrayLike]  # A header, and which packets have it.

FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65_535, 1)
FIRST_SECOND = 1_735_722_000  # 2025-01-01 09:00 UTC.
SHORTEST_FRAME = 60
IPV4_IN_IP, IPV6_IN_IP, GRE, ICMPV6 = 4, 41, 47, 58
IPV4_TYPE, IPV6_TYPE = 0x0800, 0x86DD
VXLAN_PORT, VXLAN_NETWORK = 4789, 42
SYN_OPTIONS = (0x020405B4, 0x01030308, 0x01010402)  # MSS 1460, window scale 8, SACK permitted.

# Private, benchmarking and documentation ranges: no address belongs to anyone.
IPV4_CLIENTS, IPV4_SERVERS = 0x0A000001, 0xC6120001  # 10.0.0.1, 198.18.0.1
IPV6_CLIENTS, IPV6_SERVERS = 0xFD00_0000_0000_0001, 0x2001_0DB8_0000_0001  # The upper 64 bits.
CLIENTS_GATEWAY, SERVERS_GATEWAY = 0xC0000201, 0xC6336401  # The ends of the tunnels: 192.0.2.1, 198.51.100.1


def pcap_records(packets: pd.DataFrame, flows: pd.DataFrame, payloads: Payloads) -> bytes:
    flow = FlowColumns(flows, packets["flow"].to_numpy())
    builder = _HeaderBuilder(packets, flow, payloads)
    layers = builder.layers()
    seconds, microseconds = np.divmod(packets["time"].to_numpy(), MICROSECONDS)
    frame_size = _size(layers) + builder.payload_size
    layers.insert(0, (builder.pack("<u4", FIRST_SECOND + seconds, microseconds, frame_size, frame_size), True))

    present = np.column_stack([np.broadcast_to(has, len(packets)) for _, has in layers])
    mask = np.repeat(present, [header.shape[1] for header, _ in layers], axis=1)
    header_bytes = np.hstack([header for header, _ in layers])[mask].tobytes()
    headers = [header_bytes[start:end] for start, end in pairwise([0, *np.cumsum(_size(layers)).tolist()])]
    messages = [payloads.messages[number] for number in packets["payload"].tolist()]
    return b"".join(chain.from_iterable(zip(headers, messages, strict=True)))


class _HeaderBuilder:
    def __init__(self, packets: pd.DataFrame, flow: FlowColumns, payloads: Payloads) -> None:
        self.packet = {name: packets[name].to_numpy() for name in packets}
        self.flow = flow
        self.count = len(packets)
        self.payload_size = payloads.sizes[self.packet["payload"]]
        self.payload_sum = payloads.word_sums[self.packet["payload"]]
        self.ipv6 = flow["ipv6"].astype(bool)
        self.ethertype = np.where(self.ipv6, IPV6_TYPE, IPV4_TYPE)
        self.tunnel = flow["tunnel"]
        self.tcp, self.udp, self.icmp = (
            flow["transport"] == transport for transport in (Transport.TCP, Transport.UDP, Transport.ICMP)
        )
        self.protocol = np.where(self.icmp & self.ipv6, ICMPV6, flow["transport"])
        self.has_options = self.tcp & (self.packet["flags"] & SYN != 0)
        self.transport_header_size = np.where(self.tcp, 20 + 4 * len(SYN_OPTIONS) * self.has_options, 8)
        self.transport_size = self.transport_header_size + self.payload_size

    def layers(self) -> list[Layer]:
        client, server = self.flow["client"], self.flow["server"]
        ipv4_addresses = self.pack(">u4", *self._by_direction(IPV4_CLIENTS + client, IPV4_SERVERS + server))
        source_prefix, destination_prefix = self._by_direction(np.uint64(IPV6_CLIENTS), np.uint64(IPV6_SERVERS))
        source_host, destination_host = self._by_direction(client + 1, server + 1)
        ipv6_addresses = self.pack(">u8", source_prefix, source_host, destination_prefix, destination_host)
        address_sum = np.where(self.ipv6, _word_sum(ipv6_addresses), _word_sum(ipv4_addresses))
        inner = self._network(ipv4_addresses, ipv6_addresses) + self._transport(address_sum)
        layers = self._link() + (self._tunnel(_size(inner) + self.payload_size) if self.tunnel.any() else []) + inner
        # Only a bare TCP header over IPv4 is too short, so the padding never has to follow a payload.
        too_short = _size(layers) + self.payload_size < SHORTEST_FRAME
        return [*layers, (self.pack(">u2", 0, 0, 0), too_short)]

    def pack(self, word_type: str, *fields: ArrayLike) -> Header:
        """Values wrap around at the word's size, as sequence numbers do."""
        words = np.empty((self.count, len(fields)), word_type)
        for column, field in enumerate(fields):
            words[:, column] = field
        return words.view(np.uint8)

    def _by_direction(self, of_client: ArrayLike, of_server: ArrayLike) -> tuple[Integers, Integers]:
        """The source's value and the destination's."""
        from_server = self.packet["from_server"]
        return np.where(from_server, of_server, of_client), np.where(from_server, of_client, of_server)

    def _hardware_addresses(self) -> Header:
        source, destination = self._by_direction(self.flow["client"] + 1, 0)  # Servers are behind the router, number 0.
        return self.pack(">u2", 0x0200, destination >> 16, destination, 0x0200, source >> 16, source)

    def _link(self) -> list[Layer]:
        return [
            (self._hardware_addresses(), True),
            (self.pack(">u2", 0x8100, 100 + self.flow["client"] % 8), self.flow["tagged"]),
            (self.pack(">u2", np.where(self.tunnel == Tunnel.NONE, self.ethertype, IPV4_TYPE)), True),
        ]

    def _tunnel(self, inner_size: Integers) -> list[Layer]:
        is_gre, is_vxlan = self.tunnel == Tunnel.GRE, self.tunnel == Tunnel.VXLAN
        vxlan = self.pack(">u4", 0x0800_0000, VXLAN_NETWORK << 8)
        vxlan = np.hstack([vxlan, self._hardware_addresses(), self.pack(">u2", self.ethertype)])
        udp = self.pack(">u2", self.flow["client_port"], VXLAN_PORT, 8 + vxlan.shape[1] + inner_size, 0)
        shims: list[Layer] = [(self.pack(">u2", 0, self.ethertype), is_gre), (udp, is_vxlan), (vxlan, is_vxlan)]
        protocol = np.select([is_gre, is_vxlan, self.ipv6], [GRE, Transport.UDP, IPV6_IN_IP], IPV4_IN_IP)
        addresses = self.pack(">u4", *self._by_direction(CLIENTS_GATEWAY, SERVERS_GATEWAY))
        outer = np.hstack([self._ipv4(addresses, protocol, _size(shims) + inner_size, 64), addresses])
        return [(outer, self.tunnel != Tunnel.NONE), *shims]

    def _ipv4(self, addresses: Header, protocol: Integers, size: Integers, hops_left: Integers | int) -> Header:
        """The header up to its addresses."""
        identifier = self.flow["client_sequence"] + self.packet["position"]
        header = self.pack(">u2", 0x4500, 20 + size, identifier, 0x4000, hops_left << 8 | protocol, 0)
        _set_checksum(header, 10, _word_sum(addresses))
        return header

    def _network(self, ipv4_addresses: Header, ipv6_addresses: Header) -> list[Layer]:
        hops_left, _ = self._by_direction(64, 58 - self.flow["server"] % 12)
        ipv4 = self._ipv4(ipv4_addresses, self.protocol, self.transport_size, hops_left)
        ipv6 = self.pack(">u2", 0x6000, 0, self.transport_size, self.protocol << 8 | hops_left)
        return [(ipv4, ~self.ipv6), (ipv4_addresses, ~self.ipv6), (ipv6, self.ipv6), (ipv6_addresses, self.ipv6)]

    def _transport(self, address_sum: Integers) -> list[Layer]:
        packet, client_port = self.packet, self.flow["client_port"]
        pseudo_header_sum = address_sum + self.protocol + self.transport_size
        covered_sum = self.payload_sum + pseudo_header_sum * (self.ipv6 | ~self.icmp)  # ICMPv4 has no pseudo-header.
        ports = self._by_direction(client_port, self.flow["port"])

        options = self.pack(">u4", *SYN_OPTIONS)
        numbers = self.pack(">u4", packet["sequence"], packet["acknowledged"])
        window = np.where(self.has_options, 64_240, 1_026)
        control = self.pack(">u2", self.transport_header_size // 4 << 12 | packet["flags"], window, 0, 0)
        tcp = np.hstack([self.pack(">u2", *ports), numbers, control])
        _set_checksum(tcp, 16, covered_sum + _word_sum(options) * self.has_options)

        udp = self.pack(">u2", *ports, self.transport_size, 0)
        _set_checksum(udp, 6, covered_sum, zero=0xFFFF)  # To UDP, 0 means "no checksum".

        echo_type, _ = self._by_direction(np.where(self.ipv6, 128, 8), np.where(self.ipv6, 129, 0))
        icmp = self.pack(">u2", echo_type << 8, 0, client_port, 1 + packet["position"] // 2)
        _set_checksum(icmp, 2, covered_sum)
        return [(tcp, self.tcp), (options, self.has_options), (udp, self.udp), (icmp, self.icmp)]


def _size(layers: list[Layer]) -> Integers:
    return np.asarray(sum(header.shape[1] * np.asarray(has) for header, has in layers))


def _word_sum(header: Header) -> Integers:
    return header.view(">u2").sum(axis=1, dtype=np.int64)


def _set_checksum(header: Header, offset: int, other_words_sum: Integers, zero: int = 0) -> None:
    checksum = -(_word_sum(header) + other_words_sum) % 0xFFFF  # The remainder folds the carries.
    header.view(">u2")[:, offset // 2] = np.where(checksum == 0, zero, checksum)

"""Every link header and tunnel, as functions from a packet to the same packet wrapped."""

import struct

from tests.factories import ETHERNET, LINUX_COOKED, LINUX_COOKED_V2, RAW_IP, Packet, frame, ip, udp

NEAR, FAR = "192.0.2.1", "192.0.2.2"
OVER_IPV6 = {"src": "2001:db8:f::1", "dst": "2001:db8:f::2"}
_MAC = bytes.fromhex("020000000003")


def by_version(packet, ipv4, ipv6):
    return ipv6 if packet.data[0] >> 4 == 6 else ipv4


def typed(packet):
    """Its EtherType, and then the packet."""
    return frame(packet)[12:]


def snap(packet):
    return bytes.fromhex("aaaa03 000000") + typed(packet)


def ppp(packet):
    return by_version(packet, b"\x00\x21", b"\x00\x57") + packet.data


def pppoe(packet):
    return struct.pack("!BBHH", 0x11, 0, 7, len(ppp(packet))) + ppp(packet)


def labelled(data):
    return struct.pack("!II", 100 << 12 | 64, 200 << 12 | 0x100 | 64) + data


def loopback(packet, order, ipv6=30):
    return struct.pack(order + "I", by_version(packet, 2, ipv6)) + packet.data


def nflog(packet, order, family=None):
    attributes = [(1, typed(packet)[:2] + b"\x01\x00"), (10, b"drop\0"), (9, packet.data)]
    body = b"".join(
        struct.pack(order + "HH", 4 + len(value), kind) + value + bytes(-len(value) % 4) for kind, value in attributes
    )
    return bytes([family or by_version(packet, 2, 10), 0, 0, 0]) + body


def wifi(body, kind=0x08, flags=0x01, extra=b""):
    return bytes([kind, flags, 0, 0]) + _MAC * 3 + bytes(2) + extra + body


def aggregate(packet):
    return wifi(_MAC * 2 + struct.pack("!H", len(snap(packet))) + snap(packet), 0x88, extra=b"\x80\x00")


def radiotap(body, flags=0):
    """Two words of present fields, padding, the timer and the flags."""
    return struct.pack("<BxHII4xQB", 0, 25, 0x80000003, 0, 2**64 - 1, flags) + body


def _link(link_type, build, ethertype=0):
    return link_type, lambda packet: Packet(packet.time, build(packet), ethertype=ethertype)


def _over_ethernet(ethertype, build):
    return _link(ETHERNET, build, ethertype)


# Name: the link type to write, and the wrapper.
LINKS = {
    **{str(each): (each, lambda packet: packet) for each in (ETHERNET, LINUX_COOKED, LINUX_COOKED_V2, RAW_IP, 12, 14)},
    "snap": (ETHERNET, lambda packet: Packet(packet.time, snap(packet), ethertype=min(len(snap(packet)), 1500))),
    "cooked snap": _link(LINUX_COOKED, snap, 4),
    "mpls": _over_ethernet(0x8847, lambda packet: labelled(packet.data)),
    "pseudowire": _over_ethernet(0x8847, lambda packet: labelled(bytes(4) + frame(packet))),
    "bare pseudowire": _over_ethernet(0x8847, lambda packet: labelled(frame(packet))),
    "pppoe": _over_ethernet(0x8864, pppoe),
    "backbone": _over_ethernet(0x88E7, lambda packet: bytes(4) + frame(packet)),
    "vn-tag": _over_ethernet(0x8926, lambda packet: bytes(4) + typed(packet)),
    "ppp": _link(9, ppp),
    "compressed ppp": _link(9, lambda packet: ppp(packet)[1:]),
    "serial ppp": _link(50, lambda packet: b"\xff\x03" + ppp(packet)),
    "serial cisco": _link(50, lambda packet: b"\x0f\x00" + typed(packet)),
    "bare pppoe": _link(51, pppoe),
    "cisco hdlc": _link(104, lambda packet: b"\x0f\x00" + typed(packet)),
    "fddi": _link(10, lambda packet: b"\x50" + _MAC * 2 + snap(packet)),
    "loopback <": _link(0, lambda packet: loopback(packet, "<")),
    "loopback >": _link(0, lambda packet: loopback(packet, ">", 28)),
    "openbsd loopback": _link(108, lambda packet: loopback(packet, ">", 24)),
    "nflog <": _link(239, lambda packet: nflog(packet, "<")),
    "nflog >": _link(239, lambda packet: nflog(packet, ">")),
    "bridge nflog": _link(239, lambda packet: nflog(packet, "<", 7)),
    "802.11": _link(105, lambda packet: wifi(snap(packet))),
    "802.11 with every field": _link(105, lambda packet: wifi(snap(packet), 0x88, 0x83, _MAC + bytes(6))),
    "a-msdu": _link(105, aggregate),
    "radiotap": _link(127, lambda packet: radiotap(wifi(snap(packet)))),
    "padded radiotap": _link(127, lambda packet: radiotap(wifi(snap(packet), 0x88, extra=bytes(4)), 0x20)),
    "ppi": _link(192, lambda packet: struct.pack("<2xHI", 8, 105) + wifi(snap(packet))),
}


def over_ip(packet, protocol, body, src=NEAR, dst=FAR):
    return ip(packet.time, protocol, body, src, dst)


def over_udp(packet, port, body, sport=50000):
    return over_ip(packet, 17, udp(0, len(body), sport=sport, dport=port).data[20:28] + body)


def gre(packet, flags, body, fields=b""):
    """`body` starts with its EtherType."""
    return over_ip(packet, 47, struct.pack("!H", flags) + body[:2] + fields + body[2:])


def nvgre(packet, network=1):
    return gre(packet, 0x2000, b"\x65\x58" + frame(packet), struct.pack("!I", network << 8 | len(packet.data) % 256))


def vxlan(packet, network=1):
    return over_udp(packet, 4789, struct.pack("!II", 0x08 << 24, network << 8) + frame(packet))


def geneve(packet, network=1):
    option = struct.pack("!HBB4x", 0xFFFF, 1, 1)
    return over_udp(packet, 6081, struct.pack("!BxHI", 2, 0x6558, network << 8) + option + frame(packet))


def gtp(packet, flags=0x30, options=b""):
    body = options + packet.data
    return over_udp(packet, 2152, struct.pack("!BBHI", flags, 255, len(body), len(body)) + body)


def _erspan_iii(packet, last_bits, body):
    return gre(packet, 0x1000, b"\x22\xeb" + struct.pack("!H8xH", 0x2000, last_bits) + body, bytes(4))


TUNNELS = {
    "ip in ipv4": lambda packet: over_ip(packet, by_version(packet, 4, 41), packet.data),
    "ip in ipv6": lambda packet: over_ip(packet, by_version(packet, 4, 41), packet.data, **OVER_IPV6),
    "mpls in ip": lambda packet: over_ip(packet, 137, labelled(packet.data)),
    "gre": lambda packet: gre(packet, 0, typed(packet)),
    "gre with every field": lambda packet: gre(packet, 0xB000, typed(packet), bytes(12)),
    "pptp": lambda packet: gre(packet, 0x3081, b"\x88\x0b" + ppp(packet), struct.pack("!H10x", len(ppp(packet)))),
    "nvgre": nvgre,
    "erspan i": lambda packet: gre(packet, 0, b"\x88\xbe" + frame(packet)),
    "erspan ii": lambda packet: gre(packet, 0x1000, b"\x88\xbe\x10" + bytes(7) + frame(packet), bytes(4)),
    "erspan iii": lambda packet: _erspan_iii(packet, 0, frame(packet)),
    "erspan iii with a subheader": lambda packet: _erspan_iii(packet, 1, bytes(8) + frame(packet)),
    "erspan iii of ip": lambda packet: _erspan_iii(packet, 2 << 10, packet.data),
    "vxlan": vxlan,
    "geneve": geneve,
    "geneve of ip": lambda packet: over_udp(packet, 6081, bytes(2) + typed(packet)[:2] + bytes(4) + packet.data),
    "gtp": gtp,
    "gtp with a sequence number": lambda packet: gtp(packet, 0x32, bytes(4)),
    "gtp with extensions": lambda packet: gtp(packet, 0x34, bytes.fromhex("00000085 01100940 01086800")),
}

WRAPPERS = {**LINKS, **{name: (ETHERNET, wrap) for name, wrap in TUNNELS.items()}}


def plain(packets):
    """The IP packets, untagged: what every wrapper can carry."""
    return [packet._replace(vlans=()) for packet in packets if not packet.ethertype]

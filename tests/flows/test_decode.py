import random
import struct

import pytest

from nidsmon.flows.decode import Decoder
from nidsmon.flows.packets import Outcome
from tests.factories import (
    CLIENT,
    CLIENT6,
    ETHERNET,
    LINUX_COOKED,
    LINUX_COOKED_V2,
    RAW_IP,
    SERVER,
    SERVER6,
    Packet,
    arp,
    batch,
    icmp,
    ip,
    random_traffic,
    tagged,
    tcp,
    udp,
    web_visit,
)

IPV6 = {"src": CLIENT6, "dst": SERVER6}
REPLY = {"src": SERVER, "dst": CLIENT}


def patched(packet, at, data):
    return packet._replace(data=packet.data[:at] + data + packet.data[at + len(data) :])


@pytest.mark.parametrize("link_type", [ETHERNET, LINUX_COOKED, LINUX_COOKED_V2])
@pytest.mark.parametrize("vlans", [(10,), (10, 20), (10, 20, 30)])
def test_vlan_tags_are_passed_over(only_flow, link_type, vlans):
    assert only_flow(tagged(web_visit(), *vlans), link_type=link_type) == only_flow(web_visit())


def test_vlans_keep_equal_ends_apart(extract):
    packets = [tagged([packet], *vlans)[0] for packet in web_visit() for vlans in [(), (10,), (20,), (10, 20)]]
    assert extract(packets)[["state", "src_packets", "dst_packets"]].to_numpy().tolist() == [["SF", 6, 3]] * 4


def test_a_first_reply_may_come_from_any_vlan(only_flow):
    assert only_flow([*tagged([udp(0)], 10), udp(1, sport=9999, dport=40000, **REPLY)]).state == "SF"


def test_ipv6(only_flow):
    flow = only_flow(web_visit(**IPV6))
    assert (flow.src_ip, flow.dst_ip, flow.state, flow.src_bytes, flow.src_ip_bytes) == (
        CLIENT6,
        SERVER6,
        "SF",
        100,
        460,
    )


def test_ipv6_extension_headers_are_passed_over(only_flow):
    hop_by_hop, options, authentication = (
        bytes([60, 0]) + bytes(6),
        bytes([51, 1]) + bytes(14),
        bytes([17, 4]) + bytes(22),
    )
    flow = only_flow([ip(0, 0, hop_by_hop + options + authentication + udp(0, 10).data[20:], **IPV6)])
    assert (flow.protocol, flow.dst_port, flow.src_bytes, flow.src_ip_bytes) == ("udp", 9999, 10, 106)


def test_ipv4_options_are_passed_over(only_flow):
    flow = only_flow([patched(ip(0, 17, bytes(4) + udp(0, 10).data[20:]), 0, b"\x46")])
    assert (flow.dst_port, flow.src_bytes) == (9999, 10)


@pytest.mark.parametrize("packet", [tcp(0), udp(0, 1), ip(0, 59, b"", **IPV6)])
def test_padding_changes_no_count(only_flow, packet):
    assert only_flow([packet._replace(data=packet.data + bytes(6))]) == only_flow([packet])


def test_a_short_snap_length_changes_no_count(only_flow):
    assert only_flow(web_visit(), snap_length=48) == only_flow(web_visit())


@pytest.mark.parametrize(("ends", "length_at"), [({}, 2), (IPV6, 4)])
def test_offloaded_segments_take_their_length_from_the_frame(only_flow, ends, length_at):
    assert only_flow([patched(tcp(0, "PA", 9000, **ends), length_at, bytes(2))], snap_length=96).src_bytes == 9000


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        ([udp(0, 30)], ("udp", "S0", CLIENT, 40000, 9999, 30, 0)),
        ([udp(0, 30), udp(1, 90, sport=9999, dport=40000, **REPLY)], ("udp", "SF", CLIENT, 40000, 9999, 30, 90)),
        ([udp(0, 90, sport=53, dport=40000, **REPLY)], ("udp", "SHR", CLIENT, 40000, 53, 0, 90)),
        ([udp(0, 90, SERVER, "255.255.255.255", 67, 68)], ("udp", "S0", SERVER, 67, 68, 90, 0)),
        ([icmp(0, 8), icmp(1, 0, **REPLY), icmp(2, 8)], ("icmp", "OTH", CLIENT, 8, 0, 112, 56)),
        ([icmp(0, 0, **REPLY)], ("icmp", "OTH", CLIENT, 8, 0, 0, 56)),
        ([icmp(0, 3, 1, 28)], ("icmp", "OTH", CLIENT, 3, 1, 28, 0)),
        ([icmp(0, 128, **IPV6), icmp(1, 129, src=SERVER6, dst=CLIENT6)], ("icmp", "OTH", CLIENT6, 128, 129, 56, 56)),
        ([ip(0, 50, bytes(40)), ip(1, 50, bytes(40), **REPLY)], ("esp", "OTH", CLIENT, 0, 0, 0, 0)),
        ([ip(0, 253, bytes(40))], ("253", "OTH", CLIENT, 0, 0, 0, 0)),
    ],
)
def test_other_protocols(only_flow, packets, expected):
    flow = only_flow(packets)
    assert (
        flow.protocol,
        flow.state,
        flow.src_ip,
        flow.src_port,
        flow.dst_port,
        flow.src_bytes,
        flow.dst_bytes,
    ) == expected


def test_icmp_that_has_no_reply_is_a_flow_in_each_direction(extract):
    assert extract([icmp(0, 3, 3), icmp(1, 3, 3, **REPLY)])["src_ip"].tolist() == [CLIENT, SERVER]


@pytest.mark.parametrize(
    ("packet", "timeout"), [(udp(0), 60), (udp(0, dport=53), 10), (icmp(0), 60), (ip(0, 50, b""), 60)]
)
@pytest.mark.parametrize(("margin", "flows"), [(-0.01, 1), (0.01, 2)])
def test_idle_timeouts(extract, packet, timeout, margin, flows):
    assert len(extract([packet, packet._replace(time=5), packet._replace(time=5 + timeout + margin)])) == flows


@pytest.mark.parametrize(
    ("packet", "reason"),
    [
        (arp(0), "not_ip"),
        (Packet(0, b""), "truncated"),
        (Packet(0, tcp(0).data[:19]), "truncated"),
        (Packet(0, tcp(0).data[:33]), "truncated"),
        (Packet(0, udp(0).data[:23]), "truncated"),
        (Packet(0, udp(0, **IPV6).data[:39]), "truncated"),
        (patched(tcp(0), 0, b"\x55"), "malformed"),
        (patched(tcp(0), 0, b"\x44"), "malformed"),
        (patched(tcp(0), 2, struct.pack("!H", 19)), "malformed"),
        (patched(tcp(0), 32, b"\x40"), "malformed"),
        (patched(tcp(0), 32, b"\xf0"), "malformed"),
        (ip(0, 17, bytes(7)), "malformed"),
        (ip(0, 1, bytes(3)), "malformed"),
        (ip(0, 60, bytes([17, 9]) + bytes(6), **IPV6), "malformed"),
        (ip(0, 17, bytes(8), fragment=(1, 800, False)), "stray_fragment"),
    ],
)
def test_a_skipped_packet_has_a_reason(extract, packet, reason):
    summary = extract([packet, udp(1)]).attrs["summary"]
    assert (summary["packets"], summary["packets_in_flows"], summary["skipped"]) == (2, 1, {reason: 1})


@pytest.mark.parametrize("link_type", [ETHERNET, LINUX_COOKED, LINUX_COOKED_V2, RAW_IP])
def test_mutated_frames_are_all_accounted_for(extract, link_type):
    chance, packets = random.Random(link_type), []
    for packet in random_traffic(2, 3000):
        data = bytearray(packet.data if chance.random() < 0.9 else chance.randbytes(80))
        for _ in range(chance.randrange(4)):
            data[chance.randrange(min(len(data), 60))] = chance.choice([0, 1, 6, 0x20, 44, 255, chance.randrange(256)])
        packets.append(packet._replace(data=bytes(data[: chance.choice([len(data), chance.randrange(70)])])))
    flows = extract(packets, link_type=link_type)
    summary = flows.attrs["summary"]
    assert summary["packets"] == len(packets)
    assert flows["src_packets"].sum() + flows["dst_packets"].sum() == summary["packets_in_flows"]
    assert (flows.select_dtypes("number") >= 0).all(axis=None)


@pytest.mark.parametrize("link_type", [ETHERNET, LINUX_COOKED, LINUX_COOKED_V2, RAW_IP])
def test_bytes_past_the_end_of_a_frame_are_never_read(link_type):
    chance = random.Random(3)
    whole = batch(random_traffic(3, 1000), link_type)
    whole.frames["captured"] = [min(chance.randrange(90), length) for length in whole.frames["captured"]]
    expected = Decoder().decode(whole)
    for _, offset, captured, wire_length, *_ in whole.frames.tolist():
        whole.data[offset + captured : offset + wire_length] ^= 0xFF
    assert Decoder().decode(whole).tobytes() == expected.tobytes()
    assert {Outcome.DECODED, Outcome.TRUNCATED} <= set(expected["outcome"])

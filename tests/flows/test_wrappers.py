import random
import shutil
import subprocess
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import nidsmon
from nidsmon.flows.decode import Decoder
from nidsmon.flows.packets import Outcome
from nidsmon.flows.tunnels import MAX_TUNNELS
from tests.factories import (
    CLIENT,
    CLIENT6,
    SERVER6,
    Packet,
    arp,
    batch,
    fragments,
    frame,
    in_time_order,
    ip,
    pcapng,
    random_traffic,
    tagged,
    tcp,
    udp,
    web_visit,
)
from tests.wrappers import (
    FAR,
    LINKS,
    NEAR,
    TUNNELS,
    WRAPPERS,
    geneve,
    gre,
    gtp,
    labelled,
    nvgre,
    over_udp,
    plain,
    radiotap,
    snap,
    vxlan,
    wifi,
)

TRAFFIC = plain(random_traffic(1, 40))
EVERY_WRAPPER = pytest.mark.parametrize(("link_type", "wrap"), WRAPPERS.values(), ids=WRAPPERS)
TEREDO_HOST = "2001:0:c000:201::1"


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "plain.pcapng"
    path.write_bytes(pcapng(TRAFFIC))
    return nidsmon.extract(path)


@EVERY_WRAPPER
def test_wrapping_changes_no_flow(extract, expected, link_type, wrap):
    assert extract(map(wrap, TRAFFIC), link_type=link_type).equals(expected)


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
def test_wireshark_finds_the_same_packet_in_these_wrappers():
    # Wireshark guesses at pseudowires, takes NFLOG's byte order from the file, and does not know the other two.
    left_out = ("pseudowire", "bare pseudowire", "nflog >", "bridge nflog", "erspan iii of ip")
    names = [name for name in WRAPPERS if name not in left_out]
    packets = [tcp(0), tcp(0, src=CLIENT6, dst=SERVER6)]
    capture = b"".join(pcapng(map(WRAPPERS[name][1], packets), WRAPPERS[name][0]) for name in names)
    command = ["tshark", "-n", "-r", "-", "-T", "fields", "-e", "tcp.srcport"]
    ports = subprocess.run(command, input=capture, capture_output=True, check=True).stdout.decode().splitlines()
    assert [names[number // 2] for number, port in enumerate(ports) if port != "40000"] == []
    assert len(ports) == 2 * len(names)


@given(st.integers(0, 1 << 30))
def test_any_nesting_and_any_split_into_files_changes_no_flow(tmp_path_factory, extract, seed):
    chance, packets, folder = random.Random(seed), plain(random_traffic(seed, 15)), tmp_path_factory.mktemp("parts")
    tunnels = chance.choices(list(TUNNELS.values()), k=chance.randrange(MAX_TUNNELS + 1))
    wrapped = packets
    for tunnel in tunnels:
        wrapped = list(map(tunnel, wrapped))
    cuts = sorted(chance.sample(range(len(packets)), 3))
    for number, (start, end) in enumerate(zip([0, *cuts], [*cuts, len(packets)], strict=True)):
        link_type, wrap = chance.choice(list(LINKS.values()))
        (folder / f"{number}.pcapng").write_bytes(pcapng(map(wrap, wrapped[start:end]), link_type))
    assert nidsmon.extract(folder).equals(extract(packets))


@EVERY_WRAPPER
def test_offsets_point_at_the_innermost_headers(link_type, wrap):
    packet = tcp(0, "PA", 5)
    frames = batch([wrap(packet)] * 2, link_type)
    decoded, start = Decoder().decode(frames)[1], frames.data.tobytes().rindex(packet.data)
    assert [decoded[f"{name}_offset"] - start for name in ("ip", "transport", "payload")] == [0, 20, 40]


@pytest.mark.parametrize(("depth", "protocol"), [(MAX_TUNNELS, "tcp"), (MAX_TUNNELS + 1, "gre"), (500, "gre")])
def test_nesting_is_bounded(only_flow, depth, protocol):
    packet = tcp(0)
    for _ in range(depth):
        packet = TUNNELS["gre"](packet)
    assert only_flow([packet]).protocol == protocol


@pytest.mark.parametrize("first_byte", [b"\x00", b"\x44", b"\x64"])
def test_a_pseudowire_whose_address_looks_like_a_version(only_flow, first_byte):
    wrapped = Packet(0, labelled(first_byte + b"\x45\xaa\xbb\xcc" + frame(udp(0))[5:]), ethertype=0x8847)
    assert only_flow([wrapped]) == only_flow([udp(0)])


@pytest.mark.parametrize("src", ["8.0.69.0", "129.0.0.1"])
def test_a_labelled_packet_whose_address_looks_like_an_ethertype(only_flow, src):
    assert only_flow([LINKS["mpls"][1](udp(0, src=src))]).src_ip == src


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (radiotap(wifi(snap(udp(0)), flags=0x41)), "encrypted"),
        (radiotap(wifi(snap(udp(0)), kind=0x80)), "not_ip"),  # A beacon.
        (radiotap(wifi(b"", kind=0x48)), "not_ip"),
        (radiotap(wifi(snap(udp(0))), flags=0x40), "malformed"),  # A bad checksum.
        (radiotap(wifi(b"")[:20]), "truncated"),
    ],
)
def test_skipped_wireless_frames(extract, body, reason):
    packets = [Packet(0, body), LINKS["radiotap"][1](udp(1))]
    assert extract(packets, link_type=127).attrs["summary"]["skipped"] == {reason: 1}


@pytest.mark.parametrize("port", [4789, 8472, 6081, 2152, 3544])
def test_other_traffic_on_a_tunnels_port_stays_udp(only_flow, port):
    chance = random.Random(port)
    bodies = [b"", bytes(80), b"\x08" + bytes(79), *(chance.randbytes(chance.randrange(200)) for _ in range(3000))]
    flow = only_flow([over_udp(udp(0), port, body) for body in bodies])
    assert (flow.dst_ip, flow.dst_port, flow.src_packets) == (FAR, port, len(bodies))
    assert flow.src_bytes == sum(map(len, bodies))


@pytest.mark.parametrize(
    ("packet", "protocol"),
    [
        (gre(udp(0), 0x3001, b"\x88\x0b\x00\xfd" + bytes(50), bytes(8)), "gre"),  # Encrypted PPTP.
        (over_udp(udp(0), 2152, bytes.fromhex("3201 0004 00000000 00010000")), "udp"),  # A GTP echo.
        (gtp(udp(0), 0x34, bytes.fromhex("00000085 00")), "udp"),  # An extension of no length.
        (vxlan(Packet(0, tcp(0).data[:30])), "udp"),
        (over_udp(udp(0), 3544, ip(0, 59, b"", TEREDO_HOST, SERVER6).data), "udp"),  # A Teredo bubble.
        (over_udp(udp(0), 9999, udp(0, src=CLIENT6, dst=SERVER6).data), "udp"),
    ],
)
def test_the_outer_packet_stands_if_the_inner_cannot_be_decoded(only_flow, packet, protocol):
    flow = only_flow([packet])
    assert (flow.src_ip, flow.protocol, flow.src_ip_bytes) == (NEAR, protocol, len(packet.data))


def test_arp_in_a_tunnel_is_skipped_as_it_is_outside(extract):
    flows = extract([vxlan(arp(0)), TUNNELS["erspan ii"](arp(0)), vxlan(udp(1))])
    assert (len(flows), flows.attrs["summary"]["skipped"]) == (1, {"not_ip": 2})


@pytest.mark.parametrize(
    ("port", "src", "indicators"),
    [(9999, TEREDO_HOST, b""), (3544, CLIENT6, b"\x00\x01\x02\x01" + bytes(12) + bytes(8))],
)
def test_teredo(only_flow, port, src, indicators):
    inner = tcp(0, src=src, dst=SERVER6)
    assert only_flow([over_udp(inner, port, indicators + inner.data)]) == only_flow([inner])


@pytest.mark.parametrize("tunnel", [vxlan, geneve, nvgre])
def test_virtual_networks_keep_equal_ends_apart(extract, tunnel):
    exchange = [*web_visit(), *fragments(udp(1, 2000), 800)]
    flows = extract([tunnel(packet, network) for packet in exchange for network in (1, 2, 2**24 - 1)])
    assert sorted(flows[["state", "src_packets"]].to_numpy().tolist()) == [["S0", 3]] * 3 + [["SF", 6]] * 3


def test_tags_inside_a_tunnel_part_flows_and_those_outside_do_not(extract):
    inside = in_time_order(*(map(vxlan, tagged(web_visit(), vlan)) for vlan in (10, 20)))
    outside = [tagged([vxlan(packet)], number)[0] for number, packet in enumerate(web_visit())]
    assert (len(extract(inside)), len(extract(outside))) == (2, 1)


@pytest.mark.parametrize("name", ["vxlan", "gre", "gtp", "ip in ipv6"])
def test_a_fragmented_tunnel_packet_counts_once(extract, name):
    inner = udp(0, 2000)
    expected = extract([inner])
    for pieces in permutations(fragments(TUNNELS[name](inner), 800)):
        flows = extract(pieces)
        assert flows.equals(expected)
        assert flows.attrs["summary"]["skipped"] == {"tunnel_fragment": 2}


def test_fragments_too_small_to_show_the_inner_headers_stay_outer(only_flow):
    pieces = fragments(vxlan(udp(0, 100)), 24)
    flow = only_flow(pieces)
    assert (flow.src_ip, flow.dst_port, flow.src_packets) == (NEAR, 4789, len(pieces))


def test_an_offloaded_segment_takes_its_length_from_the_tunnel(only_flow):
    segment = tcp(0, "PA", 9000)
    outer = vxlan(segment._replace(data=segment.data[:2] + bytes(2) + segment.data[4:]))
    flow = only_flow([outer._replace(data=outer.data + bytes(4))], snap_length=128)
    assert (flow.src_ip, flow.src_bytes) == (CLIENT, 9000)


@EVERY_WRAPPER
def test_mutated_wrappers_are_read_within_their_frames(link_type, wrap):
    chance = random.Random(link_type)
    whole = [frame(wrap(packet), link_type) for packet in (udp(0), tcp(0, src=TEREDO_HOST, dst=SERVER6))]
    whole.append(frame(wrap(over_udp(udp(0), 3544, b"\x00\x01" + bytes(70))), link_type))
    cut = [data[:length] for data in whole for length in range(len(data) + 1)]
    mutants = [bytearray(chance.choice(whole + cut[-20:])) for _ in range(600)]
    for mutant in mutants:
        for _ in range(chance.randrange(1, 4)):
            mutant[chance.randrange(len(mutant))] = chance.choice([0, 1, 0x20, 0x88, 255, chance.randrange(256)])
    decoder = Decoder()
    for data in cut + mutants:
        alone = batch([Packet(0, bytes(data))], 147)  # Its data ends with the frame, so a bounds check sees any excess.
        alone.frames["link_type"] = link_type
        decoder.decode(alone)
    assert sum(decoder.counts.values()) == len(cut) + len(mutants)
    assert min(decoder.counts.values()) >= 0 < min(decoder.counts[Outcome.DECODED], decoder.counts[Outcome.TRUNCATED])

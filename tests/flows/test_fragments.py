from itertools import permutations

import pytest

from nidsmon.flows.decode import Decoder
from nidsmon.flows.fragments import MAX_DATAGRAMS
from nidsmon.flows.packets import Outcome
from tests.factories import CLIENT, CLIENT6, SERVER, SERVER6, Connection, batch, fragments, icmp, ip, udp

ENDS = pytest.mark.parametrize("ends", [{"src": CLIENT, "dst": SERVER}, {"src": CLIENT6, "dst": SERVER6}])


def wrong_fragments(packets):
    decoded = Decoder().decode(batch(packets))
    return decoded["wrong_fragments"][decoded["outcome"] == Outcome.DECODED].sum()


@ENDS
@pytest.mark.parametrize("make", [udp, icmp])
def test_fragments_join_their_flow_in_any_order(only_flow, ends, make):
    for pieces in permutations(fragments(make(0, size=2000, **ends), 800)):
        flow = only_flow(pieces)
        assert (flow.src_packets, flow.src_bytes) == (3, 2000)
        assert flow.src_ip_bytes == sum(len(piece.data) for piece in pieces)
        assert wrong_fragments(pieces) == 0


@ENDS
@pytest.mark.parametrize("size", [8, 16])
def test_a_syn_whose_header_is_cut_up_is_still_a_syn(only_flow, ends, size):
    syn, refusal = Connection(**ends).client("S").server("RA").packets
    for pieces in permutations(fragments(syn, size)):
        flow = only_flow([*pieces, refusal])
        assert (flow.state, flow.dst_port, flow.src_packets, flow.src_bytes) == ("REJ", 80, len(pieces), 0)


@pytest.mark.parametrize("size", [8, 24, 400])
def test_a_fragmented_segment_counts_in_full_once_acknowledged(only_flow, size):
    *before, segment, acknowledgement = Connection().open().client("PA", 1000).server("A").packets
    assert only_flow([*before, *fragments(segment, size), acknowledgement]).src_bytes == 1000


def test_a_mirror_that_doubles_every_fragment_leaves_no_strays(only_flow):
    pieces = [piece for piece in fragments(udp(0, 2000), 800) for _ in range(2)]
    assert only_flow(pieces).src_packets == 6
    assert wrong_fragments(pieces) == 0


def test_an_id_can_be_used_again(extract):
    flows = extract(fragments(udp(0, 2000, dport=1), 800) + fragments(udp(1, 2000, dport=2), 800)[::-1])
    assert flows[["dst_port", "src_packets"]].to_numpy().tolist() == [[1, 3], [2, 3]]


def test_a_fragment_that_comes_too_late_is_a_stray(extract):
    first, last = fragments(udp(0, 1000), 800)
    assert extract([first, last._replace(time=31)]).attrs["summary"]["skipped"] == {"stray_fragment": 1}


@pytest.mark.parametrize(("others", "strays"), [(MAX_DATAGRAMS - 1, 0), (MAX_DATAGRAMS, 1)])
def test_the_oldest_datagram_makes_way(others, strays):
    first, last = fragments(udp(0, 8), 8)
    crowd = batch([ip(0, 50, bytes(8), fragment=(0, 0, True))] * others)
    identities = crowd.data.reshape(others, -1)[:, 18:20]
    identities[:] = [divmod(number, 256) for number in range(others)]
    decoder = Decoder()
    for frames in (batch([first]), crowd, batch([last])):
        decoder.decode(frames)
    assert decoder.counts[Outcome.STRAY_FRAGMENT] == strays


@pytest.mark.parametrize(
    ("offset", "size", "more", "ends", "wrong"),
    [
        (24, 4, False, {}, 1),  # Teardrop.
        (65120, 400, False, {}, 1),  # Ping of death.
        (32, 13, True, {}, 1),
        (65120, 395, False, {}, 0),
        (65120, 415, False, {"src": CLIENT6, "dst": SERVER6}, 0),
        (65120, 416, False, {"src": CLIENT6, "dst": SERVER6}, 1),
    ],
)
def test_wrong_fragments(offset, size, more, ends, wrong):
    first = fragments(udp(0, 100, **ends), 32)[0]
    assert wrong_fragments([first, ip(0, 17, bytes(size), fragment=(7, offset, more), **ends)]) == wrong

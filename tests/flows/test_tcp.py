from ipaddress import ip_address

import pytest

from tests.factories import CLIENT, SERVER, START, Connection, tcp, web_visit


def scripted(script, **ends):
    """`>S <SA` is a SYN from the client and then a SYN-ACK from the server. A segment with P has 10 bytes."""
    connection = Connection(**ends)
    for step in script.split():
        (connection.client if step[0] == ">" else connection.server)(step[1:], 10 * ("P" in step))
    return connection.packets


def test_a_whole_connection(only_flow):
    assert only_flow(web_visit(request=100, reply=1000))._asdict() == {
        "Index": 0, "start": START, "duration": 0.007, "src_ip": CLIENT, "src_port": 40000, "dst_ip": SERVER,
        "dst_port": 80, "protocol": "tcp", "state": "SF", "src_packets": 6, "dst_packets": 3, "src_bytes": 100,
        "dst_bytes": 1000, "src_ip_bytes": 340, "dst_ip_bytes": 1120,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("script", "state"),
    [
        (">S", "S0"),
        (">S <A", "S0"),
        (">S <SA", "S1"),
        (">S <SA >A >PA <PA", "S1"),
        (">S <SA >A >FA <A", "S2"),
        (">S <SA >A <FA >A", "S3"),
        (">S <SA >A <FA >FA <A", "SF"),
        (">S <SA >A >FA <FA >A >R", "SF"),
        (">S <SA >A >FA >R <FA", "SF"),
        (">S <RA", "REJ"),
        (">S <SA >R", "RSTO"),
        (">S <SA >A >PA <RA", "RSTR"),
        (">S >R", "RSTOS0"),
        ("<SA <RA", "RSTRH"),
        (">S >F", "SH"),
        ("<SA <FA", "SHR"),
        (">PA <PA", "OTH"),
        (">R", "OTH"),
        (">PA <PA >FA <FA", "SF"),
        ("<SA >A >PA <PA >FA <FA", "SF"),
        ("<PA >A", "OTH"),
    ],
)
def test_states(only_flow, script, state):
    flow = only_flow(scripted(script))
    assert (flow.state, flow.src_ip, flow.dst_port) == (state, CLIENT, 80)
    assert (flow.src_packets, flow.dst_packets) == (script.count(">"), script.count("<"))
    assert (flow.src_bytes, flow.dst_bytes) == (10 * script.count(">P"), 10 * script.count("<P"))


@pytest.mark.parametrize(("script", "state"), [("<SA", "OTH"), ("<SA >R", "REJ")])
def test_a_syn_ack_that_opens_nothing_stays_its_senders(only_flow, script, state):
    flow = only_flow(scripted(script))
    assert (flow.src_ip, flow.state) == (SERVER, state)


def test_a_syn_that_arrives_after_its_answer(only_flow):
    syn, answer, *rest = web_visit()
    flow = only_flow([answer._replace(time=0), syn._replace(time=0.001), *rest])
    assert (flow.src_ip, flow.state, flow.src_bytes, flow.dst_bytes) == (CLIENT, "SF", 100, 1000)


def test_midway_between_unknown_ports_the_first_sender_is_the_source(only_flow):
    assert only_flow(scripted("<PA >A", dport=50000)).src_ip == SERVER


@pytest.mark.parametrize("ending", [">FA <FA", ">FA <RA", ">RA <RA"])
def test_packets_after_both_sides_have_ended_add_no_time(only_flow, ending):
    assert only_flow(scripted(f">S <SA >A >PA {ending} >A <R", step=0.5)).duration == 2.5


def test_retransmitted_bytes_count_once(only_flow):
    flow = only_flow([copy for packet in web_visit() for copy in (packet, packet)])
    assert (flow.state, flow.src_packets, flow.src_bytes, flow.dst_bytes) == ("SF", 12, 100, 1000)


def test_bytes_that_were_acknowledged_count_even_if_not_captured(only_flow):
    packets = Connection().open().talk(100, 1000).packets
    del packets[4]
    assert only_flow(packets).dst_bytes == 1000


def test_data_goes_on_after_a_half_close(only_flow):
    flow = only_flow(Connection().open().client("FA").server("A").wait(60).server("PA", 500).server("FA").packets)
    assert (flow.state, flow.dst_bytes) == ("SF", 500)


@pytest.mark.parametrize(("sender", "state", "sizes"), [(CLIENT, "SH", (100, 0)), (SERVER, "SHR", (0, 1000))])
def test_one_sided_captures(only_flow, sender, state, sizes):
    flow = only_flow([packet for packet in web_visit() if packet.data[12:16] == ip_address(sender).packed])
    assert (flow.src_ip, flow.state, (flow.src_bytes, flow.dst_bytes)) == (CLIENT, state, sizes)


def test_segments_out_of_order_count_once(only_flow):
    *opening, first, second, third = Connection().open().client("A", 10).client("A", 20).client("PA", 30).packets
    assert only_flow([*opening, third, first, second, first]).src_bytes == 60


def test_sequence_numbers_wrap(only_flow):
    assert only_flow(web_visit(first_seq=2**32 - 50)).src_bytes == 100


def test_a_transfer_can_pass_four_gibibytes(only_flow):
    segments = [tcp(part, "PA", 10, seq=1 + (part << 30)) for part in range(6)]
    assert only_flow([tcp(0, "S"), *segments]).src_bytes == (5 << 30) + 10


@pytest.mark.parametrize("flags", ["R", "A"])
def test_a_wild_sequence_number_without_data_adds_no_bytes(only_flow, flags):
    assert only_flow([*Connection().open().talk().packets, tcp(1, flags, seq=1 << 30)]).src_bytes == 100


def test_data_on_a_syn_counts(only_flow):
    assert only_flow(Connection().client("S", 25).server("SA").packets).src_bytes == 25


@pytest.mark.parametrize(
    ("packets", "states"),
    [
        (web_visit(0) + web_visit(1, first_seq=9), ["SF", "SF"]),
        ([tcp(0, seq=1), tcp(1, seq=1), tcp(3, seq=1)], ["S0"]),
        ([tcp(0, seq=1), tcp(1, seq=2)], ["S0", "S0"]),
    ],
)
def test_a_new_syn_starts_a_new_flow_and_a_repeated_one_does_not(extract, packets, states):
    assert extract(packets)["state"].tolist() == states


@pytest.mark.parametrize(
    ("script", "dport", "timeout"),
    [
        (">S", 80, 5),
        (">S <RA", 80, 5),
        (">S <SA >A >FA <FA", 80, 5),
        (">S <SA >A", 80, 300),
        (">S <SA >A >FA", 80, 300),
        (">S >A", 80, 300),  # Only the client's side was captured.
        (">S <SA >A", 22, 3600),
    ],
)
@pytest.mark.parametrize(("margin", "flows"), [(-0.01, 1), (0.01, 2)])
def test_timeouts(extract, script, dport, timeout, margin, flows):
    assert len(extract([*scripted(script, dport=dport), tcp(timeout + margin, "A", dport=dport)])) == flows

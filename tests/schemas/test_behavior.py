import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nidsmon
from nidsmon.schemas.columns import load_schema
from tests import scenes
from tests.factories import Connection, icmp, in_time_order, random_traffic, web_visit, write_capture
from tests.scenes import ATTACKER, VICTIM

WIRE = [name for name in load_schema("behavior").columns if name in load_schema("nsl-kdd").columns]


@pytest.fixture
def records_of(tmp_path):
    def extract(*parts):
        return nidsmon.extract(write_capture(tmp_path / "a.pcap", in_time_order(*parts), snap_length=300), "behavior")

    return extract


def test_the_wire_columns_of_short_connections_are_nsl_kdds(tmp_path):
    capture = write_capture(tmp_path / "a.pcap", in_time_order(scenes.browsing(), scenes.port_scan(10, 300)))
    behavior = nidsmon.extract(capture, "behavior")
    assert list(behavior)[: len(WIRE)] == WIRE
    assert behavior[WIRE].equals(nidsmon.extract(capture, "nsl-kdd")[WIRE])


def test_its_columns_are_the_bundled_models(generic):
    assert list(load_schema("behavior").columns) == generic.encoding.columns


def test_a_port_counts_once_however_often_it_is_probed(records_of):
    probed = records_of(scenes.port_scan(0, 50), scenes.port_scan(20, 50)).ports_probed.tolist()
    assert sorted(probed[:50]) == list(range(1, 51))
    assert set(probed[50:]) <= {49, 50}


def test_counts_fade_to_a_third_in_their_time(records_of):
    assert records_of(scenes.logins(0, 30, gap=0.01), scenes.logins(120, 1)).logins.iloc[-1] == round(30 / 2.718 + 1)


def test_a_scanners_ordinary_visit_has_an_ordinary_record(records_of):
    visit = records_of(scenes.port_scan(), web_visit(2, src=ATTACKER, dst=VICTIM)).query("dst_bytes > 0").iloc[0]
    assert (visit.ports_probed, visit.target_failures, visit.repeats) == (0, 0, 1)


def test_a_sweep_counts_hosts_and_their_failures(records_of):
    assert records_of(scenes.sweep(hosts=40))[["hosts_probed", "hosts_failed"]].max().tolist() == [40, 40]
    assert records_of(scenes.ping_sweep(hosts=40))[["hosts_probed", "hosts_failed"]].max().tolist() == [40, 0]


def test_requests_left_waiting_are_stalled(records_of):
    held = [Connection(n / 100, sport=1000 + n).open().client("PA", 50).wait(20).close().packets for n in range(20)]
    assert records_of(*held).stalled.max() == 20


def test_steady_repeats_need_steady_gaps(records_of):
    assert records_of(*(web_visit(2 * n, sport=2000 + n) for n in range(12))).steady_repeats.max() == 10
    assert records_of(*(web_visit(2**n, sport=2000 + n) for n in range(8))).steady_repeats.max() == 0


@pytest.mark.parametrize(
    ("src", "dst", "is_outbound"),
    [
        ("10.0.0.1", "203.0.113.9", True),
        ("10.0.0.1", "172.20.0.1", False),
        ("10.0.0.1", "100.64.0.1", False),
        ("203.0.5.1", "203.0.113.9", False),
        ("2001:db8:1::1", "2001:db8:2::1", True),
        ("2001:db8:1::1", "2001:db8:1:5::1", False),
        ("2001:db8:1::1", "fd00::1", False),
    ],
)
def test_only_uploads_to_the_outside_count(records_of, src, dst, is_outbound):
    assert records_of(scenes.upload(0, 3, dst, src)).uploaded.item() == 3_000_000 * is_outbound


def test_names_are_measured(records_of):
    names = ["www.example.com", "x" * 50 + ".t.test", ".".join(["y" * 30] * 3), "0." * 32 + "ip6.arpa"]
    records = records_of(*(scenes.look_up(n, name, 2000 + n) for n, name in enumerate(names)))
    assert records.dns_label_length.tolist() == [7, 50, 30, 4]
    assert records.long_lookups.tolist() == [0, 1, 2, 0]


def test_a_ping_exchange_is_one_record_that_counts_changes_of_size(records_of):
    record = records_of([icmp(n / 10, size=size) for n, size in enumerate([56, 56, 90, 56])])
    assert (record.service.item(), record.src_bytes.item()) == ("eco_i", 258)


def test_nothing_grows_with_a_flows_age(tmp_path, generic):
    connection = Connection().open()
    for _ in range(3600):
        connection.talk(100, 1000).wait(1)
    monitor = nidsmon.replay(write_capture(tmp_path / "a.pcap", connection.close().packets), model=generic)
    rows = [row for batch in monitor.findings() for row in batch.records.rows]
    assert len(rows) > 120
    assert max(row["duration"] for row in rows) == 30
    assert 29_000 < rows[-1]["dst_bytes"] <= max(row["dst_bytes"] for row in rows) <= 31_000


@settings(max_examples=10)
@given(seed=st.integers(0, 1000), share=st.floats(0.05, 0.95))
def test_splitting_a_capture_changes_no_record(tmp_path_factory, seed, share):
    folder, packets = tmp_path_factory.mktemp("split"), random_traffic(seed)
    at = int(share * len(packets))
    parts = [write_capture(folder / f"{n}.pcap", part) for n, part in enumerate((packets[:at], packets[at:], packets))]
    assert nidsmon.extract(parts[:2], "behavior").equals(nidsmon.extract(parts[2], "behavior"))

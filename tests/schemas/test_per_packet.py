"""TRAbID and MAWILab."""

import shutil
import subprocess
from io import StringIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nidsmon
from nidsmon.capture.frames import Source
from nidsmon.outputs.tables import plain
from nidsmon.pipeline import Pipeline
from nidsmon.schemas import trabid_window
from nidsmon.schemas.columns import load_schema
from tests import scenes
from tests.factories import (
    CLIENT,
    CLIENT6,
    SERVER,
    SERVER6,
    Connection,
    arp,
    batch,
    fragments,
    icmp,
    in_time_order,
    ip,
    random_traffic,
    tcp,
    udp,
    web_visit,
    write_capture,
)

both = pytest.mark.parametrize("schema", ["trabid", "mawilab"])
ORDERS = ("src", "dst"), ("dst", "src")
TSHARK_FIELDS = {
    "ip_type": "ip.dsfield", "ip_len": "ip.len", "ip_id": "ip.id", "ip_offset": "ip.frag_offset",
    "ip_RF": "ip.flags.rb", "ip_DF": "ip.flags.df", "ip_MF": "ip.flags.mf", "ip_proto": "ip.proto",
    "ip_checksum": "ip.checksum", "udp_sport": "udp.srcport", "udp_dport": "udp.dstport", "udp_len": "udp.length",
    "udp_chk": "udp.checksum", "icmp_type": "icmp.type", "icmp_code": "icmp.code", "icmp_chk": "icmp.checksum",
    "tcp_sport": "tcp.srcport", "tcp_dport": "tcp.dstport", "tcp_seq": "tcp.seq_raw", "tcp_ack": "tcp.ack_raw",
    "tcp_ffyn": "tcp.flags.fin", "tcp_fsyn": "tcp.flags.syn", "tcp_frst": "tcp.flags.reset",
    "tcp_fpush": "tcp.flags.push", "tcp_fack": "tcp.flags.ack", "tcp_furg": "tcp.flags.urg", "fr_length": "frame.len",
}  # fmt: skip


@pytest.fixture
def records_of(tmp_path):
    def extract(packets, schema="trabid", snap_length=2000, **options):
        return nidsmon.extract(write_capture(tmp_path / "a.pcap", packets, snap_length=snap_length), schema, **options)

    return extract


class Batches(Source):
    name = "batches"

    def __init__(self, packets, size):
        self._parts = [packets[at : at + size] for at in range(0, len(packets), size)]

    def batches(self):
        yield from (batch(part, now=part[-1].time) for part in self._parts)


def scored_records(packets, schema, size):
    pipeline = Pipeline(Batches(packets, size), schema)
    extractor = pipeline.extractor
    tables = [extractor.table(part.rows[extractor.is_exported(part.reports)]) for part in pipeline.records()]
    return plain(pa.concat_tables(tables)).to_pandas()


def test_a_mawilab_record_is_a_packets_protocol_and_ip_length(records_of):
    records = records_of([tcp(0), udp(1, 100), icmp(2), arp(3), ip(4, 50, bytes(30))], "mawilab")
    assert list(records) == ["pro", "packets", "bytes", "durat"]
    assert records.to_numpy().tolist() == [["6", 1, 40, 0], ["17", 1, 128, 0], ["1", 1, 84, 0], ["50", 1, 50, 0]]


def test_mawilab_describes_a_tunnels_outer_packet_and_trabid_its_inner_one(records_of):
    packets = [ip(0, 47, bytes.fromhex("0000 0800") + udp(0, 100).data)]
    assert records_of(packets, "mawilab")[["pro", "bytes"]].to_numpy().tolist() == [["47", 152]]
    assert records_of(packets)[["ip_proto", "ip_len"]].to_numpy().tolist() == [[17, 128]]


def test_mawilab_says_that_it_leaves_out_ipv6(records_of, caplog):
    records = records_of([udp(0), udp(1, src=CLIENT6, dst=SERVER6)], "mawilab")
    assert (len(records), records.attrs["summary"]["left_out"]) == (1, {"ipv6": 1})
    assert "left out 1 IPv6 packet" in caplog.text


def test_each_fragment_has_its_own_length_in_any_order(records_of):
    pieces = fragments(udp(0, 2000), 800)[::-1]
    assert records_of(pieces, "mawilab").bytes.tolist() == [428, 820, 820]
    columns = ["ip_len", "ip_offset", "ip_MF", "udp_dport", "udp_len"]
    expected = [[428, 200, 0, 0, 0], [820, 100, 1, 0, 0], [820, 0, 1, 9999, 2008]]
    assert records_of(pieces)[columns].to_numpy().tolist() == expected


def test_trabid_counts_from_the_clients_side_whichever_way_a_packet_goes(records_of):
    records = records_of(web_visit())
    assert list(records) == list(load_schema("trabid").columns)
    assert records.count_fr_src_dst.tolist() == [1, 1, 2, 3, 3, 4, 5, 5, 6]
    assert records.count_serv_dst_src.tolist() == [0, 1, 1, 1, 2, 2, 2, 3, 3]
    assert records.first_packet.tolist() == records.first_serv_packet.tolist() == [1] + [0] * 8
    last = records.iloc[-1]
    assert (last.num_bytes_src_dst, last.num_bytes_serv_dst_src) == (6 * 54 + 100, 3 * 54 + 1000)
    assert (last.num_syn_dst_src, last.num_ack_src_dst, last.num_fin_src_dst, last.num_pushed_dst_src) == (1, 5, 1, 1)


def test_a_server_that_breaks_a_silence_stays_the_server(records_of):
    last = records_of(Connection().open().wait(10).server("PA", 10).packets).iloc[-1]
    assert (last.count_fr_src_dst, last.count_fr_dst_src, last.count_serv_dst_src, last.first_packet) == (0, 1, 1, 0)


def test_a_host_that_later_calls_back_becomes_the_client(records_of):
    last = records_of([*web_visit(), tcp(10, src=SERVER, dst=CLIENT)]).iloc[-1]
    assert (last.count_fr_src_dst, last.count_fr_dst_src, last.first_packet, last.first_serv_packet) == (1, 0, 0, 1)


def test_a_packet_leaves_the_window_after_two_seconds(records_of):
    assert records_of([udp(time) for time in (0, 1, 1.999999, 2, 3.5, 9)]).count_fr_src_dst.tolist() == [
        1,
        2,
        3,
        3,
        3,
        1,
    ]


def test_the_window_goes_on_after_the_clock_is_set_back(records_of):
    records = records_of([udp(time) for time in (*range(1000, 1100), *range(100))])
    assert (records.count_fr_src_dst.max(), records.count_fr_src_dst.iloc[-1]) == (3, 2)


def test_a_field_beyond_the_snap_length_is_zero(records_of):
    records = records_of([udp(0), udp(1)], snap_length=14 + 20 + 4)
    assert records[["ip_len", "udp_dport", "udp_len", "fr_length"]].to_numpy().tolist() == [[38, 9999, 0, 52]] * 2


def test_ipv6_fills_the_columns_that_it_has(records_of):
    record = records_of([icmp(0, 128, src=CLIENT6, dst=SERVER6)]).iloc[0]
    assert (record.ip_len, record.ip_proto, record.icmp_type, record.ip_checksum, record.ip_DF) == (104, 58, 128, 0, 0)


def test_full_tables_forget_and_say_so(records_of, monkeypatch):
    monkeypatch.setattr(trabid_window, "MAX_KEYS", 4)
    monkeypatch.setattr(trabid_window, "MAX_PACKETS", 8)
    crowd = [tcp(number / 1000, src=f"10.1.0.{number}") for number in range(20)]
    records = records_of([*crowd, *(tcp(0.1 + number / 1000) for number in range(10))])
    assert records.num_syn_src_dst.tolist() == records.count_serv_src_dst.tolist() == [1] * 20 + [*range(1, 9), 8, 8]
    costs = {"window_packets_forgotten": 22, "busy_host_pairs_forgotten": 17, "busy_services_forgotten": 17}
    assert records.attrs["summary"]["overflows"] == costs


@settings(max_examples=5)
@given(st.integers(0, 1000))
def test_the_counters_equal_a_plain_count(tmp_path_factory, seed):
    capture = write_capture(tmp_path_factory.mktemp("count") / "a.pcap", random_traffic(seed, 40, 10))
    records = nidsmon.extract(capture, "trabid", addresses=True)
    records["microseconds"] = (records.start * 1e6).round()
    records["syn_fin"], records["one"] = records.tcp_fsyn & records.tcp_ffyn, 1
    of_pair = {"count_fr": "one", "num_bytes": "fr_length", "num_pushed": "tcp_fpush", "num_syn_fin": "syn_fin"}
    of_pair |= {"num_fin": "tcp_ffyn", "num_ack": "tcp_fack", "num_syn": "tcp_fsyn", "num_rst": "tcp_frst"}
    of_service = {"count_serv": "one", "num_bytes_serv": "fr_length"}
    rows = records.to_dict("records")
    for number, row in enumerate(rows):
        recent = [other for other in rows[: number + 1] if other["microseconds"] > row["microseconds"] - 2e6]
        for counters, parts, shared in ((of_pair, ["ip"], []), (of_service, ["ip", "port"], ["ip_proto"])):
            forth, back = ([f"{end}_{part}" for end in ends for part in parts] + shared for ends in ORDERS)
            own = [row[name] for name in forth]
            ways = [[other for other in recent if [other[name] for name in way] == own] for way in (forth, back)]
            expected = [[sum(other[column] for other in way) for column in counters.values()] for way in ways]
            assert sorted([row[f"{name}_{a}_{b}"] for name in counters] for a, b in ORDERS) == sorted(expected)


@pytest.mark.skipif(not shutil.which("tshark"), reason="needs tshark")
@pytest.mark.parametrize("name", ["skype", "dropbox"])
def test_header_fields_equal_tsharks(shared, name):
    capture = shared / "captures" / "ordinary" / f"{name}.pcap.gz"
    fields = [word for field in TSHARK_FIELDS.values() for word in ("-e", field)]
    options = ["-n", "-Y", "ip", "-o", "ip.defragment:FALSE", "-T", "fields", "-E", "occurrence=f", *fields]
    text = subprocess.run(["tshark", "-r", capture, *options], capture_output=True, text=True, check=True).stdout
    words = pd.read_csv(StringIO(text), sep="\t", names=list(TSHARK_FIELDS), dtype=str).fillna("0")
    expected = words.replace({"True": "1", "False": "0"}).map(lambda word: int(word, 0))
    expected.loc[expected.ip_proto == 1, expected.columns.str.match("udp|tcp")] = 0  # Headers that ICMP quotes.
    assert len(expected) > 500
    assert (nidsmon.extract(capture, "trabid", "ip")[list(TSHARK_FIELDS)].to_numpy() == expected.to_numpy()).all()
    assert nidsmon.extract(capture, "mawilab").bytes.tolist() == expected.ip_len.tolist()


@both
@settings(max_examples=6)
@given(st.integers(0, 1000), st.integers(1, 200))
def test_files_and_batches_change_no_record(tmp_path_factory, schema, seed, size):
    packets, folder = random_traffic(seed, 50, 20), tmp_path_factory.mktemp("split")
    whole = nidsmon.extract(write_capture(folder / "whole.pcap", packets), schema)
    parts = [write_capture(folder / "1.pcap", packets[:size]), write_capture(folder / "2.pcap", packets[size:])]
    assert nidsmon.extract(parts, schema).equals(whole)
    assert scored_records(packets, schema, size).equals(scored_records(packets, schema, len(packets)))


@both
def test_scored_records_are_the_exported_ones_when_events_overflow_a_step(records_of, schema):
    packets = in_time_order(*(web_visit(number / 100, sport=1000 + number) for number in range(1200)))
    assert scored_records(packets, schema, len(packets)).equals(records_of(packets, schema))


@both
def test_a_flows_score_is_the_highest_of_its_extracted_packets(tmp_path, schema):
    ordinary = write_capture(tmp_path / "ordinary.pcap", scenes.browsing(), snap_length=100)
    nidsmon.Extraction(ordinary, schema).write(tmp_path / "ordinary.csv")
    model = nidsmon.train(tmp_path / "ordinary.csv", schema, epochs=2, device="cpu")
    pings = [icmp(1, size=900), icmp(1.1, 0, size=900, src=SERVER, dst=CLIENT)]
    long_talk = Connection(2).open().talk().wait(40).talk(1400, 9).wait(40).close().packets
    capture = write_capture(tmp_path / "a.pcap", in_time_order(scenes.port_scan(0, 200), pings, long_talk))

    list(nidsmon.replay(capture, model=model, flows=tmp_path / "flows.parquet"))
    nidsmon.Extraction(capture, schema, addresses=True).write(tmp_path / "records.parquet")
    nidsmon.score(tmp_path / "records.parquet", model, tmp_path / "scored.parquet")

    def connection(rows):
        return [
            str(sorted(ends))
            for ends in zip(*(rows[f"{e}_ip"] + rows[f"{e}_port"].map(str) for e in ORDERS[0]), strict=True)
        ]

    flows, scored = pd.read_parquet(tmp_path / "flows.parquet"), pd.read_parquet(tmp_path / "scored.parquet")
    assert flows.drop(columns=["score", "anomalous"]).equals(nidsmon.extract(capture))
    assert flows.score.nunique() > 2
    np.testing.assert_allclose(flows.score, scored.groupby(connection(scored)).score.max()[connection(flows)], 1e-3)

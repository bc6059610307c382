import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from scapy.utils import RawPcapReader

import nidsmon
from nidsmon.capture.frames import SECOND
from nidsmon.compiled import kernel, record_type
from nidsmon.flows.flow import Event
from nidsmon.schemas import unsw_blocks
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.unsw_meter import state_ttl_class
from nidsmon.schemas.unsw_nb15 import MAX_HELD
from tests import scenes
from tests.factories import (
    CLIENT,
    CLIENT6,
    RAW_IP,
    SERVER,
    SERVER6,
    START,
    Connection,
    Packet,
    batch,
    icmp,
    in_time_order,
    ip,
    tcp,
    udp,
    web_visit,
    write_capture,
)
from tests.schemas.dialogues import REQUEST, Dialogue, response, run_schema

COLUMNS = load_schema("unsw-nb15").columns
COUNTS = list(unsw_blocks.COUNTS)


@pytest.fixture
def records(tmp_path):
    return lambda *parts: nidsmon.extract(write_capture(tmp_path / "a.pcap", in_time_order(*parts)), "unsw-nb15")


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        (
            [udp(0, 29)],
            {"dur": 9e-6, "spkts": 2, "sbytes": 114, "rate": 111111.111111, "sinpkt": 0.009, "sjit": 0, "swin": 0},
        ),
        ([tcp(0, seq=5)], {"sbytes": 86, "smean": 43, "sloss": 1, "swin": 255, "dwin": 0, "stcpb": 0, "dttl": 0}),
        (
            web_visit(),
            {"spkts": 12, "dpkts": 6, "dur": 0.008009, "sloss": 2, "dloss": 2, "stcpb": 1000, "dtcpb": 501_000},
        ),
        (
            Connection().client("S").wait(0.02).server("SA").wait(0.004).client("A").packets,
            {"synack": 0.021, "ackdat": 0.005, "tcprtt": 0.026},
        ),
        ([tcp(0, "PA", 10), tcp(1, "PA", 10)], {"sloss": 3, "tcprtt": 0}),
        ([udp(0), udp(0.021009)], {"sinpkt": 7.006, "sjit": 9.895252}),
        ([udp(0, src=CLIENT6, dst=SERVER6)], {"sttl": 64, "sbytes": 116}),
        ([tcp(0, dst=CLIENT, sport=80)], {"is_sm_ips_ports": 1}),
    ],
)
def test_a_records_own_columns(records, packets, expected):
    table = records(packets)
    assert list(table) == list(COLUMNS)
    assert table[list(expected)].to_dict("records") == [expected]


@pytest.mark.parametrize(
    ("packets", "proto", "states"),
    [
        ([tcp(0)], "tcp", "REQ"),
        (Connection().client("S").server("SA").packets, "tcp", "ACC"),
        (Connection().open().packets, "tcp", "CON"),
        (Connection().talk().packets, "tcp", "CON"),
        (web_visit(), "tcp", "FIN"),
        (Connection().client("S").server("RA").packets, "tcp", "RST"),
        (Connection().open().wait(100).close().packets, "tcp", "CON FIN"),
        ([udp(0), udp(1, src=SERVER, dst=CLIENT, sport=9999, dport=40000)], "udp", "CON"),
        ([udp(time) for time in (0, 25, 50, 75, 110)], "udp", "INT REQ INT"),
        ([icmp(0), icmp(1, 0, src=SERVER, dst=CLIENT), icmp(7)], "icmp", "ECO ECO"),
        ([icmp(0, 0)], "icmp", "ECR"),
        ([icmp(0, 3, 3)], "icmp", "URP"),
        ([icmp(0, 1, 3, src=CLIENT6, dst=SERVER6)], "ipv6-icmp", "URH"),
        *(([ip(0, number, bytes(30))], name, "INT") for number, name in {68: "any", 89: "ospf", 200: "unas"}.items()),
    ],
)
def test_protocols_and_states(records, packets, proto, states):
    assert records(packets)[["proto", "state"]].to_numpy().tolist() == [[proto, state] for state in states.split()]


def test_a_long_flow_is_cut_every_minute_and_nothing_grows():
    dialogue = Dialogue().open()
    for _ in range(43):
        dialogue.says(REQUEST).hears(response(100)).wait(7)
    reports, table = run_schema("unsw-nb15", [batch(dialogue.packets)])
    final = table[reports["event"] != Event.OPEN]
    assert final.trans_depth.tolist() == [9, 9, 9, 9, 7]
    assert final.response_body_len.sum() == 4300
    assert (final.spkts + final.dpkts).sum() == 2 * len(dialogue.packets)
    assert len(table) > 2 * len(final)
    assert table.dur.max() < 60
    assert table.trans_depth.max() == 9
    assert set(table.state) == {"CON"}
    assert (table[COUNTS] == 1).all(axis=None)


def test_a_cut_record_has_its_own_times(tmp_path):
    capture = write_capture(tmp_path / "a.pcap", [udp(time) for time in (0, 25, 50, 75, 80)])
    table = nidsmon.extract(capture, "unsw-nb15", addresses=True)
    assert (table[["start", "end"]] - START).to_numpy().tolist() == [[0, 50], [75, 80]]


def test_a_block_counts_later_records_too(records):
    table = records(scenes.port_scan(ports=250))
    assert table.ct_srv_src.tolist() == table.ct_dst_ltm.tolist() == [100] * 200 + [50] * 50
    assert set(table.ct_src_dport_ltm) == {1}


def test_records_share_a_block_by_their_end_and_not_by_their_timeout(records):
    idle = Connection(0.2, sport=40001).open().packets
    table = records(web_visit(0.1), idle, [udp(0.3), udp(1.5, sport=40002), udp(9, sport=40003), udp(999)])
    counts = table[["ct_src_ltm", "ct_srv_src"]].to_numpy().tolist()
    assert sorted(counts) == [[1, 1], [1, 1], [1, 4], [3, 4], [3, 4], [3, 4]]


@pytest.mark.parametrize("probe", [tcp, udp])
def test_a_small_scan_has_its_counts_within_eight_seconds(probe):
    reports, table = run_schema("unsw-nb15", [batch([probe(0, dport=port) for port in range(1000, 1020)], now=100)])
    assert table.ct_dst_ltm.tolist() == [20] * len(table)
    assert set(reports["time"][:20]) == {(START + 8) * SECOND}


def test_the_queue_behind_a_block_is_bounded(records):
    crowd = [udp(0, src=scenes.address(number)) for number in range(MAX_HELD + 104)]
    table = records(crowd, [udp(54), udp(70, sport=40001)])
    assert len(table) == len(crowd) + 2
    assert table.attrs["summary"]["overflows"] == {"blocks_closed_early": 1}


@kernel
def count_blocks(block, records, counts):
    for first in range(0, len(records), unsw_blocks.BLOCK_RECORDS):
        for record in records[first : first + unsw_blocks.BLOCK_RECORDS]:
            unsw_blocks.add_to_block(block, record, record.service, record.second)
        unsw_blocks.count_block(block)
        for member in range(unsw_blocks.BLOCK_RECORDS):
            unsw_blocks.write_counts(block.counts[member], counts[first + member])


@kernel
def classify(rows):
    for row in rows:
        row[0] = state_ttl_class(row[0], row[1], row[2])


def test_block_counts_match_the_published_rows(shared):
    rows = pd.read_csv(shared / "datasets/unsw-nb15/UNSW-NB15_1.sample-with-header.csv.gz")
    rows.columns = rows.columns.str.replace(" ", "")
    made = np.zeros(len(rows), record_type(**unsw_blocks.IDENTITY_FIELDS, service="i8", second="i8"))
    for field, pair in {"address": ["srcip", "dstip"], "port": ["sport", "dsport"]}.items():
        made[field] = pd.factorize(rows[pair].astype(str).to_numpy().ravel())[0].reshape(-1, 2)
    made["service"], made["second"] = pd.factorize(rows.service)[0], rows.Ltime
    counts = np.zeros(len(rows), record_type(**dict.fromkeys(COUNTS, "i8")))
    count_blocks(np.zeros(1, unsw_blocks.BLOCK)[0], made, counts)
    matches = pd.DataFrame(counts) == rows[COUNTS]
    print(len(matches), "rows:", matches.mean().round(4).to_dict(), "all:", round(matches.all(axis=1).mean(), 4))
    assert matches.mean().min() > 0.9


def test_ct_state_ttl_matches_the_published_rows(shared):
    rows = pd.read_csv(shared / "datasets/unsw-nb15/UNSW_NB15_testing-set.csv.gz")
    classes = np.column_stack([rows.state.map(COLUMNS["state"].vocabulary.index), rows.sttl, rows.dttl])
    classify(classes := np.ascontiguousarray(classes))
    print(len(rows), "rows: ct_state_ttl", round((classes[:, 0] == rows.ct_state_ttl).mean(), 4))
    assert (classes[:, 0] == rows.ct_state_ttl).mean() > 0.99


ARGUS_NAMES = {"sintpkt": "sinpkt", "dintpkt": "dinpkt", "smeansz": "smean", "dmeansz": "dmean"}
ARGUS_FIELDS = "proto state dur spkts dpkts sbytes dbytes rate sttl dttl sload dload stcpb dtcpb synack ackdat"


def argus_records(packets, folder):
    """Of the packets as the table's test bed captured them: twice, and without link headers."""
    copies = [Packet(packet.time + 9e-6, packet.data.ljust(46, b"\0")) for packet in packets]
    capture = write_capture(folder / "doubled.pcap", in_time_order(packets, copies), link_type=RAW_IP)
    subprocess.run(["argus", "-X", "-S", "60", "-J", "-r", capture, "-w", folder / "flows"], check=True)
    fields = ["stime", *ARGUS_FIELDS.split(), *ARGUS_NAMES, "sloss", "dloss"]
    command = ["ra", "-X", "-r", folder / "flows", "-n", "-u", "-c", ",", "-L", "-1", "-s", *fields]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    table = pd.read_csv(io.StringIO(text), names=fields).rename(columns=ARGUS_NAMES).fillna(0)
    return table[table.proto != "man"].set_index("stime")


@pytest.mark.skipif(not (shutil.which("argus") and shutil.which("ra")), reason="needs argus and ra")
def test_basic_columns_agree_with_argus(shared, tmp_path):
    capture = shared / "captures/labelled/darpa98/sample_data01.pcap.gz"
    with RawPcapReader(str(capture)) as frames:
        packets = [
            Packet(stamp.sec - START + stamp.usec / 1e6, data[14 : 14 + int.from_bytes(data[16:18])])
            for data, stamp in frames
            if data[12:14] == b"\x08\x00"
        ]
    theirs, ours = argus_records(packets, tmp_path), nidsmon.extract(capture, "unsw-nb15", addresses=True)
    theirs = theirs.set_axis(theirs.index.round(6)).loc[ours.start.round(6)].reset_index(drop=True)
    shares = (ours[["proto", "state"]] == theirs[["proto", "state"]]).mean().to_dict()
    shares |= {name: np.isclose(ours[name], theirs[name], 0.01, 2e-5).mean() for name in theirs.columns[2:]}
    for name in ("smean", "dmean"):  # The table rounds them.
        shares[name] = (abs(ours[name] - theirs[name]) <= 0.5).mean()
    print(len(ours), "records:", {name: round(float(share), 3) for name, share in shares.items()})
    assert len(ours) > 300
    assert shares.pop("dloss") > 0.85
    assert min(shares.values()) > 0.95

import shutil
import struct
import subprocess
import time
from datetime import datetime

import pandas as pd
import pytest

import nidsmon
from tests.cli.running import events_in
from tests.factories import START, icmp, in_time_order, ip, random_traffic, tcp, web_visit, write_capture
from tests.scenes import port_scan

EVE_TIME = "%Y-%m-%dT%H:%M:%S.%f%z"


@pytest.fixture
def replay(tmp_path, generic):
    def replay(packets, **options):
        capture = write_capture(tmp_path / "a.pcap", packets)
        monitor = nidsmon.replay(capture, model=generic, eve=tmp_path / "eve.json", **options)
        list(monitor)
        return monitor.summary()

    return replay


def test_flow_events_agree_with_the_table_the_alerts_and_the_last_stats(replay, tmp_path):
    summary = replay(in_time_order(random_traffic(4), port_scan(200, 100)), flows=tmp_path / "flows.parquet")
    events, rows = (
        pd.json_normalize(events_in(tmp_path / "eve.json", "flow")),
        pd.read_parquet(tmp_path / "flows.parquet"),
    )
    names = {"src_ip": "src_ip", "dest_ip": "dst_ip", "flow.pkts_toserver": "src_packets"}
    names |= {"flow.bytes_toclient": "dst_ip_bytes", "nidsmon.conn_state": "state"}
    for field, column in (names | {"nidsmon.score": "score", "nidsmon.anomalous": "anomalous"}).items():
        assert events[field].tolist() == rows[column].tolist()
    starts = [datetime.strptime(text, EVE_TIME).timestamp() for text in events["flow.start"]]
    assert starts == pytest.approx(rows.start.tolist(), abs=1e-6, rel=0)
    assert events.flow_id.is_unique and set(events.proto) == {"TCP", "UDP", "ICMP", "IPv6-ICMP", "GRE"}
    assert events.icmp_type.notna().equals(events.proto.str.endswith("ICMP"))
    assert set(events.query("`nidsmon.conn_state` == 'SF' and proto == 'TCP'")["flow.state"]) == {"closed"}

    alert = events_in(tmp_path / "eve.json", "alert")[-1]
    assert events.set_index("flow_id").community_id[alert["flow_id"]] == alert["community_id"]
    last = events_in(tmp_path / "eve.json")[-1]
    assert (last["nidsmon"]["summary"], last["stats"]["decoder"]["pkts"]) == (summary, summary["packets"])
    assert (tmp_path / "eve.json").stat().st_mode & 0o077 == 0


def test_community_ids_are_wiresharks(replay, tmp_path):
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")
    ends = [{"src": f"10.0.{number}.1", "dst": "10.0.3.0", "sport": 256 * number} for number in range(1, 6)]
    packets = [packet for each in ends for packet in web_visit(**each)]
    packets += [tcp(1, src="10.0.0.1", dst="10.0.0.1", sport=port, dport=256) for port in (255, 257)]
    packets += [icmp(2, 13), icmp(2, 135, src="fe80::9", dst="fe80::1"), ip(3, 132, struct.pack("!HH8x", 9, 7))]
    replay(packets)
    command = [
        "tshark",
        "-n",
        "-r",
        tmp_path / "a.pcap",
        "--enable-protocol",
        "communityid",
        "-Tfields",
        "-ecommunityid",
    ]
    theirs = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert {event["community_id"] for event in events_in(tmp_path / "eve.json", "flow")} == set(theirs)


def test_times_are_local_on_both_sides_of_a_change_to_summer_time(replay, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        replay([tcp(0.000007), tcp(200 * 86400)])
    time.tzset()
    starts = [event["flow"]["start"] for event in events_in(tmp_path / "eve.json", "flow")]
    assert starts == ["2023-11-14T23:13:20.000007+0100", "2024-06-02T00:13:20.000000+0200"]
    assert int(datetime.strptime(starts[0], EVE_TIME).timestamp()) == START


def test_a_line_that_a_crash_cut_off_spoils_no_later_one(replay, tmp_path):
    (tmp_path / "eve.json").write_text('{"timestamp":"20')
    replay(web_visit())
    torn, *lines = (tmp_path / "eve.json").read_text().splitlines()
    assert torn == '{"timestamp":"20' and [line.count("timestamp") for line in lines] == [1, 1]

"""Small versions of the loads in `benchmarks.hostile`, and input that is past a limit."""

import gzip
import struct

import numpy as np
import pandas as pd
import pytest

import nidsmon
from benchmarks.hostile import captures as hostile
from nidsmon.alerts import incidents
from nidsmon.schemas import fading
from tests.factories import pcap, pcapng, pcapng_block, tcp, web_visit, write_capture
from tests.scenes import ATTACKER, VICTIM


@pytest.fixture
def replay(tmp_path, generic):
    def replay(parts, **options):
        monitor = nidsmon.replay(hostile.write_capture(tmp_path / "load.pcap", parts), model=generic, **options)
        return [alert for findings in monitor.findings() for alert in findings.closed], monitor.summary()

    return replay


@pytest.mark.parametrize("any_port", [False, True])
def test_a_flood_evicts_no_session_and_hides_no_scan_of_its_victim(replay, tmp_path, any_port):
    flood = hostile.syn_flood(20_000, rate=1000, any_port=any_port)
    alerts, summary = replay(flood, max_flows=1000, flows=tmp_path / "flows.parquet")
    assert sorted((alert.host, alert.kind) for alert in alerts) == [(VICTIM, "flood"), (ATTACKER, "port-scan")]
    assert summary["overflows"]["flows_evicted"] > 15_000
    sessions = pd.read_parquet(tmp_path / "flows.parquet").query("src_ip.str.startswith('10.1.')")
    assert sessions[["src_bytes", "dst_bytes"]].to_numpy().tolist() == [[300, 1000]] * hostile.SESSIONS


def test_a_flood_does_not_wipe_out_the_counts_of_a_slow_scan_elsewhere(replay, monkeypatch):
    monkeypatch.setattr(fading, "MAX_COUNTERS", 512)
    flood = np.concatenate(parts := list(hostile.syn_flood(20_000, rate=100)), dtype=parts[0].dtype)
    for end, other in (("src", "dst"), ("dst", "src")):
        flood["ip"][end][flood["ip"][other] == hostile.SCANNER] += 1
    alerts, summary = replay([flood])
    assert {(alert.host, alert.kind) for alert in alerts} == {(VICTIM, "flood"), (ATTACKER, "port-scan")}
    assert summary["overflows"]["counters_forgotten"] > 20_000


def test_real_sources_that_flood_any_port_are_still_one_crowd(replay):
    flood = np.concatenate(parts := list(hostile.syn_flood(20_000, 1000, any_port=True))[1:-1], dtype=parts[0].dtype)
    flood = flood[flood["ip"]["src"] >= hostile.STRANGERS]
    flood["ip"]["src"] = hostile.STRANGERS + flood["ip"]["src"] % 200
    assert [(alert.host, alert.kind) for alert in replay([flood])[0]] == [(VICTIM, "flood")]


def test_endless_fragments_are_counted(replay):
    _, summary = replay(hostile.fragments(200_000))
    assert summary["skipped"] == {"stray_fragment": 200_000}
    assert summary["overflows"]["datagrams_forgotten"] > 30_000


@pytest.mark.parametrize("load", [hostile.nested_tunnels, hostile.collisions])
def test_each_packet_of_these_is_a_flow(replay, load):
    assert replay(load(3000))[1]["flows"] == 3000


def test_every_source_gets_its_alert_though_few_incidents_stay_open(replay, monkeypatch):
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 16)
    alerts, summary = replay(hostile.alert_sources(300))
    assert len({alert.host for alert in alerts}) == summary["alerts"] == 300
    assert summary["overflows"] == {"incidents_closed_early": 284}


def bomb(start, piece, mebibytes=4096):
    """gzip members may follow each other."""
    return gzip.compress(start) + gzip.compress(piece * ((16 << 20) // len(piece))) * (mebibytes // 16)


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (pcap([]), pcap([tcp(0)])[24:]),
        (pcap([]), struct.pack("<4I", 1, 0, 1 << 20, 1 << 20) + bytes(1 << 20)),
        (pcapng([]), pcapng_block(99, bytes(1 << 20))),
    ],
    ids=["one packet over and over", "huge packets", "unknown blocks"],
)
def test_a_gzip_bomb_is_refused_after_little_of_it(run, tmp_path, start, piece):
    (tmp_path / "bomb.gz").write_bytes(bomb(start, piece))
    result = run("extract", tmp_path / "bomb.gz", "-o", tmp_path / "flows.csv")
    assert (result.status, result.err.count("\n"), "gzip bomb" in result.err) == (2, 1, True)
    assert int(result.err.split("unpack to ")[1].split(";")[0].replace(",", "")) < 300e6
    assert [path.name for path in tmp_path.iterdir()] == ["bomb.gz"]


def test_a_gzip_bomb_of_a_table_is_refused(run, table, tmp_path):
    (tmp_path / "bomb.csv.gz").write_bytes(bomb(table.read_bytes()[:3000].rpartition(b"\n")[0], b" " * 60_000 + b"\n"))
    result = run("score", tmp_path / "bomb.csv.gz", "--model", "nsl-kdd", "-o", tmp_path / "scored.csv")
    assert (result.status, "gzip bomb" in result.err) == (2, True)


def test_a_flood_that_packs_well_is_no_bomb(tmp_path):
    (records,) = hostile.port_scan(1)
    records = np.repeat(records[:1], 1_200_000)
    records["seconds"], records["microseconds"] = np.divmod(10**15 + np.arange(len(records)), 10**6)
    (tmp_path / "flood.gz").write_bytes(gzip.compress(pcap([]) + records.tobytes(), 4))
    assert nidsmon.extract(tmp_path / "flood.gz").src_packets.sum() == len(records)


def test_an_absurd_length_ends_the_capture_there(run, tmp_path):
    path = write_capture(tmp_path / "a.pcap", web_visit())
    path.write_bytes(path.read_bytes() + struct.pack("<4I", 1, 0, 2**32 - 1, 2**32 - 1))
    assert "is damaged after 9 packets" in run("extract", path, "-o", tmp_path / "flows.csv").err

"""Public captures, against Zeek's own results and against capinfos."""

import re
import shutil
import subprocess
from collections import Counter

import pytest

import nidsmon

LOGGED_FLOWS = {
    "communityid_sctp.pcap": 1, "dhcp_dhcp.pcap": 4, "ftp_ipv4.pcap": 5, "http_get.pcap": 1,
    "pcapng-multi-interface.pcapng": 3, "pop3_pop3.pcap": 11, "q-in-q.pcap": 2, "ssh_ssh.pcap": 25,
    "tcp-http-with-padding.pcap": 1, "tcp_missing-syn.pcap": 1, "tls_irc-starttls.pcap": 1,
    "tunnels_gtp_gtp3_false_gtp.pcap": 1, "wikipedia.pcap": 34,
}  # fmt: skip
ZEEK_NAMES = {
    "src_ip": "id.orig_h", "src_port": "id.orig_p", "dst_ip": "id.resp_h", "dst_port": "id.resp_p",
    "protocol": "proto", "state": "conn_state", "src_packets": "orig_pkts", "dst_packets": "resp_pkts",
    "src_bytes": "orig_bytes", "dst_bytes": "resp_bytes", "src_ip_bytes": "orig_ip_bytes",
    "dst_ip_bytes": "resp_ip_bytes", "duration": "duration",
}  # fmt: skip


def logged_rows(capture):
    lines = capture.with_name(capture.name + ".conn.log").read_text().splitlines()
    header = next(line for line in lines if "id.orig_h" in line).removeprefix("#fields\t").split("\t")
    rows = [line.split("\t") for line in lines if not line.startswith("#") and "id.orig_h" not in line]
    return [dict(zip(header, row, strict=True)) for row in rows if len(row) > 1]


def as_zeek_logs_them(flows):
    for flow in flows.to_dict("records"):
        row = {zeek_name: str(flow[name]) for name, zeek_name in ZEEK_NAMES.items()}
        row["duration"] = f"{flow['duration']:.6f}"
        if not flow["duration"]:
            row["duration"] = row["orig_bytes"] = row["resp_bytes"] = "-"
        if flow["protocol"] not in ("tcp", "udp", "icmp"):
            row["proto"] = "unknown_transport"
        yield row


def tally(rows, fields):
    return Counter(tuple(row[field] for field in fields) for row in rows)


@pytest.mark.parametrize(("name", "count"), LOGGED_FLOWS.items())
def test_flows_equal_conn_log(shared, name, count):
    capture = shared / "captures/formats/zeek" / name
    flows = nidsmon.extract(capture)
    assert len(flows) == count
    assert tally(as_zeek_logs_them(flows), ZEEK_NAMES.values()) == tally(logged_rows(capture), ZEEK_NAMES.values())


def test_vlans_part_flows_as_in_conn_log(shared):
    capture = shared / "captures/formats/zeek/vlan-collisions.pcap"
    fields = ["id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "orig_pkts", "resp_pkts"]
    assert tally(as_zeek_logs_them(nidsmon.extract(capture)), fields) == tally(logged_rows(capture), fields)


def test_a_reordered_handshake_has_the_ends_in_conn_log(shared):
    capture = shared / "captures/formats/zeek/tcp_handshake-reorder.pcap"
    logged = capture.with_name(capture.name + ".conn.log").read_text().splitlines()[-1].split("\t")[:5]
    assert nidsmon.extract(capture)[list(ZEEK_NAMES)[:5]].astype(str).to_numpy().tolist() == [logged]


@pytest.mark.skipif(not shutil.which("capinfos"), reason="needs capinfos")
def test_every_packet_of_every_format_is_accounted_for(shared):
    files = (shared / "captures/formats").glob("*/*")
    captures = sorted(file for file in files if file.suffix in (".pcap", ".pcapng", ".gz"))
    listing = subprocess.run(["capinfos", "-Trc", *captures], capture_output=True, text=True, check=True).stdout
    counts = [int(line.split("\t")[-1]) for line in listing.splitlines()]
    assert len(captures) > 100
    for capture, count in zip(captures, counts, strict=True):
        try:
            flows = nidsmon.extract(capture)
        except nidsmon.InputError as error:
            assert re.search(rf": {count:,} (of the unsupported link type \d+|not ip)$", str(error)), capture
            continue
        summary = flows.attrs["summary"]
        assert count == summary["packets"] == summary["packets_in_flows"] + sum(summary["skipped"].values()), capture
        assert flows["src_packets"].sum() + flows["dst_packets"].sum() == summary["packets_in_flows"], capture

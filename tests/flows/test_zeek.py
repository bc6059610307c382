"""Public captures, against Zeek's own results and against capinfos."""

import re
import shutil
import subprocess
from collections import Counter

import pytest

import nidsmon

LOGGED_FLOWS = {  # Without the outer rows of tunnels.
    "communityid_sctp.pcap": 1, "dhcp_dhcp.pcap": 4, "erspanI.pcap": 1, "erspanII.pcap": 1, "ftp_ipv4.pcap": 5,
    "http_connect-with-header.pcap": 1, "http_get.pcap": 1, "mixed-vlan-mpls.pcap": 3, "pbb.pcap": 3,
    "pcapng-multi-interface.pcapng": 3, "pop3_pop3.pcap": 11, "ppp_quic-interop-retry.pcap": 3, "pppoe.pcap": 7,
    "q-in-q.pcap": 2, "radiotap.pcap": 2, "ssh_ssh.pcap": 25, "tcp-http-with-padding.pcap": 1,
    "tcp_missing-syn.pcap": 1, "tls_irc-starttls.pcap": 1, "tunnels_geneve-many-options.pcap": 1,
    "tunnels_geneve.pcap": 1, "tunnels_gre-sample.pcap": 7, "tunnels_gre-within-gre.pcap": 3,
    "tunnels_gtp_gtp3_false_gtp.pcap": 1, "tunnels_gtp_gtp7_ipv6.pcap": 2, "tunnels_vxlan-encapsulated-http.pcap": 1,
    "tunnels_vxlan.pcap": 1, "vntag.pcap": 1, "wikipedia.pcap": 34,
}  # fmt: skip
TEREDO, FRAGMENTED_GTP = "tunnels_Teredo.pcap", "tunnels_gtp_gtp1_gn_normal_incl_fragmentation.pcap"
VLANS, REORDERED = "vlan-collisions.pcap", "tcp_handshake-reorder.pcap"
QUIC = ["quic_curl-8.1.2-dev-http3-www-google-de.pcap", "quic_quicv2-http3-443.pcap"]
ZEEK_NAMES = {
    "src_ip": "id.orig_h", "src_port": "id.orig_p", "dst_ip": "id.resp_h", "dst_port": "id.resp_p",
    "protocol": "proto", "state": "conn_state", "src_packets": "orig_pkts", "dst_packets": "resp_pkts",
    "src_bytes": "orig_bytes", "dst_bytes": "resp_bytes", "src_ip_bytes": "orig_ip_bytes",
    "dst_ip_bytes": "resp_ip_bytes", "duration": "duration",
}  # fmt: skip
FIELDS = tuple(ZEEK_NAMES.values())


@pytest.fixture
def zeek(shared):
    return shared / "captures/formats/zeek"


def logged_rows(capture):
    lines = capture.with_name(capture.name + ".conn.log").read_text().splitlines()
    header = next(line for line in lines if "id.orig_h" in line).removeprefix("#fields\t").split("\t")
    rows = [line.split("\t") for line in lines if not line.startswith("#") and "id.orig_h" not in line]
    return [dict(zip(header, row, strict=True)) for row in rows if len(row) > 1]


def inner_rows(capture):
    rows = logged_rows(capture)
    parents = {uid for row in rows for uid in row["tunnel_parents"].split(",")}
    return [row for row in rows if row["uid"] not in parents and row["service"] != "vxlan"]  # Some carry only ARP.


def as_zeek_logs_them(flows):
    for flow in flows.to_dict("records"):
        row = {zeek_name: str(flow[name]) for name, zeek_name in ZEEK_NAMES.items()}
        row["duration"] = f"{flow['duration']:.6f}"
        if not flow["duration"]:
            row["duration"] = row["orig_bytes"] = row["resp_bytes"] = "-"
        if flow["protocol"] not in ("tcp", "udp", "icmp"):
            row["proto"] = "unknown_transport"
        yield row


def tally(rows, fields=FIELDS):
    return Counter(tuple(row[field] for field in fields) for row in rows)


def test_every_conn_log_is_compared(zeek):
    logged = {log.name.removesuffix(".conn.log") for log in zeek.parent.rglob("*.conn.log")}
    assert logged == {*LOGGED_FLOWS, TEREDO, FRAGMENTED_GTP, VLANS, REORDERED, *QUIC}


@pytest.mark.parametrize(("name", "count"), LOGGED_FLOWS.items())
def test_flows_equal_conn_log(zeek, name, count):
    flows = nidsmon.extract(zeek / name)
    assert len(flows) == count
    ours, theirs = sorted(tally(as_zeek_logs_them(flows)).elements()), sorted(tally(inner_rows(zeek / name)).elements())
    for (*own, own_duration), (*logged, duration) in zip(ours, theirs, strict=True):
        assert own == logged
        assert own_duration == duration or abs(float(own_duration) - float(duration)) < 1.5e-6  # The log's last digit.


def test_tunnel_packets_that_lack_a_fragment_count_too(zeek):
    (logged,) = inner_rows(zeek / FRAGMENTED_GTP)
    logged["resp_pkts"] = str(int(logged["resp_pkts"]) + 4)
    logged["resp_ip_bytes"] = str(int(logged["resp_ip_bytes"]) + int(logged["missed_bytes"]) + 4 * 40)
    assert tally(as_zeek_logs_them(nidsmon.extract(zeek / FRAGMENTED_GTP))) == tally([logged])


def test_teredo_differs_in_bubbles_and_in_half_closed_connections(zeek):
    ours, theirs = tally(as_zeek_logs_them(nidsmon.extract(zeek / TEREDO))), tally(inner_rows(zeek / TEREDO))
    assert (ours & theirs).total() == 14
    assert {row[:4] for row in ours - theirs if row[4] == "udp"} < set(tally(logged_rows(zeek / TEREDO), FIELDS[:4]))

    def tcp_packets(rows):
        return Counter(row[:4] for row in rows if row[4] == "tcp" for _ in range(int(row[6]) + int(row[7])))

    assert tcp_packets(ours - theirs) == tcp_packets(theirs - ours)
    assert ((ours - theirs).total(), (theirs - ours).total()) == (4, 4)


@pytest.mark.parametrize("name", QUIC)
def test_quic_is_one_answered_flow_as_in_conn_log(zeek, name):
    assert (zeek / f"{name}.conn.log").read_text().count("\tDd\t") == 1
    assert nidsmon.extract(zeek / name)["state"].tolist() == ["SF"]


def test_vlans_part_flows_as_in_conn_log(zeek):
    capture = zeek / VLANS
    fields = ["id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "orig_pkts", "resp_pkts"]
    assert tally(as_zeek_logs_them(nidsmon.extract(capture)), fields) == tally(logged_rows(capture), fields)


def test_a_reordered_handshake_has_the_ends_in_conn_log(zeek):
    capture = zeek / REORDERED
    logged = capture.with_name(capture.name + ".conn.log").read_text().splitlines()[-1].split("\t")[:5]
    assert nidsmon.extract(capture)[list(ZEEK_NAMES)[:5]].astype(str).to_numpy().tolist() == [logged]


@pytest.mark.skipif(not shutil.which("capinfos"), reason="needs capinfos")
def test_every_packet_of_every_format_is_accounted_for(shared):
    files = (shared / "captures/formats").glob("*/*")
    captures = sorted(file for file in files if file.suffix in (".pcap", ".pcapng", ".gz"))
    listing = subprocess.run(["capinfos", "-Trc", *captures], capture_output=True, text=True, check=True).stdout
    counts = [int(line.split("\t")[-1]) for line in listing.splitlines()]
    assert len(captures) > 100
    refused = {}
    for capture, count in zip(captures, counts, strict=True):
        try:
            flows = nidsmon.extract(capture)
        except nidsmon.InputError as error:
            refused[capture.name] = sum(map(int, re.search(r": (\d+) not ip, (\d+) encrypted$", str(error)).groups()))
            assert refused[capture.name] == count
            continue
        summary = flows.attrs["summary"]
        assert count == summary["packets"] == summary["packets_in_flows"] + sum(summary["skipped"].values()), capture
        assert flows["src_packets"].sum() + flows["dst_packets"].sum() == summary["packets_in_flows"], capture
    assert list(refused) == ["wpa-Induction.pcap.gz"]

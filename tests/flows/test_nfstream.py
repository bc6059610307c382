"""A second opinion on the public captures: who talked to whom, and how much."""

import json
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

import nidsmon

# nfstream forks and pins its caller to some cores, so it gets a process of its own.
PROGRAM = """
import json, sys
from nfstream import NFStreamer

def rows(path):
    for flow in NFStreamer(path, accounting_mode=1, n_dissections=0, n_meters=1):
        yield [flow.src_ip, flow.src_port, flow.dst_ip, flow.dst_port, flow.protocol, flow.bidirectional_packets,
               flow.bidirectional_bytes]

print(json.dumps({path: list(rows(path)) for path in sys.argv[1:]}))
"""
NAMES = [
    "1kxun.pcap", "443-curl.pcap", "BGP_redist.pcap", "KakaoTalk_chat.pcap", "android.pcap", "dhcp_big_endian.pcapng",
    "dns_fragmented.pcap", "ftp_failed.pcap", "gtp-u.pcap", "http_ipv6.pcap", "nats.pcap", "raw.pcap", "ssh.pcap",
]  # fmt: skip
# nfstream leaves them out.
WITHOUT_LATER_FRAGMENTS = "not (ip and ip[6:2] & 0x1fff != 0) and not (ip6[6] == 44 and ip6[42:2] & 0xfff8 != 0)"
PROTOCOLS = {6: "tcp", 17: "udp"}


@pytest.fixture(scope="module")
def folder(shared):
    return shared / "captures/formats/nfstream"


@pytest.fixture(scope="module")
def their_rows(folder):
    pytest.importorskip("nfstream")
    result = subprocess.run([sys.executable, "-c", PROGRAM, *NAMES], cwd=folder, capture_output=True, check=True)
    return json.loads(result.stdout)


def conversations(rows):
    """Totals by pair of ends, since the two programs time flows out and choose their source differently."""
    totals = Counter()
    for src, sport, dst, dport, protocol, packets, size in rows:
        transport = PROTOCOLS.get(protocol, protocol)
        ends = (
            (transport, *sorted([(src, sport), (dst, dport)]))
            if transport in ("tcp", "udp")
            else (*sorted([src, dst]),)
        )
        totals[ends, "packets"] += packets
        totals[ends, "bytes"] += size
    return totals


@pytest.mark.parametrize("name", NAMES)
def test_conversations_equal_nfstreams(folder, their_rows, name):
    flows = nidsmon.extract(folder / name, bpf=WITHOUT_LATER_FRAGMENTS if name == "dns_fragmented.pcap" else None)
    flows["packets"], flows["size"] = flows.eval("src_packets + dst_packets"), flows.eval("src_ip_bytes + dst_ip_bytes")
    rows = flows[["src_ip", "src_port", "dst_ip", "dst_port", "protocol", "packets", "size"]].to_numpy().tolist()
    assert conversations(rows) == conversations(their_rows[name])
    assert flows["packets"].sum() == pd.read_csv(folder / f"{name}.expected.csv")["bidirectional_packets"].sum()

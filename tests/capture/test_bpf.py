import shutil
import subprocess

import pytest

import nidsmon
from nidsmon.capture.files import FileSource
from tests.factories import (
    ETHERNET,
    LINUX_COOKED,
    LINUX_COOKED_V2,
    RAW_IP,
    pcapng,
    random_traffic,
    udp,
    web_visit,
    write_capture,
)
from tests.wrappers import LINKS, plain, vxlan

TRAFFIC = [*random_traffic(4), udp(200, src="192.168.200.9", dst="255.255.255.255")]
EXPRESSIONS = [
    "tcp", "not udp", "icmp or icmp6", "ip6", "port 53", "tcp dst portrange 20-100", "host 10.0.0.1 and not port 80",
    "src net 192.168.0.0/16", "dst host 255.255.255.255", "host 2001:db8::2", "ip proto 47", "ip multicast",
    "tcp[tcpflags] & (tcp-syn|tcp-ack) == tcp-syn", "ip[6:2] & 0x1fff != 0", "greater 500", "len <= 60",
    "ip6 protochain 17", "ip[2:2] - ((ip[0] & 0xf) << 2) - ((tcp[12] & 0xf0) >> 2) != 0", "ip[2:2] % 7 == 3",
    "ip[2:2] / ip[19] > 30", "ip[2:2] / ip[1] > 0", "ip[12:4] * ip[16:4] > 0x80000000", "ip[15] ^ ip[19] == 3",
    "-ip[19] & 3 == 1", "ip[15] | ip[19] + 1 >= 6", "ip[19] << ip[8] == 0", "ip[500] == 0", "udp[ip[15]:2] > 0",
]  # fmt: skip
CASES = [
    *((ETHERNET, expression) for expression in [*EXPRESSIONS, "arp", "vlan 10 and tcp", "ether src 02:00:00:00:00:01"]),
    *((link, expression) for link in (LINUX_COOKED, LINUX_COOKED_V2, RAW_IP) for expression in EXPRESSIONS[:8]),
    (LINUX_COOKED_V2, "inbound"),
]


@pytest.mark.skipif(not shutil.which("tcpdump"), reason="needs tcpdump")
@pytest.mark.parametrize(("link_type", "expression"), CASES)
def test_a_filter_keeps_what_tcpdump_keeps(tmp_path, link_type, expression):
    capture = write_capture(tmp_path / "all.pcap", TRAFFIC, link_type=link_type, snap_length=128)
    command = ["tcpdump", "-n", "-r", "-", "-w", "-", "--", expression]
    (tmp_path / "kept.pcap").write_bytes(
        subprocess.run(command, input=capture.read_bytes(), capture_output=True, check=True).stdout
    )

    def kept(source):
        return [
            (at, length) for batch in source.batches() for at, _, _, length, _, kept in batch.frames.tolist() if kept
        ]

    assert kept(FileSource([capture], expression)) == kept(FileSource([tmp_path / "kept.pcap"]))


@pytest.mark.parametrize("packets", [[], web_visit()], ids=["empty", "full"])
@pytest.mark.parametrize("expression", ["tcp and", "port 99999", "tcp\0"])
def test_a_bad_filter_is_refused_before_any_work(tmp_path, packets, expression):
    with pytest.raises(nidsmon.InputError, match="bad filter"):
        FileSource([write_capture(tmp_path / "a.pcap", packets)], expression)


def test_a_filter_that_does_not_fit_the_link_type_is_refused(tmp_path):
    with pytest.raises(nidsmon.InputError, match="bad filter"):
        nidsmon.extract(write_capture(tmp_path / "a.pcap", web_visit(), link_type=RAW_IP), bpf="ether broadcast")


def test_each_link_type_gets_its_own_program_and_an_unsupported_one_needs_none(tmp_path):
    packets = [udp(0, dport=53), udp(0, dport=54)]
    (tmp_path / "mixed").write_bytes(b"".join(pcapng(packets, link) for link in (ETHERNET, RAW_IP, 12, 14, 189)))
    summary = nidsmon.extract(tmp_path / "mixed", bpf="port 53").attrs["summary"]
    assert (summary["packets_in_flows"], summary["skipped"]) == (4, {"filtered": 4, "unsupported_link": 2})


def test_a_filter_may_keep_nothing(tmp_path):
    flows = nidsmon.extract(write_capture(tmp_path / "a.pcap", web_visit()), bpf="udp")
    assert (len(flows), flows.attrs["summary"]["skipped"]) == (0, {"filtered": 9})


# As in tcpdump, a filter does not look behind these headers unless it is told to.
NEEDS_KEYWORD = {"mpls": "mpls and mpls and ", "pppoe": "pppoes and "}
OPAQUE = (
    "snap",
    "cooked snap",
    "pseudowire",
    "bare pseudowire",
    "backbone",
    "vn-tag",
    "a-msdu",
    "padded radiotap",
    "802.11 with every field",
)


@pytest.mark.parametrize("name", [name for name in LINKS if name not in OPAQUE])
def test_filters_work_on_every_link_type(tmp_path, name):
    link_type, wrap = LINKS[name]
    packets = plain([udp(0, dport=53), udp(0, dport=54), udp(0, 9, "2001:db8::1", "2001:db8::2", dport=53)])
    capture = write_capture(tmp_path / "a.pcap", map(wrap, packets), link_type=link_type)
    flows = nidsmon.extract(capture, bpf=NEEDS_KEYWORD.get(name, "") + "udp port 53")
    assert (flows["dst_port"].tolist(), flows.attrs["summary"]["skipped"]) == ([53, 53], {"filtered": 1})


def test_a_filter_may_use_wireless_keywords(tmp_path):
    capture = write_capture(tmp_path / "a.pcap", [LINKS["radiotap"][1](udp(0))], link_type=127)
    assert [len(nidsmon.extract(capture, bpf=f"wlan type {kind}")) for kind in ("data", "mgt")] == [1, 0]


def test_a_filter_sees_the_outside_of_a_tunnel(tmp_path):
    capture = write_capture(tmp_path / "a.pcap", [vxlan(udp(0, dport=53))])
    assert [len(nidsmon.extract(capture, bpf=f"port {port}")) for port in (4789, 53)] == [1, 0]

"""The speed benchmark's generated capture, as independent readers see it."""

import shutil
import subprocess
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest
from scapy.layers.dns import DNS
from scapy.layers.inet import ICMP, IP, TCP, UDP
from scapy.layers.inet6 import ICMPv6EchoReply, IPv6
from scapy.layers.l2 import GRE, Dot1Q
from scapy.layers.ntp import NTPHeader
from scapy.layers.vxlan import VXLAN
from scapy.utils import RawPcapReader, rdpcap

from benchmarks.generate import write_capture
from benchmarks.traffic import packets as packet_stage
from benchmarks.traffic.mixes import OFFICE, Mix, Tunnel

PACKETS = 8_000
# Few names are quick to build, and even shares bring rare pairings, such as ping over IPv6, into a small capture.
SERVICES = tuple(replace(service, share=1) for service in OFFICE)
MIX = Mix(SERVICES, dns_names=100, ipv6_share=0.5, tunnels=tuple(Tunnel))


def generate(path: Path, packets: int = PACKETS, seed: int = 1) -> Path:
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packet_stage, "PACKETS_PER_BATCH", 1000)  # So that flows outlive their batch, as at full size.
        write_capture(path, MIX, packets, seed)
    return path


@pytest.fixture(scope="module")
def capture(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return generate(tmp_path_factory.mktemp("benchmark") / "capture.pcap")


@pytest.mark.parametrize("packets", [1, 5, PACKETS])
def test_has_exactly_the_asked_packets_whole_and_in_time_order(tmp_path: Path, packets: int) -> None:
    with RawPcapReader(str(generate(tmp_path / "capture.pcap", packets))) as reader:
        records = [record for _, record in reader]
    assert len(records) == packets
    assert all(record.caplen == record.wirelen >= 60 for record in records)
    assert all((first.sec, first.usec) <= (second.sec, second.usec) for first, second in pairwise(records))


def test_the_seed_decides_the_bytes(capture: Path, tmp_path: Path) -> None:
    assert generate(tmp_path / "same.pcap").read_bytes() == capture.read_bytes()
    assert generate(tmp_path / "other.pcap", seed=2).read_bytes() != capture.read_bytes()


def test_scapy_finds_the_protocols_of_the_mix(capture: Path) -> None:
    layers = {layer for packet in rdpcap(str(capture)) for layer in packet.layers()}
    assert layers >= {Dot1Q, IP, IPv6, TCP, UDP, ICMP, ICMPv6EchoReply, DNS, NTPHeader, GRE, VXLAN}


@pytest.mark.skipif(shutil.which("tshark") is None, reason="needs tshark")
def test_tshark_finds_nothing_wrong(capture: Path) -> None:
    verify_checksums = [f"-o{protocol}.check_checksum:TRUE" for protocol in ("ip", "tcp", "udp")]
    # tshark warns of every reset, and the mix has them on purpose.
    faults = "_ws.malformed || tcp.analysis.flags || (_ws.expert.severity >= warning && !(tcp.flags.reset == 1))"
    command = ["tshark", "-n", "-r", str(capture), *verify_checksums, "-Y", faults]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout == ""

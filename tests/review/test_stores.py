import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.all import ARP, BOOTP, DHCP, IP, UDP, rdpcap

import nidsmon
from nidsmon.capture.frames import SECOND
from nidsmon.flows.decode import Decoder
from nidsmon.flows.flow import FLOW
from nidsmon.flows.packets import IPV4_PREFIX
from nidsmon.flows.series import Series
from nidsmon.review import dossiers
from nidsmon.review.applications import ApplicationNamer
from nidsmon.review.evidence import Evidence, save_packets
from nidsmon.review.flows import FlowStore
from nidsmon.review.names import HostNames, NameStore
from nidsmon.schemas.extractor import Step
from tests import scenes
from tests.factories import Connection, Packet, batch, frame, pcap, random_traffic, write_capture
from tests.scenes import ATTACKER


def test_the_newest_flows_are_held_with_their_strongest_records():
    store, reports = FlowStore(np.dtype("i8"), capacity=4), np.zeros(9, FLOW)
    reports["id"] = [0, 1, 2, 3, 4, 5, 0, 3, 3]
    store.add(reports, np.arange(9), np.array([9, 0, 0, 0, 0, 0, 9, 2.0, 1.0]))
    places = store.newest_first()
    assert store.flows["id"][places].tolist() == [5, 4, 3, 2]
    assert (store.flows["ratio"][places].tolist(), store.rows[places].tolist()) == ([0, 0, 2, 0], [5, 4, 7, 2])


@pytest.mark.parametrize("slides", [False, True])
def test_a_series_is_bounded_and_keeps_a_spike(slides):
    series = Series(slides)
    for minute in range(1, 3000):
        series.add(np.array([minute * 60 * SECOND]), np.array([100 if minute == 2990 else 1]), minute * 60 * SECOND)
    curve = series.curve(100)
    assert len(curve.clocks) <= 100
    assert curve.highest.max() == 100
    assert (curve.counts.sum() < 100) if slides else (curve.counts.sum() == 2999)


def test_hosts_add_up_their_flows(session_of, tmp_path):
    capture = write_capture(tmp_path / "a.pcap", random_traffic(5, 200))
    hosts, flows = session_of(capture=capture).hosts, nidsmon.extract(capture)
    for host in hosts.described(hosts.ordered("address", False)):
        opened, served = flows[flows.src_ip == host["address"]], flows[flows.dst_ip == host["address"]]
        assert host["flows"] == len(opened) + len(served)
        assert host["peers"] == len({*opened.dst_ip, *served.src_ip})
        assert host["sent"] == opened.src_ip_bytes.sum() + served.dst_ip_bytes.sum()
        assert host["first_seen"] / SECOND == pytest.approx(pd.concat([opened, served]).start.min(), abs=1e-5)
    assert len(hosts) == 10


def observed(store, packets):
    frames = batch(packets)
    store.observe(Step(frames.data, frames.frames, Decoder().decode(frames), np.empty(0, FLOW), 0))
    return store


def dhcp(*options, **fields):
    message = BOOTP(chaddr=bytes.fromhex("0a0b0c0d0e0f"), **fields) / DHCP(options=[*options, "end"])
    return Packet(0, bytes(IP(src="0.0.0.0", dst="255.255.255.255") / UDP(sport=68, dport=67) / message))


def test_names_and_macs_come_from_dns_dhcp_and_arp():
    arp = Packet(0, bytes(ARP(hwsrc="02:00:00:00:00:09", psrc="0.0.0.9", pdst="0.0.0.1")), ethertype=0x0806)
    packets = [dhcp(("hostname", b"printer"), ("requested_addr", "0.0.0.7")), dhcp(yiaddr="0.0.0.7"), arp]
    packets += scenes.dns_answer(0, b"www.example.com", "0.0.0.7") + scenes.dns_answer(0, b"six\x1b.test", "::5")
    names = observed(NameStore(), packets)
    assert names.of(0, IPV4_PREFIX | 7) == HostNames("0a:0b:0c:0d:0e:0f", "printer", "www.example.com")
    assert names.of(0, IPV4_PREFIX | 9) == HostNames(mac="02:00:00:00:00:09")
    assert names.of(0, 5) == HostNames(dns="six\\x1b.test")
    assert names.of(0, 6) == HostNames()


@given(
    changes=st.dictionaries(st.integers(28, 300), st.sampled_from([0, 1, 12, 63, 0xC0, 0xFF])),
    length=st.integers(28, 320),
)
def test_mutated_messages_give_only_printable_names(changes, length):
    whole = [
        *scenes.dns_answer(0, b"x" * 60 + b"." + b"y" * 60 + b".z", "0.0.0.7"),
        dhcp(("hostname", b"h"), yiaddr="0.0.0.7"),
    ]
    damaged = [
        Packet(0, bytes(changes.get(at, value) for at, value in enumerate(each.data))[:length]) for each in whole
    ]
    names = observed(NameStore(), damaged).of(0, IPV4_PREFIX | 7)
    assert (names.dns + names.dhcp).isprintable()


def test_an_alert_keeps_its_flows_and_packets_when_the_stores_forget_them(session_of, tmp_path, monkeypatch):
    def shrink(session):
        session.flows = FlowStore(session.extractor.row_type, capacity=50)

    session = session_of(guesses := scenes.logins(), scenes.browsing(100), prepare=shrink)
    (dossier,) = session.dossiers.all()
    assert ATTACKER not in {flow["src_ip"] for flow in session.flows.described(session.flows.newest_first())}
    members = dossier.flows.described(dossier.flows.newest_first())
    assert [flow["src_port"] for flow in members] == list(range(30029, 30029 - dossier.alert.totals.flows, -1))

    monkeypatch.chdir(tmp_path)
    first, second = (save_packets(dossier.packets, "evidence")[0] for _ in range(2))
    assert (first.name, second.name, first.stat().st_mode & 0o077) == ("evidence.pcap", "evidence-2.pcap", 0)
    saved = [bytes(packet) for packet in rdpcap(first.name)]
    assert len(saved) == dossiers.MAX_PACKETS
    assert set(saved) <= {frame(packet) for packet in guesses}


def test_the_ring_gives_only_packets_that_it_still_holds_whole(session_of):
    ring, visits = Evidence(size=1 << 16), scenes.browsing()
    session_of(visits, prepare=lambda session: session.monitor.pipeline.observers.append(ring.observe))
    held = ring.packets_of(np.arange(200), 10_000)
    assert 200 < len(held) < 300
    assert [packet.data for packet in held] == [frame(packet) for packet in visits[-len(held) :]]
    assert ring.packets_of(np.arange(100), 10) == []


def test_dossiers_are_bounded_and_those_dealt_with_go_first(session_of, monkeypatch):
    monkeypatch.setattr(dossiers, "MAX_DOSSIERS", 3)
    scans = [scenes.port_scan(10 * n, 50, src=scenes.address(n)) for n in range(5)]
    hosts = [dossier.alert.host for dossier in session_of(*scans).dossiers.all()]
    assert hosts == [scenes.address(n) for n in (2, 3, 4)]


def test_nfstream_names_the_application_and_server_and_a_dead_helper_is_replaced():
    connection = Connection().open().client("PA", 42)
    request = connection.packets.pop()
    connection.packets.append(
        request._replace(data=request.data[:-42] + b"GET / HTTP/1.1\r\nHost: intranet.example\r\n\r\n")
    )
    namer = ApplicationNamer()
    assert namer.name(pcap(connection.packets)) == "HTTP (intranet.example)"
    assert "no answer" in namer.name(b"no capture")
    assert namer.name(pcap(connection.packets)) == "HTTP (intranet.example)"
    namer.close()

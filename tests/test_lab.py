"""The traffic lab: one short real recording, its isolation, and the guard on targets."""

import csv
import socket
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import pytest
from scapy.layers.dns import DNS
from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether
from scapy.utils import RawPcapReader

from captures.lab import recording
from captures.lab.attacks import SENT_ATTACKS, Attack, launch
from captures.lab.forged import FORGED_SYN_FLOOD
from captures.lab.lab import Lab
from captures.lab.labels import labels_path
from captures.lab.network import Host, LabError, Network, why_unavailable
from captures.lab.scenarios import plan_scenario
from captures.lab.site import plan_site

ATTACK_KINDS = {*SENT_ATTACKS, FORGED_SYN_FLOOD}
FEW = 12


class WatchedNetwork(Network):
    """Notes every host's routes just before teardown."""

    def __exit__(self, *exception):
        try:
            self.routes = {route.split()[0] for host in self.hosts.values() for route in routes_of(host)}
        finally:
            super().__exit__(*exception)


@dataclass
class Recorded:
    network: WatchedNetwork
    labels: list[dict[str, str]]
    packets: list[tuple[float, int, Ether]]  # time, wire length, frame


def routes_of(host):
    return host.run("ip", "route").splitlines()


def require_lab(*programs):
    if reason := why_unavailable(*programs):
        pytest.skip(reason)


def assert_gone(network):
    for host in network.hosts.values():
        assert not Path("/run/netns", host.namespace).exists()
        assert all(process.poll() is not None for process in host.processes)


def shortened(attack):
    count = 2_000_000 if attack.kind == "bulk-upload" else FEW
    return replace(attack, start=2, seconds=4, count=count, targets=attack.targets[:FEW])


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    require_lab(*recording.PROGRAMS)
    scenario = plan_scenario("attacks", network=1, seed=1, minutes=10)
    scenario = replace(scenario, seconds=12, attacks=[shortened(attack) for attack in scenario.attacks])
    output, network = tmp_path_factory.mktemp("lab") / "short.pcap.gz", WatchedNetwork(scenario.site.subnets)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recording, "Network", lambda subnets: network)
        recording.record(scenario, output)
    with RawPcapReader(str(output)) as reader:
        packets = [(meta.sec + meta.usec / 1e6, meta.wirelen, Ether(frame)) for frame, meta in reader]
    return Recorded(network, list(csv.DictReader(labels_path(output).read_text().splitlines())), packets)


def test_every_attack_and_twin_is_labelled(recorded):
    assert list(recorded.labels[0]) == ["kind", "is_attack", "source", "target", "start", "end", "count"]
    kinds = {flag: {row["kind"] for row in recorded.labels if row["is_attack"] == flag} for flag in "01"}
    assert kinds == {"1": ATTACK_KINDS, "0": {"backup", "monitoring", "mistyped-password"}}


def test_the_capture_holds_what_each_label_says(recorded):
    headers = [(time, length, frame[IP].src, frame[IP].dst) for time, length, frame in recorded.packets]
    for row in recorded.labels:
        lengths = [
            length
            for time, length, source, target in headers
            if float(row["start"]) <= time <= float(row["end"]) + 0.2
            and row["source"] in ("", source)
            and row["target"] in ("", target)
        ]
        seen = sum(lengths) if row["kind"] in ("backup", "bulk-upload") else len(lengths)
        assert seen >= int(row["count"]) > 0, row


def test_packets_are_in_order_and_seen_once(recorded):
    times = [time for time, _, _ in recorded.packets]
    assert times == sorted(times)
    flood = next(row for row in recorded.labels if row["kind"] == "syn-flood")
    sent = [frame for _, _, frame in recorded.packets if frame[IP].src == flood["source"]]
    assert sum(frame[TCP].flags == "S" for frame in sent) == FEW


def test_only_dns_keeps_its_payload(recorded):
    assert any(DNS in frame and frame[DNS].ancount for _, _, frame in recorded.packets)
    for _, wire_length, frame in recorded.packets:
        assert wire_length == 14 + frame[IP].len
        assert len(frame.original) == wire_length if DNS in frame else len(frame.original) <= 14 + 20 + 60


def test_the_lab_has_no_route_out_and_is_gone_afterwards(recorded):
    assert recorded.network.routes == set(recorded.network.subnets)
    assert_gone(recorded.network)


def test_an_interrupt_tears_the_network_down():
    require_lab()
    with pytest.raises(KeyboardInterrupt), Network() as network:
        network.add_host("host", "10.99.0.1").spawn("sleep", 60, stdin=subprocess.DEVNULL)
        raise KeyboardInterrupt
    assert_gone(network)


@pytest.mark.parametrize("kind", SENT_ATTACKS)
async def test_an_attack_refuses_a_target_outside_the_lab(kind):
    lab = Lab(plan_site(1), {"10.99.0.1": Host("never-made", "lab0")})
    with socket.create_server(("127.0.0.1", 0)) as own_server:
        address, port = own_server.getsockname()
        with pytest.raises(LabError, match="not one of the lab's own addresses"):
            await launch(lab, Attack(kind, "10.99.0.1", (address,), port, start=0, seconds=1, count=1), Random(0))
    assert not lab.labels.episodes


@pytest.mark.parametrize("minutes", [5, 10])
@pytest.mark.parametrize("seed", range(10))
def test_attacks_have_their_own_sources_and_fit_after_a_quiet_minute(seed, minutes):
    scenario = plan_scenario("attacks", network=seed, seed=seed, minutes=minutes)
    assert len({attack.source for attack in scenario.attacks}) == len(ATTACK_KINDS)
    assert all(60 <= attack.start <= scenario.seconds - attack.seconds for attack in scenario.attacks)
    assert scenario.site == plan_scenario("ordinary", network=seed, seed=seed + 1, minutes=minutes).site

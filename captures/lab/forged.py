"""The flood from forged sources. Its packets are only ever written to a file."""

from random import Random

from scapy.layers.inet import IP, TCP
from scapy.layers.l2 import Ether

from captures.lab.attacks import Attack
from captures.lab.internet import SUBNET
from captures.lab.lab import Lab
from captures.lab.labels import Episode
from captures.lab.pcap import Packet

FORGED_SYN_FLOOD = "forged-syn-flood"
MOST_SOURCES = 130_000  # what is left of the outside's subnet


def forge_syn_flood(lab: Lab, attack: Attack, recording_start: float, rng: Random) -> list[Packet]:
    """Label and return one SYN from each of `attack.count` outside addresses that no host has."""
    lab.require_own(attack.target)
    unused = [address for address in map(str, SUBNET.hosts()) if address not in lab.hosts]
    start = recording_start + attack.start
    end = start + attack.seconds
    ethernet = bytes(Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:04", type="IPv4"))
    packets = []
    for source in rng.sample(unused, attack.count):
        addressing = IP(src=source, dst=attack.target, ttl=54, id=rng.getrandbits(16))
        syn = TCP(sport=rng.randint(1024, 65535), dport=attack.port, seq=rng.getrandbits(32), window=1024)
        frame = ethernet + bytes(addressing / syn)
        packets.append(Packet(int(rng.uniform(start, end) * 1e6), len(frame), frame))
    lab.labels.episodes.append(Episode(attack.kind, True, "", attack.target, start, end, attack.count))
    return packets

"""Attacks and their harmless twins, as lists of packets for capture files. Nothing here is ever sent."""

import struct
from ipaddress import IPv4Address, ip_address
from pathlib import Path

from tests.factories import Connection, icmp, in_time_order, ip, tcp, udp, web_visit

CAPTURES = Path(__file__).parents[1] / "captures"
DEMO, RECORDED = CAPTURES / "demo.pcap.gz", CAPTURES / "recorded"
ATTACKER, VICTIM, OUTSIDE = "10.0.0.66", "10.0.0.5", "203.0.113.9"


def address(number, first="10.1.0.1"):
    return str(IPv4Address(first) + number)


def browsing(time=0, seconds=60, visits=200):
    return in_time_order(
        *(
            web_visit(
                time + seconds * n / visits,
                400,
                1200,
                src=address(n % 20),
                dst=address(n % 31, "198.18.0.1"),
                sport=20000 + n,
            )
            for n in range(visits)
        )
    )


def port_scan(time=0, ports=1000, gap=0.001, src=ATTACKER, dst=VICTIM):
    probes = (Connection(time + gap * n, src, dst, 50000, n + 1).client("S").server("RA") for n in range(ports))
    return in_time_order(*(probe.packets for probe in probes))


def sweep(time=0, hosts=100, gap=0.01, port=445):
    return [tcp(time + gap * n, src=ATTACKER, dst=address(n), dport=port) for n in range(hosts)]


def ping_sweep(time=0, hosts=100, gap=0.05):
    requests = [icmp(time + gap * n, 8, src=ATTACKER, dst=address(n)) for n in range(hosts)]
    return in_time_order(
        requests, [icmp(time + gap * n + 0.001, 0, src=address(n), dst=ATTACKER) for n in range(hosts)]
    )


def forged_flood(time=0, sources=30_000, seconds=10, flags="S"):
    return [
        tcp(time + seconds * n / sources, flags, src=address(7 * n, "100.0.0.1"), dst=VICTIM, sport=1024 + n % 60000)
        for n in range(sources)
    ]


def reflected_flood(time=0, sources=3000):
    return [udp(time + n / 1000, 1200, address(n, "100.0.0.1"), VICTIM, 123, 4444) for n in range(sources)]


def udp_flood(time=0, packets=5000, seconds=5):
    return [udp(time + seconds * n / packets, 500, ATTACKER, VICTIM) for n in range(packets)]


def ping_flood(time=0, packets=3000):
    requests = [icmp(time + n / 1000, 8, src=ATTACKER, dst=VICTIM) for n in range(packets)]
    return in_time_order(requests, [icmp(n.time + 0.0001, 0, src=VICTIM, dst=ATTACKER) for n in requests])


def web_flood(time=0, requests=3000, seconds=30):
    times = (time + seconds * n / requests for n in range(requests))
    return in_time_order(*(web_visit(at, src=ATTACKER, dst=VICTIM, sport=10000 + n) for n, at in enumerate(times)))


def logins(time=0, connections=30, gap=2, dst=VICTIM):
    sessions = (Connection(time + gap * n, ATTACKER, dst, 30000 + n, 22) for n in range(connections))
    return in_time_order(*(session.open().talk(1400, 1300).talk(200, 100).close().packets for session in sessions))


def upload(time=0, megabytes=100, dst=OUTSIDE, src=ATTACKER):
    connection = Connection(time, src, dst, 45000, 443, step=0.01).open()
    for _ in range(megabytes * 16):
        connection.client("PA", 62_500).server("A")
    return connection.close().packets


def look_up(time, name, sport=40000, src=ATTACKER):
    question = b"".join(bytes([len(label)]) + label.encode() for label in name.split(".")) + b"\0\0\1\0\1"
    message = struct.pack("!HHH6x", 1, 0x0100, 1) + question
    query = ip(time, 17, struct.pack("!HHH2x", sport, 53, 8 + len(message)) + message, src, VICTIM)
    return [query, udp(time + 0.001, 80, VICTIM, src, 53, sport)]


def dns_answer(time, name, address, client=ATTACKER):
    """`name` is bytes, and may hold anything."""
    question = b"".join(bytes([len(label)]) + label for label in name.split(b".")) + b"\0\0\1\0\1"
    alias = struct.pack("!HHHIH", 0xC00C, 5, 1, 60, 6) + b"\3cdn\xc0\x0c"
    packed = ip_address(address).packed
    answer = struct.pack("!HHHIH", 0xC00C, 1 if len(packed) == 4 else 28, 1, 60, len(packed)) + packed
    message = struct.pack("!HHHH4x", 1, 0x8180, 1, 2) + question + alias + answer
    return [ip(time, 17, struct.pack("!HHH2x", 53, 40000, 8 + len(message)) + message, VICTIM, client)]


def traceroute(time=0):
    return [udp(time + n / 20, 32, ATTACKER, OUTSIDE, 50000 + n, 33434 + n) for n in range(90)]

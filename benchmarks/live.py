"""Packets lost by `watch`, with and without its dashboard, and by nfstream, at the top speed of tcpreplay. Needs root.

Two test hosts share a veth and have no other link. The packets go from the one's own addresses to the other's.

python -m benchmarks.live
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

from benchmarks.dashboard import Terminal
from benchmarks.speed_report import markdown_table
from benchmarks.traffic.frames import FILE_HEADER
from captures.lab.network import Host, Network, exit_on_signals, stop, why_unavailable
from nidsmon.capture.interface import BUFFER_BYTES

SENDERS, TARGET = [f"10.99.0.{number}" for number in range(2, 202)], "10.99.0.1"
LOADS = {"Long flows": (10_000, 200), "40 packets a flow": (40, 64), "4 packets a flow": (4, 64)}  # And frame bytes.
PORT, MOST_SECONDS = 9000, 30
NFSTREAM_SCRIPT = f"""
import sys
from nfstream import NFStreamer
for flow in NFStreamer(sys.argv[1], n_dissections=0, idle_timeout=3, socket_buffer_size={BUFFER_BYTES}):
    if flow.dst_port == {PORT}:
        print(flow.bidirectional_packets, flush=True)
"""


def write_load(path: Path, packets: int, per_flow: int, frame_bytes: int, port: int = PORT) -> None:
    """UDP, with 100 flows going on at a time. No host has the frames' MAC address, so nothing answers."""
    numbers = np.arange(packets)
    flows = numbers // (100 * per_flow) * 100 + numbers % 100
    fields = [("header", "<u4", 4), ("ethernet", ">u2", 7), ("ip", ">u2", 10), ("udp", ">u2", 4)]
    records = np.zeros(packets, [*fields, ("payload", "u1", frame_bytes - 42)])
    records["header"] = 1, 0, frame_bytes, frame_bytes
    records["ethernet"] = 0x0200, 0, 1, 0x0200, 0, 2, 0x0800
    records["ip"] = 0x4500, frame_bytes - 14, 0, 0, 0x4011, 0, 0x0A63, 0, 0x0A63, 1
    records["ip"][:, 7] = 2 + flows % len(SENDERS)
    records["udp"] = 0, port, frame_bytes - 34, 0
    records["udp"][:, 0] = 10_000 + flows // len(SENDERS)
    path.write_bytes(FILE_HEADER + records.tobytes())


def linked_hosts(network: Network) -> tuple[Host, Host]:
    sender, target = network.add_unplugged_host("sender", *SENDERS), network.add_unplugged_host("target", TARGET)
    peer = ["peer", "name", target.interface, "netns", target.namespace]
    sender.run("ip", "link", "add", sender.interface, "type", "veth", *peer)
    for host in (sender, target):
        network.configure(host)
    return sender, target


def send(sender: Host, load: Path) -> tuple[int, float]:
    """The packets sent, and how many a second."""
    report = sender.run("tcpreplay", "--topspeed", "-K", f"--duration={MOST_SECONDS}", "-i", sender.interface, load)
    sent, rate = (re.findall(pattern, report)[-1] for pattern in (r"Successful packets:\s+(\d+)", r"([\d.]+) pps"))
    return int(sent), float(rate)


def nidsmon_loss(sender: Host, target: Host, load: Path, *options: str) -> list[str]:
    summary, results = load.with_suffix(".json"), []
    terminal = Terminal("watch", "-i", target.interface, "--summary", summary, *options, prefix=target.command())
    terminal.answer("", "Overview|Scoring")
    terminal.rest(2)
    sending = threading.Thread(target=lambda: results.append(send(sender, load)))
    sending.start()
    while sending.is_alive():
        terminal.rest(0.2)
    terminal.rest(1)
    terminal.quit()
    return cells(*results[0], json.loads(summary.read_text())["packets"])


def nfstream_loss(sender: Host, target: Host, load: Path) -> list[str]:
    """Its flows expire only as packets come, so a trickle follows the load until it reports no more."""
    write_load(trickle := load.with_name("trickle.pcap"), 1000, 10, 64, PORT + 1)
    with (counts := load.with_suffix(".txt")).open("w") as output:
        meter = target.spawn(
            sys.executable, "-c", NFSTREAM_SCRIPT, target.interface, stdout=output, stderr=subprocess.DEVNULL
        )
    time.sleep(3)
    sent, size = send(sender, load), -1
    while size != (size := counts.stat().st_size):
        sender.run("tcpreplay", "--pps=200", "-i", sender.interface, trickle)
    stop(meter)
    return cells(*sent, sum(map(int, counts.read_text().split())))


def cells(sent: int, rate: float, seen: int) -> list[str]:
    return [f"{rate:,.0f}", f"{sent - seen:,} ({1 - seen / sent:.1%})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--packets", type=int, default=3_000_000, choices=range(1, 20_000_001), metavar="N")
    packets, rows = parser.parse_args().packets, []
    if reason := why_unavailable("tcpreplay"):
        sys.exit(reason)
    exit_on_signals()
    with Network() as network, tempfile.TemporaryDirectory() as folder:
        sender, target = linked_hosts(network)
        for name, shape in LOADS.items():
            write_load(load := Path(folder, "load.pcap"), packets, *shape)
            ours = [*nidsmon_loss(sender, target, load), *nidsmon_loss(sender, target, load, "--headless")]
            rows.append([name, *ours, *nfstream_loss(sender, target, load)])
    headings = [f"{packets:,} packets"]
    for meter in ("the dashboard", "a headless watch", "nfstream"):
        headings += [f"Offered to {meter}, a second", "Lost"]
    print(*markdown_table(headings, rows), sep="\n")


if __name__ == "__main__":
    main()

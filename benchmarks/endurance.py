"""The monitor's own memory over a long run, with every output on.

python -m benchmarks.endurance weeks   # Two weeks of generated traffic, through a pipe
python -m benchmarks.endurance soak    # 20 minutes on a veth between two test hosts. Needs root
"""

import argparse
import gzip
import json
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.dashboard import NIDSMON, Terminal
from benchmarks.generate import write_capture
from benchmarks.live import SENDERS, TARGET, linked_hosts, write_load
from benchmarks.measure import own_bytes
from benchmarks.speed_report import markdown_table
from benchmarks.traffic.frames import FILE_HEADER, FIRST_SECOND
from benchmarks.traffic.mixes import MIXES
from captures.lab.network import Network, exit_on_signals, stop, why_unavailable

DEMO = Path(__file__).parents[1] / "captures" / "demo.pcap.gz"
HOUR, OFFICE_SECONDS, OFFICE_PACKETS = 3600, 3000, 250_000
SOAK_RATE, SOAK_STEPS = 6000, 10  # Packets a second, 4 to a flow.
_RECORD_HEADER, _ETHERTYPE, _IPV4_ENDS = 16, 12, (26, 30)
# It answers the webhook, on the monitor's own loopback.
WEBHOOK_SERVER = """
from http.server import *
class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"])); self.send_response_only(204); self.end_headers()
HTTPServer(("127.0.0.1", 8080), Handler).serve_forever()
"""


def outputs(folder: Path, period: str) -> list[str]:
    folder.mkdir()
    files = {"alerts": "alerts.json", "flows": "flows.parquet", "summary": "summary.json", "report": "report.html"}
    options = ["--eve", "/dev/null", "--rotate", period, "--keep", "3", "--model", "generic", "--device", "cpu"]
    return options + [part for option, name in files.items() for part in (f"--{option}", str(folder / name))]


def outcome(folder: Path) -> str:
    summary = json.loads((folder / "summary.json").read_text())
    return json.dumps({key: summary[key] for key in ("packets", "flows", "alerts", "dropped", "lost", "overflows")})


class Loop:
    """A capture's records, again and again: at another time, and between other IPv4 hosts."""

    def __init__(self, content: bytes) -> None:
        starts, at = [], len(FILE_HEADER)
        while at < len(content):
            starts.append(at - len(FILE_HEADER))
            at += _RECORD_HEADER + struct.unpack_from("<I", content, at + 8)[0]
        self._data = np.frombuffer(content, np.uint8, offset=len(FILE_HEADER)).copy()
        self._stamps = np.array(starts)[:, None] + np.arange(4)
        self._seconds = self._data[self._stamps].view("<u4") - self._data[:4].view("<u4")
        frames = np.array(starts) + _RECORD_HEADER
        ipv4 = frames[(self._data[frames + _ETHERTYPE] == 8) & (self._data[frames + _ETHERTYPE + 1] == 0)]
        self._second_octets = np.concatenate([ipv4 + end + 1 for end in _IPV4_ENDS])

    def again(self, second: int) -> NDArray[np.uint8]:
        self._data[self._stamps] = (self._seconds + second).astype("<u4").view(np.uint8)
        self._data[self._second_octets] += 1
        return self._data


def weeks(folder: Path, days: int = 14) -> Iterator[str]:
    """Each hour has the office mix and then the demo's three attacks."""
    write_capture(folder / "office.pcap", replace(MIXES["office"], seconds=OFFICE_SECONDS), OFFICE_PACKETS, seed=1)
    office, attacks = Loop((folder / "office.pcap").read_bytes()), Loop(gzip.decompress(DEMO.read_bytes()))
    command, sizes = [*NIDSMON, "replay", "-", *outputs(folder / "out", "1h")], []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as monitor:
        assert monitor.stdin
        monitor.stdin.write(FILE_HEADER)
        for hour in range(days * 24):
            monitor.stdin.write(office.again(FIRST_SECOND + hour * HOUR).data)
            monitor.stdin.write(attacks.again(FIRST_SECOND + hour * HOUR + OFFICE_SECONDS + 200).data)
            sizes.append(own_bytes(monitor.pid))
    peaks = [f"{size / 1e6:.0f}" for size in np.reshape(sizes, (days, 24)).max(1)]
    yield from markdown_table(["Day", *map(str, range(1, days + 1))], [["Own MB", *peaks]])
    yield outcome(folder / "out")


def soak(folder: Path, minutes: int = 20) -> Iterator[str]:
    """A headless monitor and a dashboard see the same steady load, and a port scan from a new source in each step."""
    if reason := why_unavailable("tcpreplay", "nmap"):
        sys.exit(reason)
    exit_on_signals()
    write_load(load := folder / "load.pcap", SOAK_RATE * 60 * minutes, 4, 64)
    with Network() as network:
        sender, target = linked_hosts(network)
        target.spawn(sys.executable, "-c", WEBHOOK_SERVER)
        watch = ["watch", "-i", target.interface, "--webhook", "http://127.0.0.1:8080/"]
        headless = target.spawn(*NIDSMON, *watch, *outputs(folder / "headless", "1m"), stdout=subprocess.DEVNULL)
        dashboard = Terminal(*watch, *outputs(folder / "dashboard", "1m"), prefix=target.command())
        target.processes.append(dashboard.process)
        dashboard.answer("", "Overview")
        replay = [
            "tcpreplay",
            f"--pps={SOAK_RATE}",
            f"--duration={60 * minutes}",
            "--timer=nano",
            "-i",
            sender.interface,
        ]
        sender.spawn(*replay, load, stdout=subprocess.DEVNULL)
        started, sizes = time.monotonic(), []
        for step in range(1, SOAK_STEPS + 1):
            sender.run("nmap", "-n", "-Pn", "-sS", "--host-timeout", "20s", "-S", SENDERS[step], "-e", "lab0", TARGET)
            dashboard.rest(started + step * 60 * minutes / SOAK_STEPS - time.monotonic())
            sizes.append([f"{own_bytes(process.pid) / 1e6:.0f}" for process in (headless, dashboard.process)])
        dashboard.quit()
        stop(headless)
    names, headings = (
        ("headless", "dashboard"),
        [str(step * minutes // SOAK_STEPS) for step in range(1, SOAK_STEPS + 1)],
    )
    rows = [[f"{name}, own MB", *each] for name, each in zip(names, zip(*sizes, strict=True), strict=True)]
    yield from markdown_table(["Minute", *headings], rows)
    yield from (outcome(folder / name) for name in names)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", choices=["weeks", "soak"])
    run = weeks if parser.parse_args().run == "weeks" else soak
    subprocess.run([*NIDSMON, "demo", "--headless"], capture_output=True, check=True)  # Compiles.
    with tempfile.TemporaryDirectory(prefix="nidsmon-endurance-") as folder:
        print(*run(Path(folder)), sep="\n")


if __name__ == "__main__":
    main()

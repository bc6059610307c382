"""Formats the speed benchmark's results as Markdown."""

import os
import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.contenders import C_PEERS, NFSTREAM, Contender, versions
from benchmarks.measure import MEMORY_NOTE, Measurement

HEADINGS = ("Command", "Runs", "Seconds", "Million packets/s", "Flows", "Peak MB", "× nfstream", "× faster C peer")
NOTES = (
    "Seconds are the median wall time of the whole command, start-up included, with the capture in the page cache.",
    "Above 1 ×, a command is faster than that peer. The C peers are nfpcapd and Argus.",
    "Flow counts differ by design: nfpcapd counts each direction, and each tool has its own timeouts.",
    MEMORY_NOTE,
)


@dataclass
class Result:
    measurements: list[Measurement] = field(default_factory=list)
    packet_counts: list[int] = field(default_factory=list)
    flows: int = 0
    problem: str | None = None

    @property
    def seconds(self) -> float | None:
        return None if self.problem else median(measurement.seconds for measurement in self.measurements)


def report(capture: Path, packets: int, results: dict[Contender, Result]) -> str:
    fastest_c_peer = min(filter(None, (results[peer].seconds for peer in C_PEERS)), default=None)
    baselines = [results[NFSTREAM].seconds, fastest_c_peer]
    rows = [[contender.label, *_cells(result, packets, baselines)] for contender, result in results.items()]
    return "\n".join(
        [
            *setting(capture, packets),
            "- Versions: " + ", ".join(f"{name} {version or 'missing'}" for name, version in versions().items()),
            "",
            *markdown_table(HEADINGS, rows),
            "",
            *(f"- {note}" for note in NOTES),
        ]
    )


def setting(capture: Path, packets: int) -> list[str]:
    return [
        f"- Capture: `{capture.name}`, {packets:,} packets, {capture.stat().st_size / 1e6:,.0f} MB",
        f"- Machine: {_cpu_model()}, {len(os.sched_getaffinity(0))} cores, Python {platform.python_version()}",
    ]


def markdown_table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (headings, ["---"] + ["---:"] * (len(headings) - 1), *rows)]


def _cells(result: Result, packets: int, baselines: list[float | None]) -> list[str]:
    seconds = result.seconds
    if seconds is None:
        return ["0", str(result.problem).replace("|", r"\|"), *["-"] * (len(HEADINGS) - 3)]
    return [
        str(len(result.measurements)),
        f"{seconds:.2f}",
        f"{packets / seconds / 1e6:.2f}",
        f"{result.flows:,}",
        f"{max(measurement.peak_bytes for measurement in result.measurements) / 1e6:,.0f}",
        *(f"{baseline / seconds:.2f}" if baseline else "-" for baseline in baselines),
    ]


def _cpu_model() -> str:
    match = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return match[1] if match else platform.machine()

"""The commands that the speed benchmark times, and how to read what each one counted.

Each runs in an empty folder of its own, so its outputs have plain relative names.
"""

import json
import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from subprocess import run

from benchmarks.measure import CommandFailed

CAPTURE = "CAPTURE"  # In a command, stands for the capture's path.
SEARCH_PATH = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", ""), "/usr/sbin"])

# Longer than a generated capture: no status records and no file rotation, so the least to write.
LONG_INTERVAL = "3600"

API_SCRIPT = "import sys, nidsmon; print(len(nidsmon.extract(sys.argv[1])))"
ASSEMBLED_SCRIPT = f"""
import runpy, sys
sys.path.append({str(Path(__file__).parents[1])!r})
runpy.run_module("benchmarks.assembled", run_name="__main__")
"""
NFSTREAM_SCRIPT = """
import sys
from nfstream import NFStreamer
flows = packets = 0
for flow in NFStreamer(source=sys.argv[1], n_dissections=0, statistical_analysis=False, decode_tunnels=False):
    flows += 1
    packets += flow.bidirectional_packets
print(flows, packets)
"""


@dataclass(frozen=True)
class Counts:
    flows: int
    packets: int | None  # None where the command does not tell.


@dataclass(frozen=True)
class Contender:
    label: str
    command: tuple[str, ...]
    read_counts: Callable[[Path, str], Counts]  # From its folder and its standard output; not timed.
    package: str | None = None
    count_program: str | None = None
    most_runs: int | None = None

    def missing(self) -> list[str]:
        programs = [name for name in (self.command[0], self.count_program) if name and not find_program(name)]
        return programs or ([self.package] if self.package and not _package_version(self.package) else [])

    def command_for(self, capture: Path) -> list[str]:
        program, *arguments = self.command
        path = str(capture.resolve())
        return [find_program(program) or program, *(path if word == CAPTURE else word for word in arguments)]


def find_program(name: str) -> str | None:
    return shutil.which(name, path=SEARCH_PATH)


def versions() -> dict[str, str | None]:
    return {
        "nidsmon": _package_version("nidsmon"),
        "nfstream": _package_version("nfstream"),
        "Argus": _program_version("argus", "-X", "-h"),
        "nfpcapd": _program_version("nfpcapd", "-V"),
    }


def _package_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def _program_version(name: str, *arguments: str) -> str | None:
    return _search(r"Version:? (\d[\d.]*)", _output_of(name, *arguments))[0] if find_program(name) else None


def _output_of(name: str, *arguments: str | Path) -> str:
    result = run([find_program(name) or name, *arguments], capture_output=True, text=True, check=False)
    return result.stdout + result.stderr


def _search(pattern: str, text: str) -> tuple[str, ...]:
    match = re.search(pattern, text, re.DOTALL)
    if match is None:
        raise CommandFailed(f"unexpected output: {text[-200:]!r}")
    return match.groups()


def _summary_counts(folder: Path, _: str) -> Counts:
    summary = json.loads((folder / "summary.json").read_text())
    return Counts(summary["flows"], summary["packets"])


def _api_counts(_: Path, output: str) -> Counts:
    return Counts(int(_search(r"(\d+)\s*$", output)[0]), None)


def _nfstream_counts(_: Path, output: str) -> Counts:
    return Counts(*map(int, _search(r"(\d+) (\d+)\s*$", output)))


def _argus_counts(folder: Path, _: str) -> Counts:
    totals = _output_of("racount", "-X", "-r", folder / "flows.argus")
    return Counts(*map(int, _search(r"sum\s+(\d+)\s+(\d+)", totals)))


def _nfpcapd_counts(folder: Path, _: str) -> Counts:
    files = [_output_of("nfdump", "-I", "-r", path) for path in folder.glob("nfcapd.*")]
    totals = [_search(r"Flows: (\d+).*Packets: (\d+)", text) for text in files]
    return Counts(sum(int(flows) for flows, _ in totals), sum(int(packets) for _, packets in totals))


def _nidsmon(label: str, subcommand: str, *options: str) -> Contender:
    return Contender(label, ("nidsmon", subcommand, CAPTURE, *options, "--summary", "summary.json"), _summary_counts)


NIDSMON = (
    _nidsmon("`nidsmon extract` to Parquet", "extract", "-o", "flows.parquet"),
    _nidsmon("`nidsmon extract --schema nsl-kdd` to Parquet", "extract", "-o", "flows.parquet", "--schema", "nsl-kdd"),
    _nidsmon("`nidsmon replay --headless`", "replay", "--headless", "--alerts", "alerts.json"),
    Contender("`nidsmon.extract()` in Python", (sys.executable, "-c", API_SCRIPT, CAPTURE), _api_counts, "nidsmon"),
)
NFSTREAM = Contender(
    "nfstream", (sys.executable, "-c", NFSTREAM_SCRIPT, CAPTURE), _nfstream_counts, "nfstream", most_runs=1
)
C_PEERS = (
    # -X drops the system's configuration, and with it any listening port.
    Contender(
        "Argus",
        ("argus", "-X", "-S", LONG_INTERVAL, "-r", CAPTURE, "-w", "flows.argus"),
        _argus_counts,
        count_program="racount",
        most_runs=1,
    ),
    # -B starts with an eighth of the default flow cache, which is quicker to set up and grows when needed.
    Contender(
        "nfpcapd",
        ("nfpcapd", "-B", "65536", "-t", LONG_INTERVAL, "-r", CAPTURE, "-w", "."),
        _nfpcapd_counts,
        count_program="nfdump",
    ),
)
CONTENDERS = (*NIDSMON, NFSTREAM, *C_PEERS)
ASSEMBLED = tuple(
    Contender(
        f"{meter}, then the plain layers",
        (sys.executable, "-c", ASSEMBLED_SCRIPT, meter.lower(), CAPTURE),
        _api_counts,
        most_runs=1,
    )
    for meter in ("Argus", "nfstream")
)

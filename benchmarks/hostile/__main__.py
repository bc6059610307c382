"""Replays hostile captures at a tenth of their size and in full. A run that passes 1 GB of its own memory is killed.

python -m benchmarks.hostile [LOAD...]
"""

import argparse
import json
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.hostile.captures import LOADS, write_load
from benchmarks.measure import CommandFailed, Measurement, measure
from benchmarks.speed_report import markdown_table

CAP_BYTES = 1e9


def replay(folder: Path, load: str, count: int) -> Measurement:
    with ProcessPoolExecutor(1) as pool:  # A child's peak starts at its parent's size.
        pool.submit(write_load, folder / "load.pcap", load, count).result()
    (folder / "eve.json").unlink(missing_ok=True)
    options = ["--model", "generic", "--device", "cpu", "--alerts", "eve.json", "--summary", "summary.json"]
    return measure([sys.executable, "-m", "nidsmon", "replay", "load.pcap", *options], folder, most_own_bytes=CAP_BYTES)


def cells(folder: Path, load: str) -> list[str]:
    count = LOADS[load][1]
    try:
        tenth, whole = (replay(folder, load, count // part) for part in (10, 1))
    except CommandFailed as error:
        return [load, f"{count:,}", "", "", "", "", "", str(error)]
    summary = json.loads((folder / "summary.json").read_text())
    seconds = [f"{run.seconds:.1f}" for run in (tenth, whole)]
    memory = [f"{size / 1e6:,.0f}" for size in (whole.peak_own_bytes, whole.peak_bytes)]
    costs = ", ".join(f"{cost:,} {name}" for name, cost in summary["overflows"].items())
    return [load, f"{count:,}", *seconds, *memory, f"{summary['alerts']:,}", costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("loads", nargs="*", choices=LOADS, metavar="LOAD", help=", ".join(LOADS))
    loads = parser.parse_args().loads or LOADS
    with tempfile.TemporaryDirectory(prefix="nidsmon-hostile-") as name:
        replay(Path(name), "port-scan", 10)  # Compiles.
        rows = [cells(Path(name), load) for load in loads]
    headings = ["Load", "Size", "A tenth, s", "All, s", "Own MB", "Resident MB", "Alerts", "Counted"]
    print(*markdown_table(headings, rows), sep="\n")


if __name__ == "__main__":
    main()

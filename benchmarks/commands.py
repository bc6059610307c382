"""Times start-up, growth, and what else users call, on a small input and a large one.

python -m benchmarks.commands [--packets N] [--seed N]
"""

import argparse
import gzip
import os
import shutil
import sys
import tempfile
from pathlib import Path
from statistics import median

from benchmarks.capture_options import add_capture_options
from benchmarks.measure import Measurement, measure
from benchmarks.speed import REPOSITORY, generated_capture, warm_page_cache
from benchmarks.speed_report import markdown_table

DEMO = REPOSITORY / "captures" / "demo.pcap.gz"

# IN is the capture. Each command may read what an earlier one wrote.
COMMANDS = {
    "`extract` to Parquet": "extract IN -o flows.parquet",
    "`extract` to CSV": "extract IN -o flows.csv",
    "`extract` to JSON Lines": "extract IN -o flows.jsonl",
    "`extract --schema nsl-kdd --labels` to CSV": "extract IN --schema nsl-kdd --labels labels.csv -o kdd.csv",
    "`replay`": "replay IN",
    "`replay --flows` to CSV": "replay IN --flows scored.csv",
    "`baseline`": "baseline IN -o site",
    "`score` that CSV with the model `nsl-kdd`": "score kdd.csv --model nsl-kdd -o scores.parquet",
    "`evaluate` on it": "evaluate kdd.csv --model nsl-kdd",
    "`train` on it": "train kdd.csv -o trained",
}
LABELS = "port,label\n22,ssh\n"


def nidsmon(folder: Path, *arguments: object) -> Measurement:
    return measure([sys.executable, "-m", "nidsmon", *map(str, arguments)], folder)


def start_up(folder: Path) -> list[list[str]]:
    """The first run fills an empty cache, which the later ones use."""
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    first = nidsmon(folder, "replay", DEMO).seconds
    works = {
        '`python -c "import torch"`': lambda: measure([sys.executable, "-c", "import torch"], folder),
        "`nidsmon --help`": lambda: nidsmon(folder, "--help"),
        "`nidsmon replay` of the demo capture": lambda: nidsmon(folder, "replay", DEMO),
    }
    rounds = [[work().seconds for work in works.values()] for _ in range(5)]
    times = dict(zip(works, map(median, zip(*rounds, strict=True)), strict=True))
    times["The same on the first run, which compiles"] = first
    torch = next(iter(times.values()))
    return [[label, f"{seconds:.2f}", f"{seconds / torch:.2f}"] for label, seconds in times.items()]


def run_commands(folder: Path, capture: Path) -> list[Measurement]:
    warm_page_cache(capture)
    lines = ([capture if word == "IN" else word for word in line.split()] for line in COMMANDS.values())
    return [nidsmon(folder, *line, *["--force"] * (line[0] != "evaluate")) for line in lines]


def gzip_line(folder: Path, capture: Path) -> str:
    with capture.open("rb") as plain, gzip.open(packed := folder / "capture.pcap.gz", "wb", 1) as output:
        shutil.copyfileobj(plain, output)
    own, peer = nidsmon(folder, "extract", packed, "-o", "gz.parquet"), measure(["gzip", "-t", str(packed)], folder)
    return f"`extract` of the smaller capture in gzip takes {own.seconds:.2f} s, and `gzip -t` {peer.seconds:.2f} s."


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_capture_options(parser)
    options = parser.parse_args()
    sizes = (options.packets // 10, options.packets)
    small, large = (generated_capture(options.mix, packets, options.seed) for packets in sizes)
    with tempfile.TemporaryDirectory(prefix="nidsmon-commands-") as name:
        folder = Path(name)
        (folder / "labels.csv").write_text(LABELS)
        print(*markdown_table(["Start-up", "Seconds", "× torch"], start_up(folder)), "", sep="\n", flush=True)
        run_commands(folder, DEMO)  # Compiles the rest.
        rows = [
            [label, *(f"{run.seconds:.2f} s, {run.peak_bytes / 1e6:,.0f} MB" for run in pair)]
            for label, *pair in zip(COMMANDS, run_commands(folder, small), run_commands(folder, large), strict=True)
        ]
        print(*markdown_table(["Command", *(f"{size:,} packets" for size in sizes)], rows), "", sep="\n")
        print(gzip_line(folder, small))


if __name__ == "__main__":
    main()

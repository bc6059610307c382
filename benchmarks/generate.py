"""Writes a seeded pcap of synthetic traffic for the speed benchmark.

python -m benchmarks.generate --packets 10000000 --seed 1 -o FILE.pcap
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.capture_options import add_capture_options, default_capture
from benchmarks.traffic.flows import draw_flows
from benchmarks.traffic.frames import FILE_HEADER, pcap_records
from benchmarks.traffic.mixes import MIXES, Mix
from benchmarks.traffic.packets import packets_in_time_order
from benchmarks.traffic.payloads import Payloads

PACKETS_PER_WRITE = 20_000
DISK_BYTES_PER_PACKET = 1100  # A little above the mean of the mix with the largest packets.


def write_capture(path: Path, mix: Mix, packets: int, seed: int) -> pd.DataFrame:
    """Writes exactly that many packets and returns their flows."""
    random = np.random.default_rng(seed)
    flows = draw_flows(mix, packets, random)
    payloads = Payloads(mix.dns_names, random)
    # The benchmark reuses any capture it finds, so an interrupted one must not get the final name.
    unfinished = path.with_name(path.name + ".part")
    try:
        with unfinished.open("wb") as file:
            file.write(FILE_HEADER)
            for batch in packets_in_time_order(flows, payloads, random):
                for first in range(0, len(batch), PACKETS_PER_WRITE):
                    file.write(pcap_records(batch.iloc[first : first + PACKETS_PER_WRITE], flows, payloads))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
    return flows


def describe(path: Path, flows: pd.DataFrame) -> str:
    lengths = flows["packets"]
    return (
        f"{path}: {lengths.sum():,} packets, {path.stat().st_size:,} bytes, {len(flows):,} flows "
        f"(packets per flow: median {lengths.median():.0f}, mean {lengths.mean():.1f}, most {lengths.max():,})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add_capture_options(parser)
    parser.add_argument("-o", "--output", type=Path, help="default: a file in benchmarks/data/")
    options = parser.parse_args()
    if options.seed < 0:
        parser.error("--seed must not be negative")
    path = options.output or default_capture(options.mix, options.packets, options.seed)
    if path.exists():
        parser.error(f"{path} exists already")
    path.parent.mkdir(parents=True, exist_ok=True)
    needed_bytes = options.packets * DISK_BYTES_PER_PACKET
    if shutil.disk_usage(path.parent).free < needed_bytes:
        parser.error(f"{path.parent} needs {needed_bytes / 1e9:.1f} GB free")
    print(describe(path, write_capture(path, MIXES[options.mix], options.packets, options.seed)))


if __name__ == "__main__":
    main()

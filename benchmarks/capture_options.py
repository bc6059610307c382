"""The command-line options that pick a generated capture, and where that capture is kept."""

import argparse
from pathlib import Path

from benchmarks.traffic.mixes import MIXES

DATA_FOLDER = Path(__file__).resolve().parent / "data"


def add_capture_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--packets", type=positive_integer, default=10_000_000, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--mix", choices=MIXES, default="office", help="default: %(default)s")


def default_capture(mix: str, packets: int, seed: int) -> Path:
    return DATA_FOLDER / f"{mix}-{packets}-seed{seed}.pcap"


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)

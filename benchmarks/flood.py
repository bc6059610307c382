"""A replay of a flood of one-packet flows, beside the rate at which the default model alone scores their records.

python -m benchmarks.flood [--packets N] [--seed N]
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import median

import nidsmon
from benchmarks.capture_options import add_capture_options
from benchmarks.commands import nidsmon as command
from benchmarks.speed import generated_capture, warm_page_cache

RUNS = 3


def scoring_rate(capture: Path) -> float:
    """In the batches that a replay would use, with nothing else running meanwhile."""
    model = nidsmon.load_model("generic", "cpu")
    tables = list(nidsmon.Extraction(capture, model.schema.name).tables())
    model.scores(tables[0])
    started = time.perf_counter()
    return sum(len(model.scores(table)) for table in tables) / (time.perf_counter() - started)


def replay_rate(capture: Path) -> float:
    with tempfile.TemporaryDirectory(prefix="nidsmon-flood-") as name:
        options = ["--model", "generic", "--device", "cpu", "--summary", summary := Path(name, "summary.json")]
        seconds = command(Path(name), "replay", capture, *options).seconds
        return json.loads(summary.read_text())["flows"] / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add_capture_options(parser)
    parser.set_defaults(mix="flood")
    options = parser.parse_args()
    small, large = (generated_capture(options.mix, options.packets // part, options.seed) for part in (10, 1))
    warm_page_cache(large)
    scorer, replay = map(median, zip(*((scoring_rate(small), replay_rate(large)) for _ in range(RUNS)), strict=True))
    print(f"The scorer alone: {scorer:,.0f} records/s. The whole replay: {replay:,.0f} flows/s, {replay / scorer:.0%}.")


if __name__ == "__main__":
    main()

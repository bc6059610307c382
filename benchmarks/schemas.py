"""Times extraction for every schema beside `flow` on one capture, and prints a Markdown table of ratios.

python -m benchmarks.schemas [--packets N] [--seed N] [--runs 3] [CAPTURE]
"""

import argparse
import json
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.commands import DEMO
from benchmarks.measure import MEMORY_NOTE, CommandFailed, measure
from benchmarks.speed import WARM_UP_PACKETS, generated_capture, parse_options, warm_page_cache
from benchmarks.speed_report import markdown_table, setting
from nidsmon.schemas import SCHEMAS

BASELINE = "flow"
HEADINGS = ["Schema", "Rows", "No writing, s", "× `flow`", "To Parquet, s", "× `flow`", "Parquet MB", "Peak MB"]
NOTES = [
    "No writing is the loop over `Extraction.tables()`, without start-up. To Parquet is the whole command.",
    "Times are medians of wall time.",
    MEMORY_NOTE,
]
TABLES_SCRIPT = """
import sys, time, nidsmon
nidsmon.extract(sys.argv[3], sys.argv[2])  # Some imports and kernels are loaded only when first used.
extraction = nidsmon.Extraction(sys.argv[1], sys.argv[2])
started = time.perf_counter()
rows = sum(map(len, extraction.tables()))
print(rows, time.perf_counter() - started)
"""


@dataclass(frozen=True)
class Run:
    packets: int
    rows: int
    tables_seconds: float
    command_seconds: float
    output_bytes: int
    peak_bytes: int


def run_once(schema: str, capture: Path) -> Run:
    with tempfile.TemporaryDirectory(prefix="nidsmon-schemas-") as name:
        folder, path = Path(name), str(capture.resolve())
        output, summary = folder / "records.parquet", folder / "summary.json"
        rows, seconds = measure([sys.executable, "-c", TABLES_SCRIPT, path, schema, str(DEMO)], folder).output.split()
        options = ["--schema", schema, "-o", str(output), "--summary", str(summary)]
        command = measure([sys.executable, "-m", "nidsmon", "extract", path, *options], folder)
        counts, size = json.loads(summary.read_text()), output.stat().st_size
    if counts["records"] != int(rows):
        raise CommandFailed(f"wrote {counts['records']:,} rows, but yielded {int(rows):,}")
    return Run(counts["packets"], int(rows), float(seconds), command.seconds, size, command.peak_bytes)


def run_all(capture: Path, warm_up_capture: Path, rounds: int) -> dict[str, list[Run]]:
    """Round 0 fills the compile caches. Taking turns spreads a slow spell of the machine over all schemas."""
    runs: dict[str, list[Run]] = {schema: [] for schema in SCHEMAS}
    for number in range(rounds + 1):
        warm_page_cache(capture)
        for schema in SCHEMAS:
            try:
                run = run_once(schema, capture if number else warm_up_capture)
            except CommandFailed as error:
                sys.exit(f"{schema} failed: {error}")
            print(f"{f'run {number}' if number else 'warm-up'}: {schema}: {run.command_seconds:.2f} s", file=sys.stderr)
            runs[schema] += [run] if number else []
    return runs


def cells(runs: list[Run], baseline: list[Run]) -> list[str]:
    times = []
    for name in ("tables_seconds", "command_seconds"):
        own, flows = (median(getattr(run, name) for run in group) for group in (runs, baseline))
        times += [f"{own:.2f}", f"{own / flows:.2f}"]
    sizes = runs[0].output_bytes, max(run.peak_bytes for run in runs)
    return [f"{runs[0].rows:,}", *times, *(f"{size / 1e6:,.0f}" for size in sizes)]


def main() -> None:
    options, capture = parse_options(argparse.ArgumentParser(description=__doc__))
    runs = run_all(capture, generated_capture(options.mix, WARM_UP_PACKETS, options.seed), options.runs)
    table = markdown_table(HEADINGS, [[f"`{schema}`", *cells(runs[schema], runs[BASELINE])] for schema in SCHEMAS])
    print(*setting(capture, runs[BASELINE][0].packets), "", *table, "", *(f"- {note}" for note in NOTES), sep="\n")


if __name__ == "__main__":
    main()

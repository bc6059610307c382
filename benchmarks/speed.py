"""Times nidsmon's commands against nfstream, Argus and nfpcapd on one capture, and prints a Markdown table.

python -m benchmarks.speed [--packets N] [--seed N] [--runs 3] [CAPTURE]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.capture_options import add_capture_options, default_capture, positive_integer
from benchmarks.contenders import ASSEMBLED, CONTENDERS, Contender, Counts
from benchmarks.measure import CommandFailed, CommandStopped, Measurement, measure
from benchmarks.speed_report import Result, report

REPOSITORY = Path(__file__).resolve().parent.parent
WARM_UP_PACKETS = 50_000
PACKET_COUNT_TOLERANCE = 0.01  # In a real capture, the tools skip different non-IP frames.


def generated_capture(mix: str, packets: int, seed: int) -> Path:
    path = default_capture(mix, packets, seed)
    if not path.exists():
        # In a process of its own, or its memory would count towards every later command's peak.
        options = [f"--mix={mix}", f"--packets={packets}", f"--seed={seed}"]
        command = [sys.executable, "-m", "benchmarks.generate", *options]
        if subprocess.run(command, cwd=REPOSITORY, stdout=sys.stderr, check=False).returncode != 0:
            sys.exit(f"Could not generate {path}")
    return path


def warm_page_cache(capture: Path) -> None:
    with capture.open("rb") as file:
        while file.read(1 << 20):
            pass


def run_once(contender: Contender, capture: Path, limit: float) -> tuple[Measurement, Counts]:
    with tempfile.TemporaryDirectory(prefix="nidsmon-speed-") as name:
        measurement = measure(contender.command_for(capture), Path(name), limit)
        counts = contender.read_counts(Path(name), measurement.output)
    if counts.flows == 0:
        raise CommandFailed("found no flows")
    return measurement, counts


def run_all(capture: Path, warm_up_capture: Path, options: argparse.Namespace) -> dict[Contender, Result]:
    results = {contender: Result() for contender in CONTENDERS + ASSEMBLED * options.assembled}
    runs = options.runs
    for contender, result in results.items():
        if missing := contender.missing():
            result.problem = f"missing: {', '.join(missing)}"
    # Run 0 fills the compile caches. Taking turns spreads a slow spell of the machine over all commands.
    for run in range(runs + 1):
        if run > 0:
            warm_page_cache(capture)
        for contender, result in results.items():
            if result.problem or run > (contender.most_runs or runs):
                continue
            try:
                measurement, counts = run_once(contender, capture if run > 0 else warm_up_capture, options.limit)
            except CommandStopped as error:
                result.problem = str(error)
                continue
            except (CommandFailed, OSError) as error:
                result.problem = f"failed: {error}"
                continue
            stage = f"run {run}" if run > 0 else "warm-up"
            print(f"{stage}: {contender.label}: {measurement.seconds:.2f} s", file=sys.stderr)
            if run > 0:
                result.measurements.append(measurement)
                result.flows = counts.flows
                if counts.packets is not None:
                    result.packet_counts.append(counts.packets)
    return results


def reject_partial_runs(results: dict[Contender, Result], packets: int) -> None:
    """A tool that stops early, yet exits with status 0, must not look fast."""
    for result in results.values():
        counted = min(result.packet_counts, default=packets)
        if not result.problem and abs(counted - packets) > PACKET_COUNT_TOLERANCE * packets:
            result.problem = f"failed: counted {counted:,} of {packets:,} packets"


def parse_options(parser: argparse.ArgumentParser) -> tuple[argparse.Namespace, Path]:
    """The options, and the capture that they pick."""
    parser.add_argument("capture", nargs="?", type=Path, help="default: a generated one, kept in benchmarks/data/")
    add_capture_options(parser)
    parser.add_argument("--runs", type=positive_integer, default=3, help="default: %(default)s")
    options = parser.parse_args()
    if options.capture and not options.capture.is_file():
        parser.error(f"{options.capture} is not a file")
    return options, options.capture or generated_capture(options.mix, options.packets, options.seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--limit", type=float, default=600, help="seconds for one command; default: %(default)s")
    parser.add_argument("--assembled", action="store_true", help="also time a peer that feeds the plain layers")
    options, capture = parse_options(parser)
    results = run_all(capture, generated_capture(options.mix, WARM_UP_PACKETS, options.seed), options)
    # Of someone else's capture, the size is known only from what the tools counted.
    most_counted = max(max(result.packet_counts, default=0) for result in results.values())
    packets = most_counted if options.capture else options.packets
    reject_partial_runs(results, packets)
    print(report(capture, packets, results))
    sys.exit(any((result.problem or "").startswith("failed") for result in results.values()))


if __name__ == "__main__":
    main()

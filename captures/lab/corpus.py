"""Record, all at once, whichever of the project's lab captures are missing. Needs root."""

import argparse
import subprocess
import sys
from pathlib import Path

from captures.lab.labels import CAPTURE_SUFFIX
from captures.lab.network import exit_on_signals

REPOSITORY = Path(__file__).resolve().parents[2]

# Each capture, and the options of `python -m captures.lab` that record it.
CORPUS = {
    "captures/demo": "--scenario demo --network 4 --seed 8",
    "captures/recorded/site1-ordinary-a": "--scenario ordinary --network 1 --seed 1",
    "captures/recorded/site1-ordinary-b": "--scenario ordinary --network 1 --seed 2",
    "captures/recorded/site1-attacks": "--scenario attacks --network 1 --seed 3 --forged-sources 3000",
    "captures/recorded/site2-ordinary-a": "--scenario ordinary --network 2 --seed 4",
    "benchmarks/data/lab/site5-ordinary-a": "--scenario ordinary --network 5 --seed 9 --minutes 20",
    "benchmarks/data/lab/site5-ordinary-b": "--scenario ordinary --network 5 --seed 10",
    "benchmarks/data/lab/site5-attacks": "--scenario attacks --network 5 --seed 11",
}


def record_missing() -> list[str]:
    """Return the captures that could not be recorded."""
    recorders = {}
    try:
        for name, options in CORPUS.items():
            output = REPOSITORY / f"{name}{CAPTURE_SUFFIX}"
            if not output.exists():
                print(f"Recording {name}", flush=True)
                command = [sys.executable, "-m", "captures.lab", *options.split(), "-o", str(output)]
                # In its own session, so that Ctrl-C reaches it once, from below, and not again during its teardown.
                recorders[name] = subprocess.Popen(command, cwd=REPOSITORY, start_new_session=True)
        return [name for name, recorder in recorders.items() if recorder.wait() != 0]
    finally:
        for recorder in recorders.values():
            recorder.terminate()
        for recorder in recorders.values():
            recorder.wait()


if __name__ == "__main__":
    argparse.ArgumentParser(prog="python -m captures.lab.corpus", description=__doc__).parse_args()
    exit_on_signals()
    try:
        if failed := record_missing():
            sys.exit(f"error: could not record {', '.join(failed)}")
    except KeyboardInterrupt:
        sys.exit("Interrupted")

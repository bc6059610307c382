"""Record a labelled capture in an isolated lab of network namespaces. Needs root."""

import argparse
import signal
import sys
from pathlib import Path

from captures.lab.labels import CAPTURE_SUFFIX, labels_path
from captures.lab.network import LabError, exit_on_signals, why_unavailable
from captures.lab.recording import PROGRAMS, record
from captures.lab.scenarios import DEFAULT_MINUTES, plan_scenario


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m captures.lab", description=__doc__)
    parser.add_argument("--scenario", choices=DEFAULT_MINUTES, default="ordinary")
    parser.add_argument("--network", type=int, default=1, help="seeds the site: addresses, hosts and their habits")
    parser.add_argument("--seed", type=int, default=1, help="seeds the traffic and the attacks")
    parser.add_argument("--minutes", type=float, help="default: 10, or 4 for the demo")
    parser.add_argument("--forged-sources", type=int, help="default: 30,000, or 2,000 for the demo")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar=f"NAME{CAPTURE_SUFFIX}")
    options = parser.parse_args()
    if not options.output.name.endswith(CAPTURE_SUFFIX):
        parser.error(f"the output's name must end in {CAPTURE_SUFFIX}")
    minutes = DEFAULT_MINUTES[options.scenario] if options.minutes is None else options.minutes

    exit_on_signals()
    try:
        scenario = plan_scenario(options.scenario, options.network, options.seed, minutes, options.forged_sources)
        if reason := why_unavailable(*PROGRAMS):
            raise LabError(reason)
        record(scenario, options.output)
    except* LabError as errors:
        sys.exit("\n".join(f"error: {error}" for error in errors.exceptions))
    print(f"Wrote {options.output} and {labels_path(options.output)}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)

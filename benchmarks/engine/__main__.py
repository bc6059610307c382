"""Checks the engine on a device, and times it beside torch's plain layers.

python -m benchmarks.engine --device cuda

From a checkout it needs only torch, numpy, numba, pandas, pyarrow and safetensors, and no install of nidsmon.
"""

import argparse
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def stand_in_for_the_install(cache: Path) -> None:
    stand_ins: dict[str, Any] = {
        "nidsmon.features": import_module("features"),
        "platformdirs": SimpleNamespace(user_cache_path=lambda name: cache),
    }
    sys.modules.update(stand_ins)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda")
    parser.add_argument("--rows", type=int, help="to score; by default 100,000 on the CPU and 4 million on a GPU")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as cache:
        stand_in_for_the_install(Path(cache))
        from benchmarks.engine import checks, timings
        from nidsmon.errors import InputError
        from nidsmon.scoring.devices import check_device

        try:
            device = check_device(options.device)
        except InputError as error:
            parser.error(str(error))
        for check in checks.CHECKS:
            check(device)
            print(f"passed: {check.__name__.replace('_', ' ')}", flush=True)
        timings.report(device, options.rows or (100_000 if device == "cpu" else 4_000_000))


if __name__ == "__main__":
    main()

"""Compares training settings on validation rows: a quarter of the given training table, with its attacks.

python -m benchmarks.choose_recipe KDDTrain+.txt
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nidsmon.schemas.columns import load_schema
from nidsmon.training.fit import Recipe, fit
from nidsmon.training.metrics import measure
from nidsmon.training.rows import read_rows

ALTERNATIVES: dict[str, list[Any]] = {
    "variance_floor": [1e-1, 1e-2, 1e-3, 1e-4],
    "kl_weight": [0.001, 0.005, 0.02, 0.1],
    "epochs": [4, 10, 20],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    schema = load_schema("nsl-kdd")
    rows = read_rows([parser.parse_args().table], schema, needs_labels=True)
    held_out = np.random.default_rng(0).random(len(rows.table)) < 0.25
    training, validation = rows.table.filter(~held_out & ~rows.is_attack), rows.table.filter(held_out)
    changes = [{name: value} for name, values in ALTERNATIVES.items() for value in values]
    for change in [{}, *(change for change in changes if replace(Recipe(), **change) != Recipe())]:
        started = time.perf_counter()
        model = fit(training, schema, "cnvae", replace(Recipe(), **change), 0, torch.device("cpu"))
        scores = model.scores(validation)
        figures = measure(rows.is_attack[held_out], scores, model.is_anomalous(scores))
        print(
            f"{change or 'default'!s:28} AUROC {figures['auroc']:.4f}  accuracy {figures['accuracy']:.4f}"
            f"  {time.perf_counter() - started:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()

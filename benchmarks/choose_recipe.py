"""Compares training settings on validation rows: a quarter of the table's normal rows, and all its attacks.

Floods make up most of the attacks and are easy, so the figure to choose by is the mean AUROC over kinds of attack.

python -m benchmarks.choose_recipe KDDTrain+.txt
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from sklearn.metrics import roc_auc_score

from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.tables import read_table
from nidsmon.training.fit import adapt_scorer, fit
from nidsmon.training.recipes import Recipe

KL_WEIGHTS = (0.001, 0.005, 0.02, 0.1)
VARIANCE_FLOORS = (1e-2, 1e-3, 1e-4, 1e-5)
SEEDS = (0, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table", type=Path)
    schema = load_schema("nsl-kdd")
    table = pa.concat_tables(read_table(parser.parse_args().table, schema))
    kinds = table["label"].to_numpy()
    is_fitted = (kinds == "normal") & (np.random.default_rng(0).random(len(table)) >= 0.25)
    training, validation, kinds = table.filter(is_fitted), table.filter(~is_fitted), kinds[~is_fitted]
    pairs = [(kinds == "normal") | (kinds == kind) for kind in set(kinds) - {"normal"}]
    print("| KL weight | Variance floor | Mean AUROC over kinds, by seed |\n| --- | --- | --- |")
    for kl_weight in KL_WEIGHTS:
        recipe = replace(Recipe(), kl_weight=kl_weight)
        models = [fit(training, schema, "cnvae", recipe, seed, torch.device("cpu")) for seed in SEEDS]
        for floor in VARIANCE_FLOORS:
            figures = []
            for model in models:
                adapt_scorer(model, training, replace(recipe, variance_floor=floor))
                scores = model.scores(validation)
                figures.append(np.mean([roc_auc_score(kinds[pair] != "normal", scores[pair]) for pair in pairs]))
            print(f"| {kl_weight:g} | {floor:g} | {', '.join(f'{figure:.4f}' for figure in figures)} |", flush=True)


if __name__ == "__main__":
    main()

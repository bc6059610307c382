"""Compares settings of the tuned conv VAE on validation rows, which are in no protocol's test set.

They are a fifth of the normal training rows, and attacks that no protocol tests on. Where the table names kinds of
attack, each gives at most 500 rows if floods would otherwise decide alone. A cell is AUROC / recall at 5% false alarms.

python -m benchmarks.choose_recipe DATASETS nsl-kdd
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from nidsmon.comparison.files import Catalogue
from nidsmon.comparison.protocols import PROTOCOLS
from nidsmon.schemas.columns import Schema
from nidsmon.scoring.engine import Engine
from nidsmon.scoring.model import Model
from nidsmon.training.fit import adapt_scorer, fit, new_scorer
from nidsmon.training.recipes import Recipe, recipe_for
from nidsmon.training.rows import Rows

PROTOCOL_OF = {
    "nsl-kdd": "nsl-kdd-thesis",
    "unsw-nb15": "unsw-nb15-thesis",
    "kyoto": "kyoto-jan-feb",
    "mawilab": "mawilab-002",
}
VALIDATION_SHARE, ROWS_PER_KIND = 0.2, 500


def validation_split(datasets: Path, table: str) -> tuple[Schema, Rows, Rows]:
    split, random = PROTOCOLS[PROTOCOL_OF[table]].split(Catalogue([datasets])), np.random.default_rng(0)
    places = random.permutation(np.concatenate([split.training, split.unsampled]))
    places = places[~pd.Series(split.origins[places]).str.startswith("KDDTest")]  # Another protocol tests on these.
    normal, attacks = places[~split.pool.is_attack[places]], places[split.pool.is_attack[places]]
    if table == "nsl-kdd":
        attacks = pd.Series(attacks).groupby(split.pool.kinds[attacks]).head(ROWS_PER_KIND).to_numpy()
    held_out, fitted = np.split(normal, [int(VALIDATION_SHARE * len(normal))])
    return split.schema, split.pool.take(fitted), split.pool.take(np.concatenate([held_out, attacks[:10_000]]))


def figures(model: Model, recipe: Recipe, fitted: Rows, validation: Rows) -> tuple[float, float]:
    model.engine = Engine(new_scorer(model.encoding, model.scorer.network, recipe))
    adapt_scorer(model, fitted.table, recipe)
    scores, is_attack = model.scores(validation.table), validation.is_attack
    return roc_auc_score(is_attack, scores), float(np.mean(scores[is_attack] > np.quantile(scores[~is_attack], 0.95)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", type=Path)
    parser.add_argument("table", choices=PROTOCOL_OF)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--kl-weights", type=float, nargs="+", default=[0.001])
    parser.add_argument("--components", type=int, nargs="+", default=[1, 8, 32, 96])
    parser.add_argument("--rarity-weights", type=float, nargs="+", default=[0, 1])
    parser.add_argument("--overall", type=float, nargs="+", default=[0, 0.5])
    parser.add_argument("--floors", type=float, nargs="+", default=[1e-2, 1e-4, 1e-5, 1e-6])
    options = parser.parse_args()
    schema, fitted, validation = validation_split(options.datasets, options.table)
    floors = " | ".join(f"Floor {floor:g}" for floor in options.floors)
    print(f"| KL weight | Components | Rarity weight | Overall | {floors} |\n{'|---' * (4 + len(options.floors))}|")
    for kl_weight in options.kl_weights:
        recipe = replace(recipe_for("cnvae", schema=schema.name), kl_weight=kl_weight, components=1)
        models = [fit(fitted.table, schema, "cnvae", recipe, seed, "cpu") for seed in range(options.seeds)]
        for components, weight, overall in product(options.components, options.rarity_weights, options.overall):
            cells = []
            for floor in options.floors:
                varied = replace(
                    recipe, components=components, rarity_weight=weight, overall=overall, variance_floor=floor
                )
                means = np.mean([figures(model, varied, fitted, validation) for model in models], 0)
                cells.append("{:.4f} / {:.3f}".format(*means))
            print(f"| {kl_weight:g} | {components} | {weight:g} | {overall:g} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

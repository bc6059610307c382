"""Rows with NSL-KDD's columns, which make 122 inputs, and models of them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from nidsmon.schemas.columns import load_schema
from nidsmon.scoring.model import Model
from nidsmon.training.fit import fit
from nidsmon.training.recipes import Recipe

SCHEMA = load_schema("nsl-kdd")
_KINDS = 20


def generated_rows(count: int, seed: int = 0) -> pa.Table:
    """Of a few kinds, the same for every seed. As in the real table, most numbers are 0."""
    shape, noise = np.random.default_rng(0), np.random.default_rng([seed, 1])
    kinds, columns = noise.integers(_KINDS, size=count), {}
    for name, column in SCHEMA.columns.items():
        if column.type == "category":
            columns[name] = pa.array(column.vocabulary).take(shape.integers(len(column.vocabulary), size=_KINDS)[kinds])
        else:
            values = (shape.random(_KINDS) * (shape.random(_KINDS) < 0.4))[kinds] * noise.uniform(0.5, 1, count)
            columns[name] = {"count": np.floor(1000**values - 1), "flag": values.round()}.get(
                column.type, values.round(2)
            )
    return pa.table(columns)


def trained(recipe: Recipe, device: str, architecture: str = "cnvae") -> Model:
    rows = generated_rows(6000)
    is_attack = np.arange(len(rows)) % 50 == 0
    return fit(rows, SCHEMA, architecture, replace(recipe, epochs=3), 0, device, is_attack=is_attack)

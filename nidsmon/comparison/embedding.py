"""A t-SNE map of a sample of rows, as in the CNN study."""

from dataclasses import dataclass

import numpy as np
from sklearn.manifold import TSNE

from nidsmon.comparison.baselines import encoded
from nidsmon.schemas.columns import Schema
from nidsmon.scoring.encoding import fit_encoding
from nidsmon.training.kinds import families
from nidsmon.training.rows import Rows

MAP_ROWS = 1000
_PERPLEXITY, _STEPS = 30, 500


@dataclass(frozen=True)
class Map:
    points: list[list[float]]
    families: list[str]


def map_rows(rows: Rows, schema: Schema) -> Map:
    """Empty if the rows are too few to have neighbourhoods."""
    if len(rows.table) <= _PERPLEXITY:
        return Map([], [])
    sample = rows.take(np.random.default_rng(0).permutation(len(rows.table))[:MAP_ROWS])
    inputs = encoded(sample.table, fit_encoding(sample.table, schema))
    points = TSNE(perplexity=_PERPLEXITY, max_iter=_STEPS, init="random", random_state=0).fit_transform(inputs)
    return Map(points.astype(float).round(2).tolist(), families(sample.kinds, schema.name).tolist())

"""Fits the second stage, which names the family of a flagged row, and measures it."""

import math
from collections import Counter
from dataclasses import replace
from itertools import product

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from nidsmon.errors import InputError
from nidsmon.scoring.families import UNKNOWN, FamilyNamer, Rejection, features
from nidsmon.scoring.model import Model
from nidsmon.training.kinds import NORMAL, UNNAMED, Names, families, family_names
from nidsmon.training.rows import Rows
from nidsmon.training.sample import RowSample

_ROWS_OF_A_KIND, _FALSE_ALARMS = 400, 2000
_VALIDATION_SHARE = 0.25
_RADII = [0.125 * 2 ** (step / 2) for step in range(11)]
_RATIOS = [step / 10 for step in range(1, 11)]


class KindSamples:
    """A sample of each kind of attack that belongs to a family."""

    def __init__(self, schema: str, seed: int) -> None:
        if not family_names(schema):
            raise InputError(f"--families needs tables that name their attacks, and those of {schema} do not")
        self._schema, self._seed = schema, seed
        self._samples: dict[str, RowSample] = {}

    def add(self, rows: Rows) -> None:
        for kind in set(rows.kinds[rows.is_attack & (families(rows.kinds, self._schema) != UNNAMED)]):
            sample = self._samples.setdefault(kind, RowSample(_ROWS_OF_A_KIND, self._seed))
            sample.add(rows.table.filter(rows.kinds == kind))

    def tables(self) -> dict[str, pa.Table]:
        if len(set(families(np.array([*self._samples], object), self._schema))) < 2:
            wanted = ", ".join(family_names(self._schema))
            raise InputError(f"--families needs attacks of at least two of the families {wanted}")
        return {kind: self._samples[kind].table() for kind in sorted(self._samples)}


def fit_families(model: Model, attacks: dict[str, pa.Table], normal: pa.Table, seed: int) -> FamilyNamer:
    """A quarter of each kind's rows, and of the model's false alarms, choose the rejection; the rest are examples."""
    false_alarms = RowSample(_FALSE_ALARMS, seed)
    false_alarms.add(normal.filter(model.is_anomalous(model.scores(normal))))
    tables = [*attacks.values(), false_alarms.table()]
    family_of_kind = families(np.array([*attacks], object), model.schema.name).tolist()
    names = sorted(set(family_of_kind))
    owner_of_kind = torch.tensor([*map(names.index, family_of_kind), len(names)])

    chance = np.random.default_rng(seed)
    ranks = [chance.permutation(len(table)) < math.floor(_VALIDATION_SHARE * len(table)) for table in tables]
    is_held_out = torch.from_numpy(np.concatenate(ranks))
    rows = features(model.encoding, pa.concat_tables(tables))
    kinds = torch.repeat_interleave(torch.tensor([len(table) for table in tables]))
    examples, example_kinds = rows[~is_held_out], kinds[~is_held_out]
    span = examples.amax(0) - examples.amin(0)
    scale = 1 / span.clamp(min=math.log(2))  # A column that barely varies is not blown up.
    namer = FamilyNamer(names, [*attacks], Rejection(0, 0), scale, examples, owner_of_kind[example_kinds])

    kinds = kinds[is_held_out]
    distances, truth = namer.distances(rows[is_held_out]), owner_of_kind[kinds]
    is_attack = truth < len(names)
    as_new = distances.masked_fill(kinds[:, None] == example_kinds, torch.inf)[is_attack]
    trials = [
        (namer.by_family(distances)[is_attack], truth[is_attack], kinds[is_attack]),
        (namer.by_family(as_new), truth[is_attack], kinds[is_attack]),
        (namer.by_family(distances)[~is_attack], truth[~is_attack], kinds[~is_attack]),
    ]
    candidates = [Rejection(*pair) for pair in product(_RADII, _RATIOS)]
    best = max(candidates, key=lambda rejection: sum(_merit(rejection, *trial) for trial in trials))
    return replace(namer, rejection=best)


def _merit(rejection: Rejection, distances: Tensor, truth: Tensor, kinds: Tensor) -> float:
    """The share named rightly less the share named wrongly, as a mean over kinds."""
    verdicts = rejection.verdicts(distances)
    points = torch.where(verdicts == truth, 1.0, -1.0) * (verdicts < distances.shape[1] - 1)
    _, places, counts = kinds.unique(return_inverse=True, return_counts=True)
    return float((points / counts[places] / len(counts)).sum())


class FamilyTally:
    """Counts what the stage made of flagged rows: attacks of the kinds that it knows, of others, and false alarms."""

    def __init__(self, namer: FamilyNamer, schema: str) -> None:
        self._kinds, self._schema = namer.kinds, schema
        self._counts: Counter[str] = Counter()

    def add(self, kinds: Names, named: NDArray[np.object_]) -> None:
        """`named` is None for a row that was not flagged."""
        truth, is_known = families(kinds, self._schema), np.isin(kinds, self._kinds)
        is_new = ~is_known & (truth != NORMAL) & (truth != UNNAMED)
        for group, is_member in (("known_kinds", is_known), ("new_kinds", is_new), ("false_alarms", truth == NORMAL)):
            self._counts[f"{group}_flagged"] += int(np.count_nonzero(named[is_member]))
            self._counts[f"{group}_right"] += int(np.count_nonzero((named == truth)[is_member]))
            self._counts[f"{group}_unknown"] += int(np.count_nonzero(named[is_member] == UNKNOWN))

    def figures(self) -> dict[str, float | None]:
        figures: dict[str, float | None] = {}
        for group in ("known_kinds", "new_kinds", "false_alarms"):
            figures[f"{group}_flagged"] = flagged = int(self._counts[f"{group}_flagged"])
            for outcome in ("unknown",) if group == "false_alarms" else ("right", "unknown"):
                figures[f"{group}_{outcome}"] = int(self._counts[f"{group}_{outcome}"]) / flagged if flagged else None
        return figures

"""The second stage: it names the family of a flagged row after the nearest of the examples that it keeps.

It says "unknown" if that example is far away, if another family's is nearly as near, or if it is a false alarm.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from nidsmon.scoring.encoding import Encoding

UNKNOWN = "unknown"
_BLOCK_ROWS = 512


@dataclass(frozen=True)
class Rejection:
    radius: float  # The farthest that the nearest example may be.
    ratio: float  # The most that its distance may be, as a share of the nearest other family's.

    def verdicts(self, distances: Tensor) -> Tensor:
        """From each row's distance to each family, and last to the false alarms: a family, or that last place."""
        nearest, places = distances.topk(2, largest=False)
        is_sure = (nearest[:, 0] <= self.radius) & (nearest[:, 0] < self.ratio * nearest[:, 1])
        return torch.where(is_sure, places[:, 0], distances.shape[1] - 1)


@dataclass(frozen=True, eq=False)
class FamilyNamer:
    names: list[str]
    kinds: list[str]  # The kinds of attack that it has examples of.
    rejection: Rejection
    scale: Tensor  # For each feature, so that it spans 0..1 over the examples.
    examples: Tensor
    owners: Tensor  # Each example's place in `names`, or one past the last for a false alarm.

    def name(self, encoding: Encoding, table: pa.Table) -> NDArray[np.object_]:
        blocks = features(encoding, table).split(_BLOCK_ROWS)
        verdicts = [self.rejection.verdicts(self.by_family(self.distances(block))) for block in blocks]
        return np.array([*self.names, UNKNOWN], object)[torch.cat(verdicts).numpy()]

    def distances(self, rows: Tensor) -> Tensor:
        """To each example. A row with a missing number is far from all."""
        distances = torch.cdist(rows.double() * self.scale, self.examples.double() * self.scale)
        return distances.nan_to_num(torch.inf, torch.inf)

    def by_family(self, distances: Tensor) -> Tensor:
        least = distances.new_full((len(distances), len(self.names) + 1), torch.inf)
        return least.scatter_reduce(1, self.owners.expand_as(distances), distances, "amin")

    def description(self) -> dict[str, Any]:
        return {"names": self.names, "kinds": self.kinds, **vars(self.rejection)}

    def tensors(self) -> dict[str, Tensor]:
        return {"scale": self.scale, "examples": self.examples, "owners": self.owners}

    @classmethod
    def stored(cls, description: dict[str, Any], tensors: dict[str, Tensor], encoding: Encoding) -> "FamilyNamer":
        names, kinds = ([str(word) for word in description[key]] for key in ("names", "kinds"))
        namer = cls(names, kinds, Rejection(float(description["radius"]), float(description["ratio"])), **tensors)
        count, width = len(namer.owners), sum(encoding.widths()) + len(encoding.vocabulary)
        shapes = namer.scale.shape, namer.examples.shape, namer.owners.shape, namer.owners.dtype
        has_all = set(namer.owners.unique().tolist()) - {len(names)} == set(range(len(names)))
        if shapes != ((width,), (count, width), (count,), torch.int64) or not names or not has_all:
            raise ValueError("its families do not fit their examples")
        return namer


def features(encoding: Encoding, table: pa.Table) -> Tensor:
    """Logarithms and one-hot words. Unlike a network's inputs, they are not held to the range of normal rows."""
    numbers, codes = encoding.gather(table)
    words = zip(codes.long(), encoding.vocabulary.values(), strict=True)
    one_hot = [functional.one_hot(places + 1, len(known) + 1) for places, known in words]  # An unseen word is -1.
    return torch.cat([numbers.abs().log1p().copysign(numbers).T, *one_hot], 1)

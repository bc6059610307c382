"""What a comparison needs of a model, be it a network or a baseline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidsmon.schemas.columns import Schema
from nidsmon.training.descent import Progress
from nidsmon.training.rows import Rows

Scores = NDArray[np.float64]

ALWAYS_ATTACK = "always-attack"


@dataclass(frozen=True)
class Detector:
    """A trained entrant. Its scores are not negative, and those above the threshold are attacks."""

    scores: Callable[[pa.Table], Scores]
    threshold: float
    training_rows: int
    losses: Sequence[float] = ()


class Entrant(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def is_supervised(self) -> bool: ...

    @property
    def is_seeded(self) -> bool:
        """If not, one run says all."""

    def identity(self, schema: str) -> dict[str, Any]:
        """All the settings that its results depend on."""

    def fit(self, rows: Rows, schema: Schema, seed: int, progress: Progress | None) -> Detector: ...

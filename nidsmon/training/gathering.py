"""Reads tables of any size into what one training needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nidsmon.schemas.columns import Schema
from nidsmon.scoring.encoding import Survey
from nidsmon.training.families import KindSamples
from nidsmon.training.fit import describe_source
from nidsmon.training.rows import stream_rows
from nidsmon.training.sample import RowSample

_LABEL = "(is attack)"  # Rides along in the sample.


@dataclass(frozen=True)
class Gathered:
    table: pa.Table
    is_attack: NDArray[np.bool_]
    survey: Survey  # Of all the rows that the sample was drawn from.
    sources: list[dict[str, Any]]


def gather_rows(
    paths: Sequence[Path], schema: Schema, sample: RowSample, with_attacks: bool, kinds: KindSamples | None
) -> Gathered:
    survey, sources = Survey(schema), []
    for path in dict.fromkeys(paths):
        rows = attacks = 0
        for part in stream_rows(path, schema, needs_labels=with_attacks or kinds is not None):
            if kinds:
                kinds.add(part)
            used = part if with_attacks else part.normal()
            sample.add(used.table.append_column(_LABEL, pa.array(used.is_attack)))
            survey.add(used.table)
            rows, attacks = rows + len(used.table), attacks + int(used.is_attack.sum())
        sources.append(describe_source(path) | {"rows": rows} | ({"attacks": attacks} if with_attacks else {}))
    table = sample.table()
    return Gathered(table.drop_columns(_LABEL), table[_LABEL].to_numpy(), survey, sources)

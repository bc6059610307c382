"""One record, column by column: what was observed, what the network made of it, and its share of the error."""

from dataclasses import dataclass

import pyarrow as pa
import torch

from nidsmon.schemas.columns import Column
from nidsmon.scoring.model import Model


@dataclass(frozen=True)
class Part:
    column: Column
    observed: str
    reconstructed: str  # A classifier reconstructs nothing, so for it this is the usual value.
    share: float


@torch.inference_mode()
def break_down(model: Model, record: pa.Table) -> list[Part]:
    """The largest share first."""
    gathered = model.encoding.gather(record)
    outputs = model.scorer.reconstruction(model.scorer.encoder(*gathered)[0])
    values = model.encoding.usual if outputs is None else _decoded(model, outputs[0])
    errors = model.scorer.contributions(*gathered)[0]
    parts = []
    for name, share in zip(model.encoding.columns, (errors / errors.sum()).nan_to_num(0).tolist(), strict=True):
        column, value = model.schema.columns[name], values[name]
        words = column.in_words(round(value) if column.is_whole and not isinstance(value, str) else value)
        bound = "up to " * bool(column.tolerance)
        parts.append(Part(column, column.in_words(record[name][0].as_py()), bound + words, share))
    return sorted(parts, key=lambda part: -part.share)


def _decoded(model: Model, outputs: torch.Tensor) -> dict[str, float | str]:
    encoding, encoder = model.encoding, model.scorer.encoder
    warped = outputs[encoder.number_inputs].clamp(min=0).minimum(encoder.top) * encoder.span + encoder.low
    numbers = torch.where(encoder.is_log, warped.abs().expm1().copysign(warped) * encoder.knee, warped)
    values: dict[str, float | str] = dict(zip(encoding.scaling, numbers.tolist(), strict=True))
    own = dict(zip(encoding.columns, outputs.split(encoding.widths()), strict=True))
    return values | {name: words[int(own[name].argmax())] for name, words in encoding.vocabulary.items()}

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
    reconstructed: str
    share: float


@torch.inference_mode()
def break_down(model: Model, record: pa.Table) -> list[Part]:
    """The largest share first."""
    encoding, scorer = model.encoding, model.scorer
    gathered = [part.to(model.device) for part in encoding.gather(record)]
    inputs, _ = scorer.encoder(*gathered)
    outputs = (scorer.network(inputs) + scorer.residual_mean)[0]
    errors = scorer.contributions(*gathered)[0]

    warped = outputs[scorer.encoder.number_inputs].clamp(min=0).minimum(scorer.encoder.top) * scorer.encoder.span
    warped += scorer.encoder.low
    numbers = torch.where(scorer.encoder.is_log, warped.abs().expm1().copysign(warped), warped)
    values: dict[str, float | str] = dict(zip(encoding.scaling, numbers.tolist(), strict=True))
    parts = []
    for name, own, share in zip(encoding.columns, outputs.split(encoding.widths()), errors / errors.sum(), strict=True):
        column = model.schema.columns[name]
        value = encoding.vocabulary[name][int(own.argmax())] if name in encoding.vocabulary else values[name]
        words = column.in_words(round(value) if column.is_whole and not isinstance(value, str) else value)
        bound = "up to " * bool(column.tolerance)
        parts.append(Part(column, column.in_words(record[name][0].as_py()), bound + words, float(share.nan_to_num(0))))
    return sorted(parts, key=lambda part: -part.share)

"""The page that `evaluate --report` writes: one trained model, beside always-attack."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidsmon.comparison.baselines import ALWAYS
from nidsmon.comparison.embedding import MAP_ROWS, map_rows
from nidsmon.comparison.entrant import ALWAYS_ATTACK, Detector
from nidsmon.comparison.outcome import Trial
from nidsmon.comparison.page import write_page
from nidsmon.comparison.runs import Section
from nidsmon.networks import is_supervised
from nidsmon.scoring.model import Model
from nidsmon.training.kinds import NORMAL
from nidsmon.training.metrics import Figures
from nidsmon.training.rows import Rows, stream_rows
from nidsmon.training.sample import RowSample

_KIND = " kind"  # No schema's column has a space in its name.


def report_on(model: Model, paths: Sequence[Path], page: Path) -> Figures:
    """Write the page, in bounded memory, and return the model's figures."""
    schema, sample = model.schema, RowSample(MAP_ROWS, seed=0)
    detector = Detector(model.scores, model.threshold, 0, model.provenance.get("losses", ()))
    always = Trial(ALWAYS_ATTACK, False, ALWAYS, schema.name)
    own = Trial(model.architecture, is_supervised(model.architecture), detector, schema.name)
    for path in paths:
        for rows in stream_rows(path, schema, needs_labels=True):
            always.add(rows)
            own.add(rows)
            sample.add(rows.table.append_column(_KIND, pa.array(rows.kinds, pa.string())))
    outcomes = [always.outcome(), own.outcome()]
    kinds = np.asarray(sample.table()[_KIND], object)
    tsne = map_rows(Rows(sample.table().drop_columns(_KIND), kinds != NORMAL, kinds), schema)
    title = f"{model.architecture} for {schema.name}, at a threshold of {model.threshold:.4g}"
    section = Section("model", title, [path.name for path in paths], {run.model: [run] for run in outcomes}, tsne)
    write_page(page, f"Evaluation of {model.name}", [section])
    return outcomes[-1].figures

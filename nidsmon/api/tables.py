"""Training on tables, scoring them, and measuring a model on them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidsmon.api import Paths, as_paths
from nidsmon.errors import InputError
from nidsmon.networks import ARCHITECTURES
from nidsmon.outputs.tables import check_table_output, table_writer
from nidsmon.schemas import MODEL_SCHEMAS, check_schema
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.tables import read_table
from nidsmon.scoring.engine import choose_device
from nidsmon.scoring.folder import check_destination, load_model, save_model
from nidsmon.scoring.model import Model
from nidsmon.storage import StrPath, check_outputs
from nidsmon.training.fit import RECIPES, Progress, describe_source, fit
from nidsmon.training.rows import read_rows

_ADDED_COLUMNS = ("score", "anomalous")


def train(
    tables: Paths,
    schema: str,
    output: StrPath | None = None,
    arch: str = "cnvae",
    recipe: str = "tuned",
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    progress: Progress | None = None,
) -> Model:
    """Train on the tables' normal rows, and save the model in the folder `output` if one is given."""
    columns, chosen_device = load_schema(check_schema(schema, MODEL_SCHEMAS)), choose_device(device)
    for what, name, known in (("architecture", arch, ARCHITECTURES), ("recipe", recipe, RECIPES)):
        if name not in known:
            raise InputError(f"the {what} must be {' or '.join(known)}, not {name!r}")
    settings = RECIPES[recipe] if epochs is None else replace(RECIPES[recipe], epochs=epochs)
    if output:
        check_destination(Path(output), force)
    parts = {path: read_rows([path], columns, needs_labels=False) for path in _at_least_one(tables)}
    normal = {path: part.table.filter(~part.is_attack) for path, part in parts.items()}
    model = fit(pa.concat_tables(normal.values()), columns, arch, settings, seed, chosen_device, progress)
    model.provenance["training_data"] = [describe_source(path) | {"rows": len(rows)} for path, rows in normal.items()]
    if output:
        save_model(model, Path(output))
    return model


def score(
    tables: Paths,
    model: StrPath | Model,
    output: StrPath,
    device: str = "auto",
    sensitivity: str = "normal",
    force: bool = False,
) -> dict[str, int]:
    """Write the tables' rows plus `score` and `anomalous`, and count them. For a DataFrame, use `Model.score`."""
    paths, output = _at_least_one(tables), Path(output)
    check_outputs([output], paths)
    check_table_output(output, force)
    model = load_model(model, device, sensitivity)
    rows = anomalous = 0
    with table_writer(output, foreign_text=True) as write:
        for chunk in _alike_chunks(paths, model):
            scores = model.scores(chunk)
            verdicts = model.is_anomalous(scores)
            for name, values in zip(_ADDED_COLUMNS, (scores, verdicts), strict=True):
                chunk = chunk.append_column(name, pa.array(values))
            write(chunk)
            rows, anomalous = rows + len(chunk), anomalous + int(np.sum(verdicts))
    return {"rows": rows, "anomalous": anomalous}


def evaluate(
    tables: Paths, model: StrPath | Model, device: str = "auto", sensitivity: str = "normal"
) -> dict[str, float | None]:
    from nidsmon.training.metrics import measure  # scikit-learn takes a second to import.

    model = load_model(model, device, sensitivity)
    rows = read_rows(_at_least_one(tables), model.schema, needs_labels=True)
    scores = model.scores(rows.table)
    return measure(rows.is_attack, scores, model.is_anomalous(scores))


def _at_least_one(tables: Paths) -> list[Path]:
    if not (paths := as_paths(tables)):
        raise InputError("give at least one table")
    return paths


def _alike_chunks(paths: list[Path], model: Model) -> Iterator[pa.Table]:
    """With the columns and types of the first, less the results of any earlier scoring."""
    layout = None
    for path in paths:
        for chunk in read_table(path, model.schema):
            chunk = chunk.drop_columns([name for name in _ADDED_COLUMNS if name in chunk.column_names])
            layout = layout or chunk.schema
            if set(chunk.column_names) != set(layout.names):
                raise InputError(f"{path} has other columns than {paths[0]}; score them one at a time")
            try:
                yield chunk.select(layout.names).cast(layout)
            except pa.ArrowException as error:
                raise InputError(f"{path} has other types than {paths[0]}; score them one at a time") from error

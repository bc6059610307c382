"""Training on tables, scoring them, and measuring a model on them."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from nidsmon.api import Paths, as_path, as_paths
from nidsmon.datasets import Use, table_path
from nidsmon.errors import InputError
from nidsmon.networks import is_supervised
from nidsmon.outputs.html import check_page
from nidsmon.outputs.tables import check_table_output, table_writer
from nidsmon.schemas import MODEL_SCHEMAS, check_schema
from nidsmon.schemas.columns import Schema, load_schema
from nidsmon.schemas.recognition import columns_to_learn, recognise
from nidsmon.schemas.tables import read_chunks
from nidsmon.schemas.text_layout import column_names
from nidsmon.scoring.devices import check_device
from nidsmon.scoring.folder import bundled_models, check_destination, load_model, save_model
from nidsmon.scoring.model import Model
from nidsmon.storage import StrPath, check_outputs
from nidsmon.training.descent import Progress
from nidsmon.training.families import FamilyTally, KindSamples, fit_families
from nidsmon.training.fit import MIN_ROWS, check_settings, fit
from nidsmon.training.gathering import gather_rows
from nidsmon.training.recipes import recipe_for
from nidsmon.training.rows import stream_rows
from nidsmon.training.sample import MAX_ROWS, RowSample

log = logging.getLogger(__name__)


def train(
    tables: Paths,
    schema: str | None = None,
    output: StrPath | None = None,
    arch: str = "cnvae",
    recipe: str = "tuned",
    epochs: int | None = None,
    seed: int = 0,
    device: str = "auto",
    force: bool = False,
    progress: Progress | None = None,
    wire: bool = False,
    max_rows: int | None = None,
    activation: str | None = None,
    pooling: str | None = None,
    families: bool = False,
) -> Model:
    """Train on the tables, and save the model in the folder `output` if one is given.

    An autoencoder learns from the normal rows, and a classifier from all. `wire` leaves out the columns that packets
    cannot supply or that only describe a test bed. `families` adds a stage that names the family of a flagged row.
    """
    paths, chosen_device = _table_paths(tables, "training"), check_device(device)
    schema = schema_of(paths, schema)
    settings = recipe_for(arch, recipe, schema, activation=activation, pooling=pooling)
    settings = settings if epochs is None else replace(settings, epochs=epochs)
    check_settings(settings, seed)
    if max_rows is not None and max_rows < MIN_ROWS:
        raise InputError(f"--max-rows must be at least {MIN_ROWS}")
    if output:
        check_destination(Path(output), force)
    columns = _columns_to_learn(paths, schema, wire)
    kinds = KindSamples(columns.name, seed) if families else None
    rows = gather_rows(paths, columns, RowSample(max_rows or MAX_ROWS, seed), is_supervised(arch), kinds)
    attacks = kinds.tables() if kinds else None
    model = fit(rows.table, columns, arch, settings, seed, chosen_device, progress, rows.survey, rows.is_attack)
    if attacks:
        model.families = fit_families(model, attacks, rows.table.filter(~rows.is_attack), seed)
    model.provenance["training_data"] = rows.sources
    if len(rows.table) < sum(source["rows"] for source in rows.sources):
        model.provenance["recipe"]["sampled_rows"] = len(rows.table)
    if output:
        save_model(model, Path(output))
    return model


def schema_of(tables: Paths, stated: str | None = None, use: Use = "training") -> str:
    return recognise(_table_paths(tables, use)) if stated is None else check_schema(stated, MODEL_SCHEMAS)


def usual_folder(schema: str) -> Path:
    """Where the command `train` saves a model, and `evaluate` looks for one, unless they are told."""
    return Path(f"{schema}-model")


def _columns_to_learn(paths: list[Path], name: str, wire: bool) -> Schema:
    schema = load_schema(name)
    if wire:
        unsuited = [name for name, column in schema.columns.items() if not column.suits_the_wire]
        log.info("For the wire, leaving out %s", ", ".join(unsuited) or "nothing")
        schema = schema.with_only(name for name in schema.columns if name not in unsuited)
    return columns_to_learn(paths, schema)


def score(
    tables: Paths,
    model: StrPath | Model,
    output: StrPath,
    device: str = "auto",
    sensitivity: str = "normal",
    force: bool = False,
) -> dict[str, int]:
    """Write the tables' rows plus `Model.results`, and count them. For a DataFrame, use `Model.score`."""
    paths, output = _table_paths(tables, "testing"), Path(output)
    check_outputs([output], paths)
    check_table_output(output, force)
    model = load_model(model, device, sensitivity)
    rows = anomalous = 0
    with table_writer(output, foreign_text=True) as write:
        for table, chunk in _alike_chunks(paths, model):
            results = model.results(table)
            for name, values in results.items():
                chunk = chunk.append_column(name, pa.array(values, pa.string() if values.dtype == object else None))
            write(chunk)
            rows, anomalous = rows + len(chunk), anomalous + int(np.sum(results["anomalous"]))
    return {"rows": rows, "anomalous": anomalous}


def evaluate(
    tables: Paths,
    model: StrPath | Model | None = None,
    device: str = "auto",
    sensitivity: str = "normal",
    report: StrPath | None = None,
) -> dict[str, float | None]:
    """Without a model, it takes the one in the usual folder for the tables' schema, or else the bundled one.

    `report` is an HTML page to write.
    """
    from nidsmon.training.metrics import Tally  # scikit-learn takes a second to import.

    paths, tally = _table_paths(tables, "testing"), Tally()
    if report:
        check_page(Path(report))
    check_outputs([as_path(report)], paths)
    model = load_model(model or _usual_model(recognise(paths)), device, sensitivity)
    if report:
        from nidsmon.comparison.evaluation import report_on

        return report_on(model, paths, Path(report))
    named = FamilyTally(model.families, model.schema.name) if model.families else None
    for path in paths:
        for part in stream_rows(path, model.schema, needs_labels=True):
            scores = model.scores(part.table)
            tally.add(part.is_attack, scores, model.is_anomalous(scores))
            if named:
                named.add(part.kinds, model.families_of(part.table, model.is_anomalous(scores)))
    figures = tally.figures() | (named.figures() if named else {})
    if not figures["rows"]:
        raise InputError("no row is complete, so there is nothing to measure")
    return figures


def _usual_model(schema: str) -> Path:
    if usual_folder(schema).is_dir():
        log.info("Evaluating the model in %s", usual_folder(schema))
        return usual_folder(schema)
    if schema not in bundled_models():
        raise InputError(f"no model for {schema} is bundled or in {usual_folder(schema)}; add --model")
    log.info("Evaluating the bundled model %s", schema)
    return bundled_models()[schema]


def _table_paths(tables: Paths, use: Use) -> list[Path]:
    if not (paths := as_paths(tables)):
        raise InputError("give at least one table")
    return [table_path(path, use) for path in paths]


def _alike_chunks(paths: list[Path], model: Model) -> Iterator[tuple[pa.Table, pa.Table]]:
    """For the model, and with the first file's own columns and types, less the results of any earlier scoring."""
    layout, schema = None, model.schema
    for path in paths:
        for chunk in read_chunks(path, schema):
            own = chunk.own.drop_columns(model.earlier_results(chunk.own.column_names))
            layout = layout or own.schema
            names, wanted = column_names(own.column_names, schema), column_names(layout.names, schema)
            if set(names) != set(wanted):
                raise InputError(f"{path} has other columns than {paths[0]}; score them one at a time")
            try:
                own = own.rename_columns(names).select(wanted).rename_columns(layout.names).cast(layout)
            except pa.ArrowException as error:
                raise InputError(f"{path} has other types than {paths[0]}; score them one at a time") from error
            yield chunk.table, own

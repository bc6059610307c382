"""`nidsmon train`, `score` and `evaluate`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Option

import nidsmon
from nidsmon.cli.options import Device, Force, Seed, Sensitivity, TableOutput, Tables, option
from nidsmon.cli.terminal import say, show, training_progress
from nidsmon.schemas import MODEL_SCHEMAS
from nidsmon.wording import counted

_Model = Annotated[str, option("--model", metavar="NAME|DIR", help="Such as nsl-kdd; see `nidsmon models`.")]
_ARCHITECTURES = (
    "From normal rows: cnvae, ae, vae. "
    "From labelled rows: cnn-shallow, cnn-moderate, cnn-deep, cnn-2d, fcn, vae-softmax, seq2seq."
)
_FIGURE_NAMES = {"f1": "F1", "f1_normal": "F1 of normal rows", "mcc": "MCC", "auroc": "AUROC"}


def train(
    tables: Tables,
    schema: Annotated[
        str | None,
        option(
            "--schema", metavar="NAME", help=f"One of {', '.join(MODEL_SCHEMAS)}. By default, what the tables show."
        ),
    ] = None,
    output: Annotated[
        Path | None, option("-o", "--output", metavar="DIR", help="The folder for the model; by default SCHEMA-model.")
    ] = None,
    wire: Annotated[
        bool, Option("--wire", help="Leave out columns that packets cannot supply or that describe a test bed.")
    ] = False,
    arch: Annotated[str, option("--arch", metavar="NAME", help=_ARCHITECTURES)] = "cnvae",
    recipe: Annotated[
        str, option("--recipe", metavar="tuned|paper", help="Scaling, optimiser and score: ours, or as published.")
    ] = "tuned",
    activation: Annotated[
        str | None, option("--activation", metavar="relu|tanh", help="For a cnn-* network; by default relu.")
    ] = None,
    pooling: Annotated[
        str | None, option("--pooling", metavar="max|average", help="For a cnn-* network; by default max.")
    ] = None,
    families: Annotated[
        bool, Option("--families", help="Also learn to name the family of a flagged row, such as DoS.")
    ] = False,
    epochs: Annotated[int | None, option("--epochs", metavar="N", help="Instead of the recipe's.")] = None,
    max_rows: Annotated[
        int | None, option("--max-rows", metavar="N", help="Of more normal rows, take a sample; by default 500000.")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    force: Force = False,
) -> None:
    """Train a model on tables, or on a fetched dataset such as nsl-kdd."""
    from nidsmon.api.tables import schema_of, usual_folder

    schema = schema_of(tables, schema)
    output = output or usual_folder(schema)
    with training_progress() as progress:
        model = nidsmon.train(
            tables,
            schema,
            output,
            arch,
            recipe,
            epochs,
            seed,
            device,
            force,
            progress,
            wire,
            max_rows,
            activation,
            pooling,
            families,
        )
    sources = model.provenance["training_data"]
    rows = counted(sum(source["rows"] for source in sources), "row" if model.is_classifier else "normal row")
    if sampled := model.provenance["recipe"].get("sampled_rows"):
        rows = f"a uniform sample of {sampled:,} of {rows}"
    if model.is_classifier:
        rows += f" ({counted(sum(source['attacks'] for source in sources), 'attack')})"
    trained_on = model.provenance["recipe"]["device"]
    show(f"Trained {arch} ({recipe}) on {rows} of {schema} on {trained_on}, and saved in {output}.")
    show(
        f"Its score is {model.scorer.meaning}. "
        f"{model.false_alarm_rate:.1%} of the normal rows score above the threshold, {model.threshold:.4g}."
    )
    if model.families:
        show(f"It names a flagged row {', '.join(model.families.names)} or unknown.")


def score(
    tables: Tables,
    model: _Model,
    output: TableOutput,
    device: Device = "auto",
    sensitivity: Sensitivity = "normal",
    force: Force = False,
) -> None:
    """Add a score and a verdict to each row of tables."""
    loaded = nidsmon.load_model(model, device, sensitivity)
    counts = nidsmon.score(tables, loaded, output, force=force)
    say(f"Scored {counted(counts['rows'], 'row')} on {loaded.device}; {counts['anomalous']:,} anomalous")


def evaluate(
    tables: Tables,
    model: Annotated[
        str | None, option("--model", metavar="NAME|DIR", help="By default SCHEMA-model, or else the bundled one.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the figures as JSON.")] = False,
    report: Annotated[
        Path | None, option("--report", metavar="FILE.html", help="Write a page with curves and histograms.")
    ] = None,
    device: Device = "auto",
    sensitivity: Sensitivity = "normal",
) -> None:
    """Measure a model on labelled tables. Attack is the positive class."""
    figures = nidsmon.evaluate(tables, model, device, sensitivity, report)
    if as_json:
        show(json.dumps(figures))
        return
    for name, value in figures.items():
        text = "undefined" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
        show(f"{_FIGURE_NAMES.get(name, name.replace('_', ' ')):22}{text:>10}")

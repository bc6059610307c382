"""Rebuilds the bundled models from the public data and the lab's recordings.

python -m models.build ../shared
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa

import nidsmon
from nidsmon.api.sources import open_captures
from nidsmon.compiled import Array
from nidsmon.pipeline import Pipeline
from nidsmon.schemas.columns import Schema, load_schema
from nidsmon.scoring.folder import GENERIC_MODEL, save_model
from nidsmon.scoring.model import Model
from nidsmon.training.fit import calibrate, describe_source, fit
from nidsmon.training.recipes import TRAFFIC_RECIPE
from nidsmon.training.rows import read_rows
from nidsmon.training.traffic import Sample, Traffic

MODELS = Path(__file__).parent
RECORDED = MODELS.parent / "captures" / "recorded"
LAB_FIT = [RECORDED / "site1-ordinary-a.pcap.gz", RECORDED / "site1-ordinary-b.pcap.gz"]
LAB_THRESHOLD = [RECORDED / "site2-ordinary-a.pcap.gz"]
BENCHMARK = Path("datasets/nsl-kdd/KDDTrain+.txt.gz")
RECIPE = replace(TRAFFIC_RECIPE, epochs=4)
HELD_OUT_EVERY = 3

# Large uploads, polling and busy clients are routine on many networks. Only a baseline can know that they are not.
WIDER_TOLERANCES = {"uploaded": 50_000_000, "steady_repeats": 200, "repeats": 60}


def generic_schema() -> Schema:
    schema = load_schema("behavior")
    wider = {name: replace(schema.columns[name], tolerance=value) for name, value in WIDER_TOLERANCES.items()}
    return replace(schema, columns=schema.columns | wider)


@cache
def read_traffic(capture: Path) -> Traffic:
    pipeline = Pipeline(open_captures(capture), "behavior")
    sample = Sample(pipeline.extractor)
    for records in pipeline.records():
        sample.add(records)
    return sample.traffic()


@cache
def benchmark_rows(path: Path) -> pa.Table:
    """NSL-KDD's normal rows. It lacks the project's own columns, so they are taken as ordinary."""
    rows = read_rows([path], load_schema("nsl-kdd"), needs_labels=True)
    normal = rows.table.filter(~rows.is_attack)
    zeros, layout = np.zeros(len(normal)), read_traffic(LAB_FIT[0]).table.schema
    columns = {name: normal[name] if name in normal.column_names else zeros for name in layout.names}
    return pa.table(columns).cast(layout)


def split_captures(ordinary: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """Those to fit on, and those that set the threshold."""
    held_out = list(ordinary[::HELD_OUT_EVERY])
    return [capture for capture in ordinary if capture not in held_out], held_out


def training_rows(ordinary: Sequence[Path], benchmark: Path | None) -> pa.Table:
    """The public captures are small, so their records are repeated to weigh as much as the lab's."""
    lab, public = (pa.concat_tables(read_traffic(path).table for path in paths) for paths in (LAB_FIT, ordinary))
    repeated = public.take(np.resize(np.arange(len(public)), len(lab)))
    return pa.concat_tables([*([benchmark_rows(benchmark)] if benchmark else []), lab, repeated])


def held_out_scores(score: Callable[[pa.Table], Array], ordinary: Sequence[Path]) -> Array:
    """Of flows, half the lab's and half the public captures'."""
    lab, public = (
        np.concatenate([read_traffic(path).flow_scores(score) for path in paths]) for paths in (LAB_THRESHOLD, ordinary)
    )
    return np.concatenate([lab, np.resize(public, len(lab))])


def build_generic(ordinary: Sequence[Path], benchmark: Path | None, seed: int = 0) -> Model:
    fitted, held_out = split_captures(ordinary)
    model = fit(training_rows(fitted, benchmark), generic_schema(), "cnvae", RECIPE, seed, "cpu")
    calibrate(model, held_out_scores(model.scores, held_out), RECIPE)
    uses = {"fit": [*filter(None, [benchmark]), *LAB_FIT, *fitted], "threshold": [*LAB_THRESHOLD, *held_out]}
    model.provenance["training_data"] = [describe_source(path) | {"use": use} for use in uses for path in uses[use]]
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder with datasets/nsl-kdd and captures/ordinary")
    data = parser.parse_args().data
    generic = build_generic(sorted((data / "captures" / "ordinary").iterdir()), data / BENCHMARK)
    save_model(generic, MODELS / GENERIC_MODEL)
    plain = nidsmon.train(data / BENCHMARK, "nsl-kdd", MODELS / "nsl-kdd", device="cpu", force=True)
    for model in (generic, plain):
        print(f"{model.name}: {model.levels}")


if __name__ == "__main__":
    main()

"""The model folder: `model.safetensors` and `model.json`. Loading one runs no code."""

import hashlib
import json
import math
import os
from dataclasses import asdict, replace
from importlib import resources
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from nidsmon.errors import InputError
from nidsmon.networks import ARCHITECTURES, is_supervised
from nidsmon.schemas import MODEL_SCHEMAS, check_schema
from nidsmon.schemas.columns import load_schema
from nidsmon.scoring.devices import check_device
from nidsmon.scoring.encoding import LEAST_KNEE, Encoding, Scaling
from nidsmon.scoring.engine import Engine
from nidsmon.scoring.families import FamilyNamer
from nidsmon.scoring.model import SENSITIVITIES, Level, Model
from nidsmon.scoring.scorer import SCORERS, AttackProbability
from nidsmon.settings import chosen_model
from nidsmon.storage import StrPath, write_through

FORMAT_VERSION = 1
GENERIC_MODEL = "generic"
MAX_WEIGHTS_BYTES, MAX_DESCRIPTION_BYTES = 256 << 20, 16 << 20
MAX_INPUTS = 4096
_DESCRIPTION, _WEIGHTS = "model.json", "model.safetensors"
_NEW_DESCRIPTION, _NEW_WEIGHTS = ".model.json.new", ".model.safetensors.new"
_FAMILIES = "families."  # The prefix of their tensors.
_PROVENANCE = ("seed", "recipe", "training_data", "losses")


def bundled_models() -> dict[str, Path]:
    folders = Path(str(resources.files("nidsmon.models"))).iterdir()
    return {folder.name: folder for folder in sorted(folders) if (folder / _DESCRIPTION).is_file()}


def default_model() -> Path:
    """The user's choice, or else the generic one. No folder that merely has its name stands in for it."""
    name = chosen_model() or GENERIC_MODEL
    folder = bundled_models().get(name, Path(name))
    if not folder.is_dir():
        raise InputError(f"the default model {name} is gone; run `nidsmon models --default {GENERIC_MODEL}`")
    return folder


def find_model(model: StrPath) -> Path:
    folder = Path(model)
    if not (folder / _DESCRIPTION).exists():  # A folder of data may well share a bundled model's name.
        folder = bundled_models().get(str(model), folder)
    if not folder.is_dir():
        raise InputError(f"{model} is neither a model folder nor a bundled model ({', '.join(bundled_models())})")
    return folder


def load_model(model: StrPath | Model | None = None, device: str = "auto", sensitivity: str = "normal") -> Model:
    """Load a model folder, or a model by name. A model that is already loaded stays on its device."""
    if sensitivity not in SENSITIVITIES:
        raise InputError(f"the sensitivity must be one of {', '.join(SENSITIVITIES)}, not {sensitivity!r}")
    if isinstance(model, Model):
        return model if sensitivity == "normal" else replace(model, sensitivity=sensitivity)
    chosen_device, model = check_device(device), model or default_model()
    folder = find_model(model)
    try:
        loaded = _read(folder, chosen_device)
    except KeyError as error:
        raise InputError(f"the model {model} is damaged: {_DESCRIPTION} lacks {error}") from error
    except OSError as error:
        raise InputError(f"the model {model} is damaged: {Path(error.filename).name}: {error.strerror}") from error
    except (ValueError, TypeError, AttributeError, ArithmeticError, RuntimeError, safetensors.SafetensorError) as error:
        cause = f"{_DESCRIPTION} is not JSON" if isinstance(error, json.JSONDecodeError) else str(error)
        raise InputError(f"the model {model} is damaged: {cause.splitlines()[0]}") from error
    loaded.sensitivity = sensitivity
    return loaded


def _read(folder: Path, device: str) -> Model:
    description = json.loads(_read_file(_description_in(folder), MAX_DESCRIPTION_BYTES))
    if description["format_version"] != FORMAT_VERSION:
        raise InputError(f"the model {folder} has format {description['format_version']!r}; upgrade nidsmon to use it")
    schema = load_schema(check_schema(description["schema"], MODEL_SCHEMAS)).with_only(description["columns"])
    scaling = {name: Scaling(**scale) for name, scale in description["scaling"].items()}
    encoding = Encoding(description["columns"], scaling, description["vocabulary"], description["usual"])
    stated = {**description["other_sensitivities"], "normal": description}
    levels = {name: Level(stated[name]["threshold"], stated[name]["false_alarm_rate"]) for name in SENSITIVITIES}
    _require(all(0 < level.threshold < math.inf for level in levels.values()), "a threshold is not a positive number")
    _require(all(0 <= level.false_alarm_rate <= 1 for level in levels.values()), "a false-alarm rate is not a share")
    _require(all(math.isfinite(scale.high - scale.low) for scale in scaling.values()), "a range is not finite")
    _require(all(LEAST_KNEE <= scale.knee <= 1 for scale in scaling.values()), "a scale is out of range")
    for name in encoding.columns:
        is_category = schema.columns[name].type == "category"
        _require(name in (encoding.vocabulary if is_category else scaling) and name in encoding.usual, f"no {name}")
    _require(len(encoding.columns) == len(scaling) + len(encoding.vocabulary), "its columns do not match")
    _require(sum(encoding.widths()) <= MAX_INPUTS, f"its network has more than {MAX_INPUTS:,} inputs")

    stored = _read_file(folder / _WEIGHTS, MAX_WEIGHTS_BYTES)
    _require(hashlib.sha256(stored).hexdigest() == description["weights_sha256"], f"{_WEIGHTS} fails its checksum")
    weights = safetensors.torch.load(stored)
    _require(all(tensor.isfinite().all() for tensor in weights.values()), "a weight is not finite")
    examples = {name.removeprefix(_FAMILIES): weights.pop(name) for name in [*weights] if name.startswith(_FAMILIES)}
    families = FamilyNamer.stored(description["families"], examples, encoding) if "families" in description else None
    settings, scoring = dict(description["architecture"]), dict(description["score"])
    architecture, kind = settings.pop("name"), scoring.pop("name")
    _require(architecture in ARCHITECTURES, f"unknown architecture {architecture!r}")
    _require(kind in SCORERS, f"unknown score {kind!r}")
    _require(is_supervised(architecture) == (kind == AttackProbability.kind), f"{architecture} has no score {kind!r}")
    with torch.device("meta"):  # Nothing is allocated on the description's word alone.
        network = ARCHITECTURES[architecture].for_columns(encoding.widths(), **settings)
    scorer = SCORERS[kind](encoding, network, **scoring)
    shapes = {name: tensor.shape for name, tensor in scorer.state_dict().items()}
    _require(shapes == {name: tensor.shape for name, tensor in weights.items()}, "the weights do not fit its network")
    scorer.load_state_dict(weights, assign=True)
    provenance = {key: description[key] for key in _PROVENANCE}
    return Model(
        folder.resolve().name,
        schema,
        architecture,
        encoding,
        Engine(scorer.eval(), device),
        levels,
        provenance,
        families=families,
    )


def _description_in(folder: Path) -> Path:
    """A save that was killed just after its new weights took their place has left their description beside them."""
    is_half_saved = (folder / _NEW_DESCRIPTION).exists() and not (folder / _NEW_WEIGHTS).exists()
    return folder / (_NEW_DESCRIPTION if is_half_saved else _DESCRIPTION)


def _read_file(path: Path, most_bytes: int) -> bytes:
    _require(path.stat().st_size <= most_bytes, f"{path.name} is larger than {most_bytes >> 20} MiB")
    _require(path.is_file(), f"{path.name} is not a file")
    return path.read_bytes()


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def check_destination(folder: Path, force: bool) -> None:
    """Refuse, before any training, a place where the model could not be saved without loss."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give a folder for the model")
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"cannot write to {nearest}")
    if not force and any((folder / name).exists() for name in (_DESCRIPTION, _WEIGHTS)):
        raise InputError(f"{folder} already holds a model; add --force to replace it")


def save_model(model: Model, folder: Path) -> None:
    """Killed at any moment, it leaves the earlier model or the new one. Other files in the folder stay."""
    tensors = dict(model.scorer.state_dict())
    if model.families:
        tensors |= {_FAMILIES + name: tensor for name, tensor in model.families.tensors().items()}
    weights = safetensors.torch.save(tensors)
    description = {
        "format_version": FORMAT_VERSION,
        "schema": model.schema.name,
        "architecture": {"name": model.architecture, **model.scorer.network.settings},
        "score": {"name": model.scorer.kind, **model.scorer.settings},
        **asdict(model.levels["normal"]),
        "other_sensitivities": {name: asdict(level) for name, level in model.levels.items() if name != "normal"},
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        **({"families": model.families.description()} if model.families else {}),
        **model.provenance,
        **asdict(model.encoding),
    }
    folder.mkdir(parents=True, exist_ok=True)
    _finish_or_undo_save(folder)
    try:
        for name, data in (
            (_NEW_WEIGHTS, weights),
            (_NEW_DESCRIPTION, f"{json.dumps(description, indent=2)}\n".encode()),
        ):
            with (folder / name).open("xb") as stream:
                write_through(stream, data)
        (folder / _NEW_WEIGHTS).replace(folder / _WEIGHTS)
    finally:
        _finish_or_undo_save(folder)
    model.name = folder.resolve().name


def _finish_or_undo_save(folder: Path) -> None:
    if _description_in(folder).name == _NEW_DESCRIPTION:
        (folder / _NEW_DESCRIPTION).replace(folder / _DESCRIPTION)
    for name in (_NEW_DESCRIPTION, _NEW_WEIGHTS):
        (folder / name).unlink(missing_ok=True)

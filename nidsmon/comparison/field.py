"""The models and protocols that a comparison runs, chosen by name."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from nidsmon.comparison.baselines import BASELINES, AlwaysAttack
from nidsmon.comparison.entrant import ALWAYS_ATTACK, Detector, Entrant
from nidsmon.comparison.protocols import PROTOCOLS, Protocol
from nidsmon.errors import InputError
from nidsmon.networks import ARCHITECTURES, is_supervised
from nidsmon.schemas.columns import Schema
from nidsmon.training.descent import Progress
from nidsmon.training.fit import check_settings, fit
from nidsmon.training.recipes import Recipe, recipe_for
from nidsmon.training.rows import Rows

_OURS = "cnvae:tuned"


@dataclass(frozen=True)
class Network:
    architecture: str
    recipe_name: str
    epochs: int | None
    device: str
    is_seeded: bool = True

    @property
    def name(self) -> str:
        return f"{self.architecture}:{self.recipe_name}"

    @property
    def is_supervised(self) -> bool:
        return is_supervised(self.architecture)

    def recipe(self, schema: str | None) -> Recipe:
        recipe = recipe_for(self.architecture, self.recipe_name, schema)
        return recipe if self.epochs is None else replace(recipe, epochs=self.epochs)

    def identity(self, schema: str) -> dict[str, Any]:
        return {**asdict(self.recipe(schema)), "device": self.device}

    def fit(self, rows: Rows, schema: Schema, seed: int, progress: Progress | None) -> Detector:
        recipe = self.recipe(schema.name)
        model = fit(
            rows.table, schema, self.architecture, recipe, seed, self.device, progress, is_attack=rows.is_attack
        )
        learnt = len(rows.table) if self.is_supervised else int((~rows.is_attack).sum())
        return Detector(model.scores, model.threshold, learnt, model.provenance["losses"])


def choose_entrants(patterns: Sequence[str], epochs: int | None, device: str) -> list[Entrant]:
    """Always-attack, then those that learn from normal rows, then the classifiers.

    Of the tuned networks, only the conv VAE runs unless a pattern names the recipe.
    """
    entrants: list[Entrant] = [AlwaysAttack(), *BASELINES]
    for name in ("paper", "tuned"):
        for architecture in sorted(ARCHITECTURES, key=lambda architecture: architecture == "cnvae"):
            network = Network(architecture, name, epochs, device)
            check_settings(network.recipe(None), 0)
            entrants.append(network)
    names = [entrant.name for entrant in entrants]
    usual = {name: name.partition(":")[0] for name in names if name == _OURS or not name.endswith(":tuned")}
    chosen = {ALWAYS_ATTACK}
    for pattern in patterns or ["*"]:
        chosen |= _matching(pattern, dict(zip(names, names, strict=True)) if ":" in pattern else usual, "model")
    return sorted((entrant for entrant in entrants if entrant.name in chosen), key=lambda one: one.is_supervised)


def choose_protocols(patterns: Sequence[str]) -> list[Protocol]:
    names = {name: name for name in PROTOCOLS}
    chosen = {name for pattern in patterns or ["*"] for name in _matching(pattern, names, "protocol")}
    return [protocol for name, protocol in PROTOCOLS.items() if name in chosen]


def _matching(pattern: str, spellings: dict[str, str], what: str) -> set[str]:
    if names := {name for name, spelling in spellings.items() if fnmatchcase(spelling, pattern)}:
        return names
    raise InputError(f"no {what} is named {pattern!r}; there are {', '.join(dict.fromkeys(spellings.values()))}")

"""How each architecture is trained and scored. docs/models.md gives the reasons for the papers' loose places."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from nidsmon.errors import InputError
from nidsmon.networks import ARCHITECTURES, is_supervised


@dataclass(frozen=True)
class Recipe:
    name: str = "tuned"
    epochs: int = 10
    batch_size: int = 256
    learning_rate: float = 0.003
    kl_weight: float = 0.001
    variance_floor: float = 1e-5
    false_alarm_rate: float = 0.05
    least_error: float = 0  # A floor under the threshold, as a sum of squared whitened errors.
    optimiser: Literal["adam", "sgd"] = "adam"
    momentum: float = 0  # SGD's.
    weight_decay: float = 0
    anneals: bool = True  # Whether the learning rate falls along a cosine.
    xavier: bool = False  # Whether the weights start Xavier normal, and not as torch draws them.
    # `fitted` is `log`, with a scale that resolves small fractions, and with only the words that training rows have.
    scaling: Literal["linear", "log", "fitted"] = "log"
    score: str = "whitened"  # A scorer's kind.
    components: int = 1  # At most. This and the next two are `WhitenedResiduals`' settings.
    rarity_weight: float = 0
    overall: float = 0
    network: dict[str, Any] = field(default_factory=dict)  # Settings other than the architecture's own.


# Networks differ far more than a table's rows do, so a wire column's error counts for less.
TRAFFIC_RECIPE = Recipe("traffic", kl_weight=0.02, variance_floor=0.25, false_alarm_rate=0.01, least_error=14)

_PAPER = Recipe("paper", learning_rate=0.001, kl_weight=1, anneals=False, xavier=True, scaling="linear")
_THESIS = replace(_PAPER, epochs=30, optimiser="sgd", momentum=0.3, weight_decay=0.001, score="loss")
_STUDY = replace(_PAPER, score="probability")
_USUAL = {False: (Recipe(), _THESIS), True: (Recipe(epochs=5, score="probability"), _STUDY)}  # By `is_supervised`.
_OWN = {
    ("ae", "tuned"): Recipe(network={"softmax": False}),  # A softmax sums to 1, and no encoded row does.
    ("vae", "tuned"): Recipe(network={"softmax": False}),
    ("cnn-shallow", "paper"): replace(_STUDY, batch_size=64),
    ("cnn-moderate", "paper"): replace(_STUDY, batch_size=128),
}

# The conv VAE's. docs/results.md says how they were chosen.
_TUNED = Recipe(components=48, rarity_weight=0.1, overall=0.5, scaling="fitted")
_TUNED_FOR: dict[str | None, Recipe] = {
    "unsw-nb15": replace(_TUNED, components=256, rarity_weight=0, overall=0, kl_weight=0.2, variance_floor=1e-6),
    "kyoto": replace(_TUNED, components=32, rarity_weight=1, kl_weight=0.02),
}


def recipe_for(architecture: str, name: str = "tuned", schema: str | None = None, **options: str | None) -> Recipe:
    """`options` are the user's choices of a CNN's layers. None leaves one to the recipe."""
    usual = {recipe.name: recipe for recipe in _USUAL[is_supervised(architecture)]}
    if name not in usual:
        raise InputError(f"the recipe must be {' or '.join(usual)}, not {name!r}")
    recipe, choices = _OWN.get((architecture, name), usual[name]), ARCHITECTURES[architecture].choices
    if (architecture, name) == ("cnvae", "tuned"):
        recipe = _TUNED_FOR.get(schema, _TUNED)
    chosen = {option: value for option, value in options.items() if value is not None}
    for option, value in chosen.items():
        if option not in choices:
            others = ", ".join(other for other, network in ARCHITECTURES.items() if option in network.choices)
            raise InputError(f"--{option} is for {others}, not {architecture}")
        if value not in choices[option]:
            raise InputError(f"the {option} must be {' or '.join(choices[option])}, not {value!r}")
    return replace(recipe, network=recipe.network | chosen)

"""Which rows each of the papers' experiments trains on, and which it tests on.

split = PROTOCOLS["nsl-kdd-thesis"].split(Catalogue([folder]))
"""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nidsmon.comparison.files import Catalogue
from nidsmon.errors import InputError
from nidsmon.schemas.columns import Schema, load_schema
from nidsmon.schemas.recognition import columns_to_learn
from nidsmon.training.kinds import Names
from nidsmon.training.rows import Rows, joined, read_rows

SPLIT_SEED = 2021  # Not a model's seed: all models meet the same rows.
_ATTACKS_PER_NORMAL_ROW, _TRAINING_SHARE = 0.15, 0.75

Places = NDArray[np.intp]


@dataclass(frozen=True)
class Split:
    """Three disjoint sets of places in `pool`."""

    schema: Schema
    pool: Rows
    origins: Names  # The name of the file that each row of the pool came from.
    training: Places
    testing: Places
    unsampled: Places  # The attacks that the thesis's split leaves out. They can serve for validation.


@dataclass(frozen=True)
class Protocol:
    """Without `testing` files, it is the thesis's split of the `training` files."""

    name: str
    title: str
    schema: str
    training: tuple[str, ...]  # Patterns, as `Catalogue.find` takes them.
    testing: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()  # Pooled too, if present.
    attacks: int | None = None  # How many the thesis's split samples, if not 15% of the normal count.
    left_out: tuple[str, ...] = ()  # Columns.
    figures: tuple[str, ...] = (
        "accuracy",
        "f1_normal",
        "auroc",
        "false_positive_rate",
    )  # Those that the terminal shows.

    @property
    def has_attacks_to_learn(self) -> bool:
        return bool(self.testing)

    def missing(self, catalogue: Catalogue) -> list[str]:
        return [pattern for pattern in self.training + self.testing if not catalogue.find([pattern])]

    def files(self, catalogue: Catalogue) -> tuple[list[Path], list[Path]]:
        """Those that training rows come from, and those that only test."""
        if missing := self.missing(catalogue):
            raise InputError(f"{self.name} needs {' and '.join(missing)}")
        return catalogue.find(self.optional + self.training), catalogue.find(self.testing)

    def identity(self, catalogue: Catalogue) -> dict[str, Any]:
        """All that decides its rows."""
        training, testing = ([catalogue.sha256(path) for path in paths] for paths in self.files(catalogue))
        draw = None if testing else [SPLIT_SEED, self.attacks or _ATTACKS_PER_NORMAL_ROW, _TRAINING_SHARE]
        return {"training": training, "testing": testing, "draw": draw, "left_out": self.left_out}

    def split(self, catalogue: Catalogue) -> Split:
        training, testing = self.files(catalogue)
        paths = training + testing
        schema = columns_to_learn(paths, load_schema(self.schema))
        schema = schema.with_only([name for name in schema.columns if name not in self.left_out])
        parts = [read_rows([path], schema, needs_labels=True) for path in paths]
        sizes = [len(part.table) for part in parts]
        pool, origins = joined(parts), np.repeat(np.array([path.name for path in paths], object), sizes)
        if not testing:
            return Split(schema, pool, origins, *thesis_split(pool.is_attack, self.attacks))
        places, boundary = np.arange(sum(sizes)), sum(sizes[: len(training)])
        return Split(schema, pool, origins, places[:boundary], places[boundary:], places[:0])


def thesis_split(is_attack: NDArray[np.bool_], attacks: int | None = None) -> tuple[Places, Places, Places]:
    """Of all normal rows plus a sample of attacks, 75% train, all of them normal. Returns them, the rest, and the
    attacks that were not sampled."""
    random = np.random.default_rng(SPLIT_SEED)
    normal, attack = random.permutation(np.flatnonzero(~is_attack)), random.permutation(np.flatnonzero(is_attack))
    wanted = round(_ATTACKS_PER_NORMAL_ROW * len(normal)) if attacks is None else attacks
    sampled, unsampled = np.split(attack, [wanted])
    training, held_out = np.split(normal, [int(_TRAINING_SHARE * (len(normal) + len(sampled)))])
    return np.sort(training), np.sort(np.concatenate([held_out, sampled])), np.sort(unsampled)


_UNSW = Protocol(
    "unsw-nb15-thesis",
    "UNSW-NB15, the thesis's split",
    "unsw-nb15",
    ("UNSW?NB15_testing-set",),
    optional=("UNSW?NB15_training-set",),
)
_KDD_TRAINING = {"train": "KDDTrain+", "train20": "KDDTrain+_20Percent"}
_KDD_TESTING = {"test": "KDDTest+", "test21": "KDDTest-21"}
_nsl_kdd = partial(Protocol, schema="nsl-kdd", figures=("accuracy", "f1", "auroc", "false_positive_rate"))
_kyoto = partial(Protocol, schema="kyoto", figures=("mcc", "auroc", "f1", "false_positive_rate"))
_mawilab = partial(Protocol, schema="mawilab", training=("*flow?001*",), figures=("f1", "f1_normal", "mcc", "auroc"))
_CATALOGUE = (
    Protocol("nsl-kdd-thesis", "NSL-KDD, the thesis's split", "nsl-kdd", ("KDDTrain+", "KDDTest+"), attacks=10_719),
    _UNSW,
    replace(
        _UNSW,
        name="unsw-nb15-no-ttl",
        title=f"{_UNSW.title}, without the TTL columns",
        left_out=("sttl", "dttl", "ct_state_ttl"),
    ),
    Protocol("trabid-thesis", "TRAbID, the thesis's split", "trabid", ("TRAbID*",)),
    *(
        _nsl_kdd(f"nsl-kdd-{train}-{test}", f"{training} to {testing}", training=(training,), testing=(testing,))
        for train, training in _KDD_TRAINING.items()
        for test, testing in _KDD_TESTING.items()
    ),
    _kyoto("kyoto-jan-feb", "Kyoto, January to February 2015", training=("201501*",), testing=("201502*",)),
    *(
        _mawilab(f"mawilab-{flow}", f"MAWILab, Flow 001 to Flow {flow}", testing=(f"*flow?{flow}*",))
        for flow in ("002", "003", "004")
    ),
)
PROTOCOLS = {protocol.name: protocol for protocol in _CATALOGUE}

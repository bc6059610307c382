"""Which rows each of the papers' experiments trains on, and which it tests on.

split = PROTOCOLS["nsl-kdd-thesis"].split(Catalogue([folder]))
"""

from dataclasses import dataclass
from pathlib import Path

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


_UNSW = {"training": ("UNSW?NB15_testing-set",), "optional": ("UNSW?NB15_training-set",)}
_KDD_TRAINING = {"train": "KDDTrain+", "train20": "KDDTrain+_20Percent"}
_KDD_TESTING = {"test": "KDDTest+", "test21": "KDDTest-21"}
_CATALOGUE = (
    Protocol("nsl-kdd-thesis", "NSL-KDD, the thesis's split", "nsl-kdd", ("KDDTrain+", "KDDTest+"), attacks=10_719),
    Protocol(
        "unsw-nb15-thesis", "UNSW-NB15, the thesis's split", "unsw-nb15", _UNSW["training"], (), _UNSW["optional"]
    ),
    Protocol(
        "unsw-nb15-no-ttl",
        "UNSW-NB15, the thesis's split, without the TTL columns",
        "unsw-nb15",
        _UNSW["training"],
        optional=_UNSW["optional"],
        left_out=("sttl", "dttl", "ct_state_ttl"),
    ),
    Protocol("trabid-thesis", "TRAbID, the thesis's split", "trabid", ("TRAbID*",)),
    *(
        Protocol(f"nsl-kdd-{train}-{test}", f"{training} to {testing}", "nsl-kdd", (training,), (testing,))
        for train, training in _KDD_TRAINING.items()
        for test, testing in _KDD_TESTING.items()
    ),
    Protocol("kyoto-jan-feb", "Kyoto, January to February 2015", "kyoto", ("201501*",), ("201502*",)),
    *(
        Protocol(f"mawilab-{flow}", f"MAWILab, Flow 001 to {flow}", "mawilab", ("*flow?001*",), (f"*flow?{flow}*",))
        for flow in ("002", "003", "004")
    ),
)
PROTOCOLS = {protocol.name: protocol for protocol in _CATALOGUE}

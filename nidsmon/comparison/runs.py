"""Runs models by protocols by seeds, and keeps each result as soon as it has it."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from nidsmon.comparison.embedding import Map, map_rows
from nidsmon.comparison.entrant import Entrant
from nidsmon.comparison.files import Catalogue
from nidsmon.comparison.outcome import Outcome, Trial
from nidsmon.comparison.protocols import Protocol, Split
from nidsmon.comparison.store import Key, Store
from nidsmon.errors import NidsmonError
from nidsmon.wording import counted, duration

Progress = Callable[[str, float, int], None]  # What is being trained; trainings done, with a fraction; all of them.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Section:
    """The results on one test set."""

    name: str
    title: str
    files: Sequence[str]
    outcomes: dict[str, list[Outcome]]  # By model, then seed.
    map: Map | None
    figures: Sequence[str] = ()  # Those that matter most.


@dataclass(frozen=True)
class _Training:
    """One model, for the protocols that share its training rows and still lack its result."""

    entrant: Entrant
    seed: int
    protocols: list[Protocol]

    def __str__(self) -> str:
        seed = f", seed {self.seed}," if self.entrant.is_seeded else ""
        return f"{self.entrant.name}{seed} for {', '.join(protocol.name for protocol in self.protocols)}"


@dataclass
class Contest:
    catalogue: Catalogue
    store: Store
    protocols: Sequence[Protocol]
    entrants: Sequence[Entrant]
    seeds: int
    _splits: dict[Protocol, Split] = field(default_factory=dict, init=False)

    def run(self, progress: Progress | None = None) -> list[str]:
        """Do what the store lacks. One failure does not stop the rest; returns a line for each."""
        trainings, failures = self._trainings(), []
        log.info("%s to do", counted(len(trainings), "training"))
        for done, training in enumerate(trainings):
            started, show = time.monotonic(), partial(_show, progress, str(training), done, len(trainings))
            show(0, 1, 0)
            try:
                self._train_and_test(training, show)
            except NidsmonError as error:
                failures.append(f"{training}: {error}")
                log.warning("%s", failures[-1])
            else:
                log.info("[%d/%d] %s: %s", done + 1, len(trainings), training, duration(time.monotonic() - started))
        return failures

    def sections(self) -> list[Section]:
        """Of all that the store has."""
        sections = []
        for protocol in self.protocols:
            outcomes: dict[str, list[Outcome]] = {}
            for entrant, seed in self._runs(protocol):
                if outcome := self.store.outcome(self._key(protocol, entrant, seed)):
                    outcomes.setdefault(entrant.name, []).append(outcome)
            if outcomes:
                files = [path.name for paths in protocol.files(self.catalogue) for path in paths]
                tsne = self.store.map(self._map_key(protocol))
                sections.append(Section(protocol.name, protocol.title, files, outcomes, tsne, protocol.figures))
        return sections

    def _runs(self, protocol: Protocol) -> Iterator[tuple[Entrant, int]]:
        for entrant in self.entrants:
            if protocol.has_attacks_to_learn or not entrant.is_supervised:
                yield from ((entrant, seed) for seed in range(self.seeds if entrant.is_seeded else 1))

    def _trainings(self) -> list[_Training]:
        """Seed by seed, so that an interrupted comparison has one result in as many cells as possible."""
        trainings: dict[str, _Training] = {}
        for protocol in self.protocols:
            rows = protocol.identity(self.catalogue) | {"testing": None}
            for entrant, seed in self._runs(protocol):
                if not self.store.outcome(self._key(protocol, entrant, seed)):
                    shared = trainings.setdefault(f"{rows} {entrant.name} {seed}", _Training(entrant, seed, []))
                    shared.protocols.append(protocol)
        return sorted(trainings.values(), key=lambda training: training.seed)

    def _train_and_test(self, training: _Training, progress: Callable[[int, int, float], None]) -> None:
        entrant, seed = training.entrant, training.seed
        # The last training's tables stay in memory, as the next is likely to need them.
        kept = self._splits
        self._splits = {protocol: kept.get(protocol) or self._read(protocol) for protocol in training.protocols}
        first = self._splits[training.protocols[0]]
        rows, started = first.pool.take(first.training), time.process_time()
        detector = entrant.fit(rows, first.schema, seed, progress)
        seconds = round(time.process_time() - started, 2)
        for protocol, split in self._splits.items():
            trial = Trial(entrant.name, entrant.is_supervised, detector, protocol.schema)
            trial.add(split.pool.take(split.testing))
            self.store.save(self._key(protocol, entrant, seed), trial.outcome(seed, seconds))

    def _read(self, protocol: Protocol) -> Split:
        split = protocol.split(self.catalogue)
        if not self.store.map(self._map_key(protocol)):
            self.store.save(self._map_key(protocol), map_rows(split.pool.take(split.testing), split.schema))
        return split

    def _map_key(self, protocol: Protocol) -> Key:
        return {"protocol": protocol.name, "name": "t-sne", "rows": protocol.identity(self.catalogue)}

    def _key(self, protocol: Protocol, entrant: Entrant, seed: int) -> Key:
        return self._map_key(protocol) | {
            "name": f"{entrant.name}-{seed}",
            "settings": entrant.identity(protocol.schema),
        }


def _show(progress: Progress | None, name: str, done: int, trainings: int, step: int, steps: int, _: float) -> None:
    if progress:
        progress(name, done + step / steps, trainings)

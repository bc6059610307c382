"""The label file: one row for each attack and each harmless look-alike."""

import csv
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

CAPTURE_SUFFIX = ".pcap.gz"


@dataclass
class Episode:
    kind: str
    is_attack: bool
    source: str  # empty when the sources are forged
    target: str  # empty when there are many
    start: float
    end: float
    count: int = 0


@dataclass
class Labels:
    episodes: list[Episode] = field(default_factory=list)

    @contextmanager
    def episode(self, kind: str, source: str, target: str, *, is_attack: bool) -> Iterator[Episode]:
        """Label the time that the block takes. The block counts what it really sends in `count`."""
        episode = Episode(kind, is_attack, source, target, start=time.time(), end=0)
        try:
            yield episode
        finally:
            episode.end = time.time()
            self.episodes.append(episode)

    def write(self, path: Path) -> None:
        with path.open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(["kind", "is_attack", "source", "target", "start", "end", "count"])
            for row in sorted(self.episodes, key=lambda episode: episode.start):
                times = f"{row.start:.6f}", f"{row.end:.6f}"
                writer.writerow([row.kind, int(row.is_attack), row.source, row.target, *times, row.count])


def labels_path(capture: Path) -> Path:
    return capture.with_name(capture.name.removesuffix(CAPTURE_SUFFIX) + ".labels.csv")

"""Which model meets which capture. None meets traffic that it learned from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.detection.scorers import Lesson
from benchmarks.detection.truth import Episode, lab_episodes, public_episode, westermo_episodes
from models import build
from nidsmon.alerts.detector import Detector
from nidsmon.api.sources import open_captures
from nidsmon.capture.frames import SECOND
from nidsmon.compiled import concatenate
from nidsmon.pipeline import Pipeline
from nidsmon.schemas import new_extractor
from nidsmon.schemas.extractor import Records
from nidsmon.scoring.folder import GENERIC_MODEL, bundled_models, load_model
from nidsmon.training import baseline
from nidsmon.training.traffic import Sample

EXTRACTOR = new_extractor("behavior")
LAB = Path(__file__).parents[1] / "data" / "lab"
_LEARNING_HOURS = 14
_HOUR = 3600 * SECOND


@dataclass(frozen=True, eq=False)
class Trial:
    group: str
    lesson: Lesson
    records: Records
    episodes: Sequence[Episode] = ()
    is_harmless: bool = False  # Then every alert is false.
    is_fully_labelled: bool = False  # Then every alert outside the episodes is.

    @property
    def hours(self) -> float:
        """Gaps of over an hour, such as a clock being set, count as none."""
        gaps = np.diff(self.records.reports["clock"])
        return float(gaps[gaps < _HOUR].sum() / _HOUR)


@cache
def read(capture: Path) -> Records:
    batches = list(Pipeline(open_captures(capture), "behavior").records())
    reports, rows = (concatenate([getattr(batch, part) for batch in batches]) for part in ("reports", "rows"))
    return replace(batches[-1], reports=reports, rows=rows)


def _cut(records: Records, position: int) -> tuple[Records, Records]:
    parts = (slice(position), slice(position, None))
    earlier, later = (replace(records, reports=records.reports[part], rows=records.rows[part]) for part in parts)
    return earlier, later


def _iot_lab(captures: Path) -> tuple[Records, Records]:
    reports = (records := read(captures / "iot-lab")).reports
    return _cut(records, reports["clock"].searchsorted(reports["opened"][0] + _LEARNING_HOURS * _HOUR))


def _generic_lesson(ordinary: Sequence[Path], benchmark: Path | None, is_bundled: bool = False) -> Lesson:
    fitted, held_out = build.split_captures(ordinary)
    model = (
        load_model(bundled_models()[GENERIC_MODEL], "cpu") if is_bundled else build.build_generic(ordinary, benchmark)
    )
    rows = build.training_rows(fitted, benchmark)
    return Lesson(model, build.RECIPE, rows, partial(build.held_out_scores, ordinary=held_out))


def _baseline_lesson(records: Records) -> Lesson:
    sample = Sample(EXTRACTOR)
    sample.add(records)
    alerts = Detector(load_model(bundled_models()[GENERIC_MODEL], "cpu"), EXTRACTOR).judge(records).closed
    traffic = baseline.divide(sample.traffic(), alerts, [])
    model = baseline.learn(traffic, 0, "cpu").model
    return Lesson(model, baseline.RECIPE, traffic.rows, traffic.later.flow_scores)


def _lab_trials(lesson: Lesson) -> Iterator[Trial]:
    attacks = LAB / "site5-attacks.pcap.gz"
    yield Trial("lab, harmless twins", lesson, read(LAB / "site5-ordinary-b.pcap.gz"), is_harmless=True)
    yield Trial("lab, attacks", lesson, read(attacks), lab_episodes(attacks), is_fully_labelled=True)


def _public_attack_trials(lesson: Lesson, captures: Path) -> Iterator[Trial]:
    for capture in sorted((captures / "attacks").iterdir()):
        yield Trial("attacks/", lesson, read(capture), [public_episode(capture)])


def generic_trials(data: Path, folds: int, with_benchmark: bool) -> Iterator[Trial]:
    captures, benchmark = data / "captures", data / build.BENCHMARK if with_benchmark else None
    ordinary = sorted((captures / "ordinary").iterdir())
    for fold in range(folds):
        left_out = ordinary[fold::folds]
        lesson = _generic_lesson([capture for capture in ordinary if capture not in left_out], benchmark)
        for capture in left_out:
            was_seen = ordinary.index(capture) % 2  # The settings were chosen with every other capture.
            group = "ordinary/, half used in tuning" if was_seen else "ordinary/, other half"
            yield Trial(group, lesson, read(capture), is_harmless=True)
    lesson = _generic_lesson(ordinary, benchmark, is_bundled=with_benchmark)
    for group, records in zip(
        ("iot-lab/, first 14 h (used in tuning)", "iot-lab/, rest"), _iot_lab(captures), strict=True
    ):
        yield Trial(group, lesson, records, is_harmless=True)
    labelled = captures / "labelled"
    yield Trial("labelled/dns-tunnel", lesson, read(labelled / "dns-tunnel"), is_harmless=True)
    yield from _lab_trials(lesson)
    yield from _public_attack_trials(lesson, captures)
    westermo = labelled / "westermo" / "right.pcap.gz"
    yield Trial("labelled/westermo", lesson, read(westermo), westermo_episodes(westermo))
    for name in ("darpa98", "modbus"):
        yield Trial(f"labelled/{name}", lesson, read(next((labelled / name).glob("*.pcap.gz"))))


def baseline_trials(data: Path) -> Iterator[Trial]:
    captures = data / "captures"
    earlier, later = _iot_lab(captures)
    iot = _baseline_lesson(earlier)
    yield Trial("iot-lab/, rest", iot, later, is_harmless=True)
    look_ups = read(captures / "labelled" / "dns-tunnel")
    earlier, later = _cut(look_ups, len(look_ups.rows) // 2)
    yield Trial("labelled/dns-tunnel, second half", _baseline_lesson(earlier), later, is_harmless=True)
    yield Trial("labelled/dns-tunnel, with iot-lab's baseline", iot, look_ups, is_harmless=True)
    yield from _lab_trials(_baseline_lesson(read(LAB / "site5-ordinary-a.pcap.gz")))
    yield from _public_attack_trials(iot, captures)

"""Prints the tables of docs/detection.md. Record the lab's test captures first: python -m captures.lab.corpus"""

import argparse
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.detection.scorers import SCORERS
from benchmarks.detection.trials import EXTRACTOR, Trial, baseline_trials, generic_trials
from nidsmon.alerts.alert import Alert
from nidsmon.alerts.detector import Detector
from nidsmon.compiled import Array

# From the most sensitive to the least, as multiples of a scorer's own threshold.
_THRESHOLDS = [2 ** (step / 2) for step in range(-8, 21)]


@dataclass(frozen=True)
class Result:
    trial: Trial
    flows: int
    anomalous: int
    alerts: list[Alert]

    @property
    def unexplained(self) -> list[Alert]:
        explained = {alert.id for episode in self.trial.episodes for alert in episode.alerts(self.alerts)}
        return [alert for alert in self.alerts if alert.id not in explained]

    @property
    def false_alerts(self) -> int:
        return len(self.unexplained) if self.trial.is_harmless or self.trial.is_fully_labelled else 0

    @property
    def caught(self) -> int:
        return sum(episode.is_caught(self.alerts) for episode in self.trial.episodes)


def score(trials: Sequence[Trial], scorer: str) -> dict[Trial, Array]:
    fitted = {id(trial.lesson): trial.lesson for trial in trials}
    scores = {key: SCORERS[scorer](lesson) for key, lesson in fitted.items()}
    return {trial: scores[id(trial.lesson)](EXTRACTOR.table(trial.records.rows)) for trial in trials}


def judge(ratios: dict[Trial, Array], threshold: float = 1) -> list[Result]:
    results = []
    for trial, values in ratios.items():
        detector = Detector(trial.lesson.model, EXTRACTOR)
        alerts = detector.weigh(trial.records, values * detector.model.threshold / threshold).closed
        results.append(Result(trial, detector.verdicts.scored_flows, detector.verdicts.anomalous_flows, alerts))
    return results


def print_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def _harmless_rows(results: Sequence[Result]) -> Iterable[Sequence[object]]:
    for group in dict.fromkeys(result.trial.group for result in results if result.trial.is_harmless):
        own = [result for result in results if result.trial.group == group]
        flows, anomalous = sum(result.flows for result in own), sum(result.anomalous for result in own)
        hours, alerts = sum(result.trial.hours for result in own), sum(len(result.alerts) for result in own)
        where = f" in {sum(bool(result.alerts) for result in own)} of {len(own)} captures" if len(own) > 1 else ""
        yield group, f"{hours:.1f}", f"{flows:,}", f"{anomalous:,} ({anomalous / flows:.2%})", f"{alerts}{where}"


def _episode_rows(results: Sequence[Result]) -> Iterable[Sequence[object]]:
    for result in results:
        for kind in sorted({episode.kind for episode in result.trial.episodes}):
            episodes = [episode for episode in result.trial.episodes if episode.kind == kind]
            alerts = {alert.id: alert for episode in episodes for alert in episode.alerts(result.alerts)}.values()
            caught = sum(episode.is_caught(result.alerts) for episode in episodes)
            yield result.trial.group, kind, f"{caught} of {len(episodes)}", _kinds(alerts)
        if not result.trial.is_harmless and (result.unexplained or not result.trial.episodes):
            yield result.trial.group, "other alerts", "", _kinds(result.unexplained)


def _kinds(alerts: Iterable[Alert]) -> str:
    return (
        ", ".join(f"{count} {kind}" for kind, count in Counter(alert.kind for alert in alerts).most_common()) or "none"
    )


def _comparison_row(scorer: str, ratios: dict[Trial, Array], allowed: int) -> Sequence[object]:
    """At its own threshold, and at the best that has no more false alerts than the VAE has at its own."""
    own = judge(ratios)
    harmless = [result for result in own if result.trial.is_harmless]
    share = sum(result.anomalous for result in harmless) / sum(result.flows for result in harmless)
    best = 0
    for threshold in reversed(_THRESHOLDS):
        results = judge(ratios, threshold)
        if sum(result.false_alerts for result in results) > allowed:
            break
        best = max(best, sum(result.caught for result in results))
    return (
        scorer,
        f"{share:.2%}",
        sum(result.false_alerts for result in own),
        sum(result.caught for result in own),
        best,
    )


def report(name: str, trials: Sequence[Trial], scorers: Sequence[str], lists_alerts: bool) -> None:
    results = judge(score(trials, "VAE"))
    print_table(
        f"{name}: ordinary traffic", ["Traffic", "Hours", "Flows", "Anomalous", "Alerts"], _harmless_rows(results)
    )
    print_table(f"{name}: attacks", ["Capture", "Episode", "Caught", "Alerts"], _episode_rows(results))
    if lists_alerts:
        listed = [(result.trial.group, alert) for result in results for alert in result.unexplained]
        rows = [(group, alert.host, alert.title, alert.reasons[0]) for group, alert in listed]
        print_table(f"{name}: alerts outside the episodes", ["Capture", "Host", "Title", "Reason"], rows)
    allowed, episodes = sum(result.false_alerts for result in results), sum(len(trial.episodes) for trial in trials)
    print_table(
        f"{name}: scorers",
        ["Scorer", "Anomalous", "False alerts", f"Caught of {episodes}", f"Most caught with at most {allowed} false"],
        (_comparison_row(scorer, score(trials, scorer), allowed) for scorer in scorers),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the public datasets/ and captures/")
    parser.add_argument("--folds", type=int, default=8, help="into how many groups ordinary/ is split, up to 31")
    parser.add_argument("--alerts", action="store_true", help="list every alert that belongs to no episode")
    given = parser.parse_args()
    logging.getLogger("nidsmon").setLevel(logging.ERROR)
    report("Generic model", list(generic_trials(given.data, given.folds, True)), list(SCORERS), given.alerts)
    report("After baseline", list(baseline_trials(given.data)), list(SCORERS), given.alerts)
    report("Generic model without NSL-KDD", list(generic_trials(given.data, given.folds, False)), ["VAE"], given.alerts)


if __name__ == "__main__":
    main()

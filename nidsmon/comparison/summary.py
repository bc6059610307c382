"""Results as tables of text, for the terminal and the page alike."""

from collections.abc import Sequence
from statistics import fmean, stdev
from typing import Any

from nidsmon.comparison.published import PUBLISHED
from nidsmon.comparison.runs import Section

HEADINGS = {
    "accuracy": "accuracy",
    "precision": "precision",
    "recall": "recall",
    "f1": "F1",
    "f1_normal": "F1 of normal",
    "mcc": "MCC",
    "auroc": "AUROC",
    "false_positive_rate": "false alarms",
}
PUBLISHED_HEADING = "paper"
LEGEND = "Mean ± standard deviation over seeds; in percent, except MCC and AUROC. Attack is the positive class."
_FRACTIONS = ("mcc", "auroc")


def spread(values: Sequence[float | None], is_percent: bool = True) -> str:
    known = [value * (100 if is_percent else 1) for value in values if value is not None]
    if len(known) < len(values):
        return "undefined"
    digits = 1 if is_percent else 3
    return f"{fmean(known):z.{digits}f}" + (f" ± {stdev(known):.{digits}f}" if len(known) > 1 else "")


def figure_table(section: Section, figures: Sequence[str]) -> list[list[str]]:
    """Headings, then a row for each model. Where a paper prints a figure, it follows ours."""
    runs = section.outcomes
    columns = [["model", *runs], ["seeds", *(str(len(seeds)) for seeds in runs.values())]]
    for figure in figures:
        ours = (spread([run.figures[figure] for run in seeds], figure not in _FRACTIONS) for seeds in runs.values())
        columns.append([HEADINGS[figure], *ours])
        if any(published := [PUBLISHED.get((section.name, model, figure), "") for model in runs]):
            columns.append([PUBLISHED_HEADING, *published])
    return [list(row) for row in zip(*columns, strict=True)]


def records(sections: Sequence[Section]) -> list[dict[str, Any]]:
    """One for each run, with its figures as fractions."""
    return [
        {"protocol": section.name, "model": model, "seed": run.seed}
        | {"training_rows": run.training_rows, "training_seconds": run.training_seconds}
        | run.figures
        for section in sections
        for model, seeds in section.outcomes.items()
        for run in seeds
    ]

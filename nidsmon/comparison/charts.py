"""The figures of a report. Curves and histograms are those of each model's first seed."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from nidsmon.comparison.embedding import Map
from nidsmon.comparison.entrant import ALWAYS_ATTACK
from nidsmon.comparison.outcome import Outcome
from nidsmon.comparison.runs import Section
from nidsmon.outputs.html import ATTACK_COLOUR, FIGURE_WIDTH, NORMAL_COLOUR
from nidsmon.training.kinds import NORMAL

_PANELS_ACROSS = 4
_COLOURS = [colormaps["tab10"](place) for place in range(10)]


def charts(section: Section) -> Iterator[tuple[str, Figure]]:
    """Each with its caption. One that the results cannot fill is left out."""
    runs = [seeds[0] for model, seeds in section.outcomes.items() if model != ALWAYS_ATTACK]
    if curved := [run for run in runs if run.roc]:
        yield "ROC and precision-recall curves. A dot marks the threshold; classifiers are dashed.", _curves(curved)
    if runs:
        yield "Scores of the test rows, and the threshold. The outer bars hold all that lies beyond.", _histograms(runs)
    if descended := [run for run in runs if run.losses]:
        yield "Mean training loss in each epoch.", _losses(descended)
    if section.map and section.map.points:
        yield f"t-SNE of {len(section.map.points):,} test rows, log-scaled and one-hot.", _map(section.map)
    if timed := [section.outcomes[run.model] for run in runs if run.training_seconds is not None]:
        yield "Training time, with the setting of the threshold; the mean over seeds.", _times(timed)


def _figure(height: float, width: float = FIGURE_WIDTH) -> Figure:
    return Figure((width, height), layout="constrained")


def _panels(runs: Sequence[Outcome]) -> tuple[Figure, list[Axes]]:
    across = min(len(runs), _PANELS_ACROSS)
    down = math.ceil(len(runs) / across)
    figure = (
        _figure(2 * down, FIGURE_WIDTH * across / _PANELS_ACROSS) if len(runs) > 1 else _figure(3, FIGURE_WIDTH / 2)
    )
    return figure, [figure.add_subplot(down, across, place + 1, title=run.model) for place, run in enumerate(runs)]


def _curves(runs: Sequence[Outcome]) -> Figure:
    figure, limits = _figure(4.4), {"xlim": (-0.02, 1.02), "ylim": (-0.02, 1.02)}
    roc = figure.add_subplot(1, 2, 1, xlabel="false-positive rate", ylabel="recall", **limits)
    precision = figure.add_subplot(1, 2, 2, xlabel="recall", ylabel="precision", xlim=limits["xlim"])
    roc.plot([0, 1], [0, 1], ":", color="grey", linewidth=1, label="chance")
    precision.axhline(runs[0].precision_recall[1][0], linestyle=":", color="grey", linewidth=1)
    for is_supervised, line in ((False, "-"), (True, "--")):
        for place, run in enumerate(run for run in runs if run.is_supervised == is_supervised):
            colour, at = _COLOURS[place % len(_COLOURS)], run.figures
            roc.plot(*run.roc, line, color=colour, linewidth=1.2, label=run.model)
            precision.plot(*run.precision_recall, line, color=colour, linewidth=1.2)
            for axes, x, y in ((roc, "false_positive_rate", "recall"), (precision, "recall", "precision")):
                axes.plot(np.array(at[x], float), np.array(at[y], float), "o", color=colour, markersize=4, zorder=3)
    figure.legend(loc="outside right upper")
    return figure


def _histograms(runs: Sequence[Outcome]) -> Figure:
    figure, panels = _panels(runs)
    for axes, run in zip(panels, runs, strict=True):
        bins = run.histogram
        axes.stairs(bins.normal, bins.edges, fill=True, alpha=0.6, color=NORMAL_COLOUR, label="normal")
        axes.stairs(bins.attacks, bins.edges, fill=True, alpha=0.6, color=ATTACK_COLOUR, label="attack")
        axes.axvline(run.threshold, color="black", linewidth=1, label="threshold")
        axes.set(xscale="log" if bins.is_log else "linear", yscale="log", ylim=(0.7, None))
        axes.minorticks_off()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper left", ncols=3)
    figure.supylabel("rows", fontsize="medium")
    return figure


def _losses(runs: Sequence[Outcome]) -> Figure:
    figure, panels = _panels(runs)
    for axes, run in zip(panels, runs, strict=True):
        axes.plot(range(1, len(run.losses) + 1), run.losses, ".-", color=NORMAL_COLOUR, linewidth=1.2)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
    figure.supxlabel("epoch", fontsize="medium")
    return figure


def _map(tsne: Map) -> Figure:
    figure, points, names = _figure(4.2, FIGURE_WIDTH / 2), np.array(tsne.points), np.array(tsne.families)
    axes = figure.add_subplot()
    for place, family in enumerate([NORMAL, *sorted(set(tsne.families) - {NORMAL})]):
        colour = _COLOURS[place] if place < len(_COLOURS) else "black"
        axes.plot(*points[names == family].T, "o", color=colour, markersize=2.5, alpha=0.7, label=family)
    axes.set_axis_off()
    figure.legend(loc="outside right upper", markerscale=2.5)
    return figure


def _times(models: Sequence[Sequence[Outcome]]) -> Figure:
    figure = _figure(0.8 + 0.2 * len(models), FIGURE_WIDTH / 2)
    axes = figure.add_subplot(xlabel="seconds of processor time")
    seconds = [fmean(run.training_seconds or 0 for run in seeds) for seeds in models]
    axes.bar_label(axes.barh([seeds[0].model for seeds in models], seconds, color=NORMAL_COLOUR), fmt=" {:,.1f}")
    axes.margins(x=0.12, y=0.02)
    axes.invert_yaxis()
    return figure

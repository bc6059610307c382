"""The page of a comparison or an evaluation."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

import matplotlib

from nidsmon.comparison.charts import charts
from nidsmon.comparison.runs import Section
from nidsmon.comparison.summary import HEADINGS, LEGEND, PUBLISHED_HEADING, figure_table, spread
from nidsmon.outputs.html import FIGURE_STYLE, image, save_page, table, tag
from nidsmon.training.kinds import NORMAL


def write_page(path: Path, title: str, sections: Sequence[Section], notes: Sequence[str] = ()) -> None:
    parts = [tag("p", LEGEND)]
    parts += [tag("p", note, 'class="note"') for note in notes]
    if len(sections) > 1:
        links = (tag("a", section.title, f'href="#{section.name}"') for section in sections)
        parts += ["<ul>", *(f"<li>{link}</li>" for link in links), "</ul>"]
    for section in sections:
        parts += [tag("h2", section.title, f'id="{section.name}"'), tag("p", _about(section), 'class="note"')]
        parts += [_figures(section), _families(section)]
        with matplotlib.rc_context(FIGURE_STYLE):
            parts += [image(caption, figure) for caption, figure in charts(section)]
    save_page(path, title, parts)


def _family_sizes(section: Section) -> dict[str, int]:
    return {family: rows for family, (_, rows) in next(iter(section.outcomes.values()))[0].flagged.items()}


def _about(section: Section) -> str:
    sizes = _family_sizes(section)
    normal = sizes.pop(NORMAL, 0)
    return f"Tested on {normal:,} normal rows and {sum(sizes.values()):,} attacks. Files: {', '.join(section.files)}."


def _figures(section: Section) -> str:
    headings, *models = figure_table(section, list(HEADINGS))
    marks = ['class="published"' if heading == PUBLISHED_HEADING else "" for heading in headings]
    rows = [
        [tag("th" if row is headings else "td", cell, mark) for cell, mark in zip(row, marks, strict=True)]
        for row in (headings, *models)
    ]
    return table("A yellow column has the published value of the figure to its left." if any(marks) else "", rows)


def _families(section: Section) -> str:
    sizes = {family: rows for family, rows in _family_sizes(section).items() if family != NORMAL}
    if len(sizes) < 2:
        return ""
    rows = [[tag("th", "model"), *(tag("th", f"{family} ({count:,})") for family, count in sizes.items())]]
    for model, seeds in section.outcomes.items():
        recalls = [[run.flagged[family][0] / count for run in seeds] for family, count in sizes.items()]
        shade = 'style="background: rgb(66 153 225 / {:.2f})"'.format
        rows.append([tag("td", model), *(tag("td", spread(each), shade(0.6 * fmean(each))) for each in recalls)])
    return table("Recall per attack family (rows).", rows)

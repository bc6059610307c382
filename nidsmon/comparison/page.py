"""One HTML file with its figures inside it. It runs no script and loads nothing."""

import base64
import io
from collections.abc import Sequence
from html import escape
from pathlib import Path
from statistics import fmean

import matplotlib
from matplotlib.figure import Figure

from nidsmon.comparison.charts import STYLE, charts
from nidsmon.comparison.runs import Section
from nidsmon.comparison.summary import HEADINGS, LEGEND, PUBLISHED_HEADING, figure_table, spread
from nidsmon.storage import replacing
from nidsmon.training.kinds import NORMAL
from nidsmon.wording import printable

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; background: white; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin: 3rem 0 0; padding-top: 1rem; border-top: 2px solid #cbd5e0 }
a { color: #2b6cb0 }
.scroll { overflow-x: auto; margin: 1.2rem 0 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #e2e8f0 }
tr > :first-child { text-align: left }
.published { background: #fefcbf }
figure { display: inline-block; vertical-align: top; margin: 1.2rem 0 0; max-width: 100% }
img { max-width: 100% }
caption, figcaption, .note { color: #4a5568; font-size: 14px; text-align: left }
</style>"""


def write_page(path: Path, title: str, sections: Sequence[Section], notes: Sequence[str] = ()) -> None:
    parts = [_HEAD, _tag("title", title), _tag("h1", title), _tag("p", LEGEND)]
    parts += [_tag("p", note, 'class="note"') for note in notes]
    if len(sections) > 1:
        links = (_tag("a", section.title, f'href="#{section.name}"') for section in sections)
        parts += ["<ul>", *(f"<li>{link}</li>" for link in links), "</ul>"]
    for section in sections:
        parts += [_tag("h2", section.title, f'id="{section.name}"'), _tag("p", _about(section), 'class="note"')]
        parts += [_figures(section), _families(section)]
        with matplotlib.rc_context(STYLE):
            parts += [_image(caption, figure) for caption, figure in charts(section)]
    with replacing(path) as stream:
        stream.write("\n".join([*parts, "</html>\n"]).encode())


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{f'{name} {attributes}'.strip()}>{escape(printable(text))}</{name}>"


def _table(caption: str, rows: Sequence[Sequence[str]]) -> str:
    body = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in rows)
    return f'<div class="scroll"><table>{_tag("caption", caption)}\n{body}</table></div>'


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
        [_tag("th" if row is headings else "td", cell, mark) for cell, mark in zip(row, marks, strict=True)]
        for row in (headings, *models)
    ]
    return _table("A yellow column has the published value of the figure to its left." if any(marks) else "", rows)


def _families(section: Section) -> str:
    sizes = {family: rows for family, rows in _family_sizes(section).items() if family != NORMAL}
    if len(sizes) < 2:
        return ""
    rows = [[_tag("th", "model"), *(_tag("th", f"{family} ({count:,})") for family, count in sizes.items())]]
    for model, seeds in section.outcomes.items():
        recalls = [[run.flagged[family][0] / count for run in seeds] for family, count in sizes.items()]
        shade = 'style="background: rgb(66 153 225 / {:.2f})"'.format
        rows.append([_tag("td", model), *(_tag("td", spread(each), shade(0.6 * fmean(each))) for each in recalls)])
    return _table("Recall per attack family (rows).", rows)


def _image(caption: str, figure: Figure) -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return f'<figure>{_tag("figcaption", caption)}<img alt="{escape(caption)}" src="{source}"></figure>'

"""One HTML file with its figures inside it. It runs no script and loads nothing."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nidsmon.errors import InputError
from nidsmon.storage import check_writable, has_content, replacing
from nidsmon.wording import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURE_WIDTH = 11
NORMAL_COLOUR, ATTACK_COLOUR = "#2b6cb0", "#dd6b20"
FIGURE_STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "nidsmon",
}
_START = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="generator" content="nidsmon">
"""
_HEAD = """<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #1a202c; background: white; max-width: 72rem; margin: 2rem auto;
  padding: 0 1rem }
h2 { margin: 3rem 0 0; padding-top: 1rem; border-top: 2px solid #cbd5e0 }
h3 { margin: 2.2rem 0 0; font-size: 16px }
a { color: #2b6cb0 }
code { font-size: 13px; overflow-wrap: anywhere }
.scroll { overflow-x: auto; margin: 1.2rem 0 }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .2rem .6rem; text-align: right; border-bottom: 1px solid #e2e8f0 }
tr > :first-child, .words th, .words td { text-align: left }
.words tr > :last-child { white-space: normal }
.published, .warning { background: #fefcbf }
.warning { padding: .4rem .6rem }
.high { color: #c53030; font-weight: bold }
.medium { color: #9c4221; font-weight: bold }
figure { display: inline-block; vertical-align: top; margin: 1.2rem 0 0; max-width: 100% }
img { max-width: 100% }
caption, figcaption, .note { color: #4a5568; font-size: 14px; text-align: left }
</style>"""


def check_page(path: Path) -> None:
    """Only an earlier report may be replaced."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, and {path} does not")
    if has_content(path):
        with path.open("rb") as stream:
            if stream.read(len(_START)) != _START.encode():
                raise InputError(f"{path} holds something other than a report; choose another name")
    check_writable(path)


def save_page(path: Path, title: str, parts: Iterable[str]) -> None:
    text = "\n".join([_START + _HEAD, tag("title", title), tag("h1", title), *parts, "</html>\n"])
    with replacing(path) as stream:
        stream.write(text.encode())


def tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{f'{name} {attributes}'.strip()}>{escape(printable(text))}</{name}>"


def table(caption: str, rows: Sequence[Sequence[str]], is_words: bool = False) -> str:
    """The cells are HTML."""
    body = "\n".join(f"<tr>{''.join(cells)}</tr>" for cells in rows)
    return f'<div class="scroll{" words" * is_words}"><table>{tag("caption", caption)}\n{body}</table></div>'


def image(caption: str, figure: "Figure") -> str:
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(drawing.getvalue()).decode()}"
    return f'<figure>{tag("figcaption", caption)}<img alt="{escape(caption)}" src="{source}"></figure>'

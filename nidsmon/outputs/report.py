"""The page that `--report` writes: what was read, the incidents with their reasons, and plots."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from nidsmon.alerts.alert import SEVERITIES, Alert
from nidsmon.capture.frames import SECOND
from nidsmon.flows.series import Curve
from nidsmon.outputs.digest import EDGES, Digest
from nidsmon.outputs.html import ATTACK_COLOUR, FIGURE_STYLE, FIGURE_WIDTH, NORMAL_COLOUR, image, save_page, table, tag
from nidsmon.wording import counted, duration, local_time, multiple, packets_in_words, size

_POINTS = 400
_MOST_BARS = 20
_MULTIPLES = FuncFormatter(lambda ratio, _: f"{ratio:,.0f}×" if ratio >= 1 else f"{ratio:g}×")


def write_report(path: Path, source: str, summary: dict[str, Any], digest: Digest) -> None:
    incidents = digest.incidents
    parts = [*_outline(summary, digest), *_incident_table(incidents, summary["alerts"])]
    if digest.histogram.any():
        with matplotlib.rc_context(FIGURE_STYLE):
            parts.append(image("The run over time. Above the line, a flow is anomalous.", _timeline(digest)))
            parts.append(image("Flows by score. The outer bars hold all that lies beyond.", _histogram(digest)))
    if incidents:
        parts.append(tag("h2", "Incidents"))
    for number, alert in enumerate(incidents, 1):
        parts += _incident(number, alert)
    save_page(path, f"{counted(summary['alerts'], 'incident')} in {source}", parts)


def _moment(digest: Digest, clock: float) -> datetime:
    return local_time((clock - digest.clock_offset) / SECOND)


def _outline(summary: dict[str, Any], digest: Digest) -> Iterator[str]:
    span = ""
    if digest.first:
        length = duration((digest.last - digest.first) / SECOND)
        span = f", in {length} from {_moment(digest, digest.first):%Y-%m-%d %H:%M:%S %Z}"
    share = summary["anomalous_flows"] / max(summary["flows"], 1)
    muted = f" {counted(summary['muted_alerts'], 'more incident')} were muted." * bool(summary["muted_alerts"])
    yield tag(
        "p", f"{packets_in_words(summary)}{span}. {summary['anomalous_flows']:,} ({share:.1%}) are anomalous.{muted}"
    )
    yield tag(
        "p",
        f"Scored by the model {summary['model']}, which expects to flag up to "
        f"{summary['expected_anomalous_share']:.2%} of ordinary flows. Scores are in multiples of its threshold. "
        "A title says what the traffic looks like; it is no proof of an attack.",
        'class="note"',
    )
    if not summary["model_fits"]:
        yield tag("p", "The model does not fit this network, so these incidents may be ordinary.", 'class="warning"')


def _incident_table(incidents: list[Alert], total: int) -> Iterator[str]:
    rows = [[tag("th", name) for name in ("", "Opened", "Severity", "Score", "Host", "What")]]
    for number, alert in enumerate(incidents, 1):
        severity = SEVERITIES[alert.severity]
        rows.append(
            [
                f"<td>{tag('a', f'#{number}', f'href="#{alert.id}"')}</td>",
                tag("td", f"{local_time(alert.time):%Y-%m-%d %H:%M:%S}"),
                tag("td", severity, f'class="{severity}"'),
                *(tag("td", text) for text in (multiple(alert.ratio), alert.host, alert.title)),
            ]
        )
    if incidents:
        yield table(f"The {len(incidents)} with the highest scores." * (len(incidents) < total), rows, is_words=True)


def _incident(number: int, alert: Alert) -> Iterator[str]:
    totals, flow = alert.totals, alert.example
    yield tag("h3", f"#{number} {alert.host} {alert.title}", f'id="{alert.id}"')
    bar = 'style="min-width: 7rem; background: linear-gradient(90deg, #fbd38d {0:.0%}, transparent {0:.0%})"'.format
    reasons = [[tag("td", f"{each.share:.0%}", bar(each.share)), tag("td", each.text)] for each in alert.reasons]
    yield table("", [[tag("th", "Share of the error"), tag("th", "Why it is unusual")], *reasons], is_words=True)
    counts = {"flow": totals.flows, "source": totals.sources, "target": totals.targets, "port": totals.ports}
    facts = {
        "Time": f"{local_time(totals.first):%Y-%m-%d %H:%M:%S} to {local_time(totals.last):%Y-%m-%d %H:%M:%S}",
        "Extent": ", ".join(counted(count, noun) for noun, count in counts.items()),
        "Payload": f"{size(totals.bytes_sent)} sent, {size(totals.bytes_received)} received",
        "Example": f"{flow.protocol} from {flow.src_ip} port {flow.src_port} to {flow.dst_ip} port {flow.dst_port}",
    }
    codes = {"Community ID": flow.community_id, "Wireshark filter": alert.wireshark_filter(), "EVE id": alert.id}
    rows = [[tag("th", name), tag("td", text)] for name, text in facts.items()]
    rows += [[tag("th", name), f"<td>{tag('code', text)}</td>"] for name, text in codes.items()]
    yield table("", rows, is_words=True)


def _edges(digest: Digest, curve: Curve) -> Any:
    return [_moment(digest, clock) for clock in [*curve.clocks, curve.clocks[-1] + curve.width * SECOND]]


def _timeline(digest: Digest) -> Figure:
    numbered = sorted(enumerate(digest.incidents, 1), key=lambda each: -each[1].ratio)[:_MOST_BARS]
    heights = [2.2, 1.2, *[0.25 + 0.2 * len(numbered)] * bool(numbered)]
    figure = Figure((FIGURE_WIDTH, sum(heights) + 0.6), layout="constrained")
    scores, flows, *bars = figure.subplots(len(heights), sharex=True, height_ratios=heights)
    if digest.scores.span[0]:
        curve = digest.scores.curve(_POINTS)
        highest, edges, floor = 10**curve.highest, _edges(digest, curve), 10 ** EDGES[0]
        scores.stairs(highest.clip(floor), edges, baseline=floor, fill=True, color=NORMAL_COLOUR, alpha=0.6)
        scores.stairs(highest.clip(1), edges, baseline=1, fill=True, color=ATTACK_COLOUR)
    scores.axhline(1, color="black", linewidth=1)
    scores.set(yscale="log", ylabel="highest score")
    scores.set_ylim(0.01, max(scores.get_ylim()[1], 10))
    scores.yaxis.set_major_formatter(_MULTIPLES)
    scores.minorticks_off()
    curve = digest.flows.curve(_POINTS)
    flows.stairs(curve.sums / curve.width, _edges(digest, curve), fill=True, color=NORMAL_COLOUR, alpha=0.6)
    flows.set(ylabel="new flows a second")
    flows.yaxis.set_major_locator(MaxNLocator(4))
    for axes in bars:
        _draw_incidents(axes, sorted(numbered, key=lambda each: each[0]))
    zone = _moment(digest, digest.first).tzinfo
    flows.xaxis.set_major_locator(locator := AutoDateLocator(zone, minticks=3))
    flows.xaxis.set_major_formatter(ConciseDateFormatter(locator, zone))
    flows.set_xlim(_moment(digest, digest.first), _moment(digest, digest.last) + timedelta(seconds=5))
    return figure


def _draw_incidents(axes: Axes, numbered: list[tuple[int, Alert]]) -> None:
    for place, (_, alert) in enumerate(numbered):
        times: Any = [local_time(alert.totals.first), local_time(alert.totals.last)]
        axes.plot(times, [place, place], color=ATTACK_COLOUR, linewidth=6, solid_capstyle="butt", marker="|")
    axes.set_yticks(range(len(numbered)), [f"#{number} {alert.kind}" for number, alert in numbered])
    axes.set_ylim(len(numbered) - 0.4, -0.6)


def _histogram(digest: Digest) -> Figure:
    figure = Figure((FIGURE_WIDTH, 2.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="score", ylabel="flows")
    is_above = EDGES[1:] > 1e-9
    for is_chosen, colour, alpha in ((~is_above, NORMAL_COLOUR, 0.6), (is_above, ATTACK_COLOUR, 1)):
        counts = np.where(is_chosen, digest.histogram, 0).clip(0.7)
        axes.stairs(counts, 10**EDGES, baseline=0.7, fill=True, color=colour, alpha=alpha)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_ylim(0.7, max(2 * int(digest.histogram.max()), 10))
    axes.xaxis.set_major_formatter(_MULTIPLES)
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.minorticks_off()
    return figure

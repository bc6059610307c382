"""The Overview tab."""

import time
from collections import deque

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from nidsmon.review.session import Session
from nidsmon.ui.alerts import AlertTable
from nidsmon.ui.base import Follower, Tone, style
from nidsmon.ui.charts import Histogram, ScoreChart, TrafficChart
from nidsmon.ui.hosts import HostTable
from nidsmon.wording import compact, printable

_RATE_SECONDS = 2


class Counters(Static, Follower):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._samples: deque[tuple[float, int, int]] = deque()

    def follow(self) -> None:
        monitor, model = self._session.monitor, self._session.model
        counts = monitor.summary()
        packet_rate, flow_rate = self._rates(counts["packets"], counts["flows"])
        share, lost = counts["anomalous_flows"] / max(monitor.detector.verdicts.scored_flows, 1), counts["overflows"]
        fits, undelivered = counts["model_fits"], sum(counts["lost"].values())
        lines: list[list[tuple[str, str, Tone]]] = [
            [
                ("packets", f"{counts['packets']:,}{packet_rate}", "strong"),
                ("dropped", f"{counts['dropped']:,}", "alarm" if counts["dropped"] else "strong"),
                ("skipped", f"{sum(counts['skipped'].values()):,}", "strong"),
                *([("evicted", f"{sum(lost.values()):,}", "warning")] if lost else []),  # type: ignore[list-item]
                *([("not delivered", f"{undelivered:,}", "alarm")] if undelivered else []),  # type: ignore[list-item]
            ],
            [
                ("flows", f"{counts['flows']:,}{flow_rate}", "strong"),
                ("open", f"{monitor.pipeline.open_flows:,}", "strong"),
                ("anomalous", f"{share:.1%}", "strong"),
                ("alerts", f"{counts['alerts']:,}", "alarm" if counts["alerts"] else "strong"),
                ("muted", f"{counts['muted_alerts']:,}", "strong"),
            ],
            [
                ("model", f"{printable(model.name)} on {model.device}", "strong"),
                (
                    "fit",
                    "no sign of a misfit" if fits else "does not fit: learn this network on tab 5",
                    "good" if fits else "alarm",
                ),
            ],
        ]
        if self.is_news(lines, self.app.theme):
            faint = style(self, "faint")
            texts = [[Text.assemble((f"{n} ", faint), (v, style(self, tone))) for n, v, tone in line] for line in lines]
            self.update(Text("\n").join(Text("   ").join(line) for line in texts), layout=False)

    def _rates(self, *counts: int) -> list[str]:
        now, samples = time.monotonic(), self._samples
        samples.append((now, counts[0], counts[1]))
        while len(samples) > 2 and now - samples[1][0] >= _RATE_SECONDS:
            samples.popleft()
        then, *earlier = samples[0]
        rates = [(count - before) / (now - then or 1) for count, before in zip(counts, earlier, strict=True)]
        return ["" if self._session.is_finished else f" ({compact(rate)}/s)" for rate in rates]


class OverviewTab(Vertical):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session

    def compose(self) -> ComposeResult:
        session = self._session
        is_classifier = session.model.is_classifier
        score = "Attack probability" if is_classifier else "Reconstruction error"
        yield Counters(session)
        with Horizontal(id="charts"):
            with Vertical(id="over-time"):
                yield ScoreChart(session, f"{score}, in thresholds; ▼ alert", lambda: session.errors, True)
                yield TrafficChart(session, "Traffic, bit/s")
            with Vertical(id="beside"):
                yield Histogram(session, "Flows by score" if is_classifier else "Flows by error")
                yield HostTable(session, "Most anomalous hosts")
        yield AlertTable(session, "Alerts to look at", lambda dossier: dossier.needs_attention)

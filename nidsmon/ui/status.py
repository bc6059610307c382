"""The lines at the top: what is running, and its counters."""

import time
from collections import deque

from rich.text import Text
from textual.widgets import Static

from nidsmon.monitor import Monitor
from nidsmon.ui import palette
from nidsmon.wording import local_time, printable

_RATE_SAMPLES = 8


class Heading(Static):
    def show(self, monitor: Monitor, packet_time: float, is_finished: bool) -> None:
        source, model = monitor.source, monitor.model
        state = "finished" if is_finished else "live" if source.progress is None else f"{source.progress:.0%}"
        when = f"{local_time(packet_time):%Y-%m-%d %H:%M:%S}" if packet_time else ""
        details = Text.assemble("  ", (state, "bold"), f"  {printable(model.name)} on {model.device.type}  {when}")
        name, room = printable(source.name), max(self.size.width - len(details) - len("nidsmon  "), 8)
        name = name if len(name) <= room else "…" + name[1 - room :]
        self.update(Text.assemble(("nidsmon  ", f"bold {palette.ACCENT}"), name, details), layout=False)


class Counters(Static):
    def __init__(self) -> None:
        super().__init__()
        self._samples: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)

    def show(self, monitor: Monitor) -> None:
        counts = monitor.summary()
        self._samples.append((time.monotonic(), counts["packets"]))
        (then, earlier), (now, packets) = self._samples[0], self._samples[-1]
        share = counts["anomalous_flows"] / max(monitor.detector.verdicts.scored_flows, 1)
        lines = (
            [
                ("packets", f"{packets:,}", False),
                ("per second", f"{(packets - earlier) / (now - then or 1):,.0f}", False),
                ("dropped", f"{counts['dropped']:,}", counts["dropped"]),
                ("skipped", f"{sum(counts['skipped'].values()):,}", False),
            ],
            [
                ("flows", f"{counts['flows']:,}", False),
                ("open", f"{monitor.pipeline.open_flows:,}", False),
                ("anomalous", f"{share:.1%}", not counts["model_fits"]),
                ("alerts", f"{counts['alerts']:,}", counts["alerts"]),
                *([("muted", f"{counts['muted_alerts']:,}", False)] if counts["muted_alerts"] else []),
            ],
        )
        texts = [Text("   ").join(_counter(*counter) for counter in line) for line in lines]
        fits_one_line = sum(map(len, texts)) + 3 <= self.size.width
        self.update(Text("   " if fits_one_line else "\n").join(texts))


def _counter(name: str, value: str, is_alarming: object) -> Text:
    return Text.assemble((f"{name} ", palette.FAINT), (value, f"bold {palette.ANOMALOUS}" if is_alarming else "bold"))

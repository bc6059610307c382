"""A run of detection in a terminal or without one."""

import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nidsmon.api.detection import Options, monitor_for
from nidsmon.cli.process import skip_probes
from nidsmon.cli.terminal import handling, say, show, showing_progress, stopping_on_signal
from nidsmon.storage import STANDARD_OUTPUT
from nidsmon.wording import counted, local_time, multiple, packets_in_words, printable

if TYPE_CHECKING:
    from nidsmon.alerts.alert import Alert
    from nidsmon.capture.frames import Source
    from nidsmon.monitor import Monitor


def has_terminal() -> bool:
    """Keys come from the controlling terminal, because standard input may be a capture."""
    try:
        with Path("/dev/tty").open("rb") as terminal:
            is_in_front = os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        is_in_front = sys.stdin.isatty()
    return is_in_front and sys.stdout.isatty() and sys.stderr.isatty()


class Run:
    def __init__(self, parameters: dict[str, Any]) -> None:
        self._options = {name: value for name, value in parameters.items() if name in Options.__optional_keys__}
        self._output_is_taken = str(STANDARD_OUTPUT) in map(str, self._options.values())
        self.shows_dashboard = not parameters["headless"] and not self._output_is_taken and has_terminal()
        self._terminals = list(filter(os.isatty, (1, 2)))
        self._monitor: Monitor | None = None
        self._tell: Callable[[str], None] = say if self._output_is_taken else show

    def start(self, source: "Source", **options: Any) -> None:
        def load() -> "Monitor":
            from nidsmon.flows.tracker import MAX_FLOWS

            # The dashboard holds that many flows anyway, and leaves the scorer less time to catch up with a burst.
            if self.shows_dashboard and self._options.get("max_flows") is None:
                self._options["max_flows"] = MAX_FLOWS
            self._monitor = monitor_for(source, **self._options | options)
            return self._monitor

        with handling(signal.SIGHUP, self._on_hangup):
            skip_probes()
            if self.shows_dashboard:
                from nidsmon.ui.app import run_dashboard

                if monitor := run_dashboard(load):
                    self._tell(_outcome(monitor))
            else:
                self._print_alerts(load())

    def _on_hangup(self, *_: object) -> None:
        """logrotate sends it, and so does a terminal that closes."""
        if not all(map(os.isatty, self._terminals)):
            signal.raise_signal(signal.SIGTERM)
            self._terminals.clear()  # The shell sends it too, and a second SIGTERM would cut the work short.
        elif self._monitor:
            self._monitor.reopen()

    def _print_alerts(self, monitor: "Monitor") -> None:
        from nidsmon.outputs.growing import GrowingFile

        source, model, printed = monitor.source, monitor.model, None
        if source.live and not self._output_is_taken:  # A reader that stalls or leaves is then like a full disk.
            printed = GrowingFile(STANDARD_OUTPUT, monitor.sinks.new_losses("printed", STANDARD_OUTPUT, "alert"))
        with stopping_on_signal(monitor.stop), showing_progress(source), closing(monitor.findings()) as batches:
            say(
                f"Scoring {source.name} with the model {model.name} on {model.device}; "
                f"it expects to flag up to {model.false_alarm_rate:.2%} of ordinary flows"
            )
            for findings in batches:
                lines = [line for alert in findings.opened for line in _lines(alert)]
                if not printed:
                    for line in lines:
                        self._tell(line)
                    continue
                printed.append(_encoded(lines), len(findings.opened))
                if findings.records.is_last:
                    printed.append(_encoded([_outcome(monitor)]), 0)
                    printed.close()
        if not printed:
            self._tell(_outcome(monitor))


def _encoded(lines: list[str]) -> bytes:
    return "".join(f"{printable(line)}\n" for line in lines).encode()


def _lines(alert: "Alert") -> Iterator[str]:
    from nidsmon.alerts.alert import SEVERITIES

    severity = f"{SEVERITIES[alert.severity]} ({multiple(alert.ratio)} threshold)"
    yield f"{local_time(alert.time):%Y-%m-%d %H:%M:%S}  {severity}  {alert.host}  {alert.title}"
    yield from (f"    {reason}" for reason in alert.reasons)


def _outcome(monitor: "Monitor") -> str:
    counts = monitor.summary()
    muted = f" and {counts['muted_alerts']:,} muted" if counts["muted_alerts"] else ""
    alerts = counted(counts["alerts"], "alert")
    return f"{packets_in_words(counts)}, {counts['anomalous_flows']:,} anomalous; {alerts}{muted}"

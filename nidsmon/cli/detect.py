"""`nidsmon demo`, `watch` and `replay`."""

import math
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib import resources
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

import nidsmon
from nidsmon.api.detection import monitor_for
from nidsmon.api.sources import open_captures, open_interface
from nidsmon.cli import options
from nidsmon.cli.each import Cluster, Each, Workers, refuse_given, run_each
from nidsmon.cli.options import option
from nidsmon.cli.process import skip_probes
from nidsmon.cli.terminal import packets_in_words, say, show, showing_progress, stopping_on_signal
from nidsmon.errors import InputError
from nidsmon.storage import STANDARD_OUTPUT
from nidsmon.wording import counted, local_time, multiple

if TYPE_CHECKING:
    from nidsmon.capture.frames import Source
    from nidsmon.monitor import Monitor

_DEMO_SPEED = 8


def _speed(text: str) -> float:
    try:
        return math.inf if text.lower() == "max" else float(text.lower().removesuffix("x"))
    except ValueError as error:
        raise BadParameter(f"{text!r} is neither a number nor max") from error


_Speed = Annotated[
    float | None, option("--speed", metavar="N|max", parser=_speed, help="A multiple of the recorded speed.")
]
_Headless = Annotated[bool, Option("--headless", help="Print the alerts, and show no dashboard.")]
_Alerts = Annotated[Path | None, option("--alerts", metavar="FILE", help="Append the alerts as Suricata EVE.")]
_Flows = Annotated[
    Path | None, option("--flows", metavar="FILE", help="Write the scored flows as .csv, .parquet or .jsonl.")
]


def demo(
    speed: _Speed = None,
    model: options.ModelName = None,
    device: options.Device = "auto",
    headless: _Headless = False,
    alerts: _Alerts = None,
    flows: _Flows = None,
    summary: options.Summary = None,
    force: options.Force = False,
) -> None:
    """Replay a bundled capture: a quiet office, then a few attacks."""
    files = _Files(alerts, flows, summary, headless)
    capture = Path(str(resources.files("nidsmon.captures") / "demo.pcap.gz"))
    source = open_captures(capture, None, _DEMO_SPEED if speed is None and files.shows_dashboard else speed)
    source.name = "the demo capture"
    # The user's own model and mutes are for another network.
    _run(source, files, model=model or "generic", device=device, mutes=os.devnull, force=force)


def watch(
    interface: options.Interface = None,
    bpf: options.Filter = None,
    seconds: options.Seconds = None,
    model: options.ModelName = None,
    device: options.Device = "auto",
    sensitivity: options.Sensitivity = "normal",
    mutes: options.Mutes = None,
    headless: _Headless = False,
    alerts: _Alerts = None,
    flows: _Flows = None,
    summary: options.Summary = None,
    force: options.Force = False,
) -> None:
    """Watch an interface. Under sudo, root is dropped once it is open."""
    files = _Files(alerts, flows, summary, headless)
    source = open_interface(interface, bpf, seconds)
    _run(source, files, model=model, device=device, sensitivity=sensitivity, mutes=mutes, force=force)


def replay(
    captures: options.Captures,
    bpf: options.Filter = None,
    speed: _Speed = None,
    model: options.ModelName = None,
    device: options.Device = "auto",
    sensitivity: options.Sensitivity = "normal",
    mutes: options.Mutes = None,
    headless: _Headless = False,
    alerts: _Alerts = None,
    flows: _Flows = None,
    summary: options.Summary = None,
    force: options.Force = False,
    each: Each = False,
    output: Annotated[Path | None, option("-o", "--output", metavar="DIR", help="With --each: the folder.")] = None,
    format: Annotated[
        str | None,
        option("--format", metavar="ENDING", help="With --each: also write scored flows, as parquet, csv or jsonl."),
    ] = None,
    cluster: Cluster = None,
    workers: Workers = None,
) -> None:
    """Look for attacks in captures, by default at full speed."""
    scoring: dict[str, Any] = {"model": model, "device": device, "sensitivity": sensitivity, "mutes": mutes}
    jobs: dict[str, Any] = {"output": output, "format": format, "cluster": cluster, "workers": workers}
    if each:
        refuse_given(
            "names one file; with --each, give a folder with -o, and --format for flows", alerts=alerts, flows=flows
        )
        refuse_given("cannot go with --each", speed=None if speed == math.inf else speed)
        if output is None:
            raise InputError("--each needs a folder for its outputs: -o DIR")
        return run_each(
            nidsmon.replay_each(captures, bpf=bpf, **scoring, **jobs, summary=summary, force=force), summary
        )
    refuse_given("needs --each", **jobs)
    files = _Files(alerts, flows, summary, headless)
    source = open_captures(captures, bpf, math.inf if speed is None and files.shows_dashboard else speed)
    _run(source, files, **scoring, force=force)


def launch() -> None:
    """Offer the interfaces, a capture or the demo, and come back with the cause if the choice cannot be opened."""
    from nidsmon.ui.launcher import Launcher

    problem = ""
    while choice := Launcher(problem).run():
        try:
            return (
                replay([choice.capture]) if choice.capture else watch(choice.interface) if choice.interface else demo()
            )
        except InputError as error:
            problem = str(error)


class _Files:
    def __init__(self, alerts: Path | None, flows: Path | None, summary: Path | None, headless: bool) -> None:
        self.paths: dict[str, Any] = {"alerts": alerts, "flows": flows, "summary": summary}
        takes_output = STANDARD_OUTPUT in self.paths.values()
        self.shows_dashboard = not headless and not takes_output and has_terminal()
        self.tell: Callable[[str], None] = say if takes_output else show


def has_terminal() -> bool:
    """Keys come from the controlling terminal, because standard input may be a capture."""
    try:
        with Path("/dev/tty").open("rb") as terminal:
            is_in_front = os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        is_in_front = sys.stdin.isatty()
    return is_in_front and sys.stdout.isatty() and sys.stderr.isatty()


def _run(source: "Source", files: _Files, **options: Any) -> None:
    skip_probes()
    load = partial(monitor_for, source, **options, **files.paths)
    if files.shows_dashboard:
        from nidsmon.ui.app import run_dashboard

        if not (monitor := run_dashboard(load)):
            return
    else:
        _print_alerts(monitor := load(), files.tell)
    counts = monitor.summary()
    muted = f" and {counts['muted_alerts']:,} muted" if counts["muted_alerts"] else ""
    alerts = counted(counts["alerts"], "alert")
    files.tell(f"{packets_in_words(counts)}, {counts['anomalous_flows']:,} anomalous; {alerts}{muted}")


def _print_alerts(monitor: "Monitor", tell: Callable[[str], None]) -> None:
    from nidsmon.alerts.alert import SEVERITIES

    model = monitor.model
    with stopping_on_signal(monitor.stop), showing_progress(monitor.source):
        say(
            f"Scoring {monitor.source.name} with the model {model.name} on {model.device}; "
            f"it expects to flag up to {model.false_alarm_rate:.2%} of ordinary flows"
        )
        for alert in monitor:
            severity = f"{SEVERITIES[alert.severity]} ({multiple(alert.ratio)} threshold)"
            tell(f"{local_time(alert.time):%Y-%m-%d %H:%M:%S}  {severity}  {alert.host}  {alert.title}")
            for reason in alert.reasons:
                tell(f"    {reason}")

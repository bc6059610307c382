"""`nidsmon demo`, `watch` and `replay`."""

import math
import os
from importlib import resources
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Context

import nidsmon
from nidsmon.api.sources import open_captures, open_interfaces
from nidsmon.cli import options
from nidsmon.cli import output_options as outputs
from nidsmon.cli.each import Cluster, Each, Workers, refuse_given, run_each
from nidsmon.cli.options import option
from nidsmon.cli.run import Run
from nidsmon.errors import InputError

_DEMO_SPEED = 8


def _speed(text: str) -> float:
    try:
        return math.inf if text.lower() == "max" else float(text.lower().removesuffix("x"))
    except ValueError as error:
        raise BadParameter(f"{text!r} is neither a number nor max") from error


_Speed = Annotated[
    float | None, option("--speed", metavar="N|max", parser=_speed, help="A multiple of the recorded speed.")
]
_MaxFlows = Annotated[
    int | None,
    option("--max-flows", metavar="N", help="Flows open at once: up to 1048576; if headless, 262144 by default."),
]


def demo(
    context: Context,
    speed: _Speed = None,
    model: options.ModelName = None,
    device: options.Device = "auto",
    headless: outputs.Headless = False,
    alerts: outputs.Alerts = None,
    eve: outputs.Eve = None,
    flows: outputs.Flows = None,
    summary: options.Summary = None,
    report: outputs.Report = None,
    force: options.Force = False,
) -> None:
    """Replay a bundled capture: a quiet office, then a few attacks."""
    run = Run(context.params)
    capture = Path(str(resources.files("nidsmon.captures") / "demo.pcap.gz"))
    source = open_captures(capture, None, _DEMO_SPEED if speed is None and run.shows_dashboard else speed)
    source.name = "the demo capture"
    run.start(source, model=model or "generic", mutes=os.devnull)  # The user's own are for another network.


def watch(
    context: Context,
    interface: options.Interface = None,
    bpf: options.Filter = None,
    seconds: options.Seconds = None,
    model: options.ModelName = None,
    device: options.Device = "auto",
    sensitivity: options.Sensitivity = "normal",
    mutes: options.Mutes = None,
    max_flows: _MaxFlows = None,
    headless: outputs.Headless = False,
    alerts: outputs.Alerts = None,
    eve: outputs.Eve = None,
    stats_every: outputs.StatsEvery = None,
    flows: outputs.Flows = None,
    rotate: outputs.Rotate = None,
    keep: outputs.Keep = None,
    summary: options.Summary = None,
    report: outputs.Report = None,
    syslog: outputs.Syslog = None,
    webhook: outputs.Webhook = None,
    force: options.Force = False,
) -> None:
    """Watch interfaces. Under sudo, root is dropped once they are open."""
    Run(context.params).start(open_interfaces(interface, bpf, seconds))


def replay(
    context: Context,
    captures: options.Captures,
    bpf: options.Filter = None,
    speed: _Speed = None,
    model: options.ModelName = None,
    device: options.Device = "auto",
    sensitivity: options.Sensitivity = "normal",
    mutes: options.Mutes = None,
    max_flows: _MaxFlows = None,
    headless: outputs.Headless = False,
    alerts: outputs.Alerts = None,
    eve: outputs.Eve = None,
    stats_every: outputs.StatsEvery = None,
    flows: outputs.Flows = None,
    rotate: outputs.Rotate = None,
    keep: outputs.Keep = None,
    summary: options.Summary = None,
    report: outputs.Report = None,
    syslog: outputs.Syslog = None,
    webhook: outputs.Webhook = None,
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
    jobs: dict[str, Any] = {"output": output, "format": format, "cluster": cluster, "workers": workers}
    if not each:
        refuse_given("needs --each", **jobs)
        run = Run(context.params)
        return run.start(open_captures(captures, bpf, math.inf if speed is None and run.shows_dashboard else speed))
    refuse_given(
        "names one file; with --each, give a folder with -o, and --format for flows", alerts=alerts, flows=flows
    )
    for_one_stream = ("max_flows", "eve", "stats_every", "rotate", "keep", "report", "syslog", "webhook")
    refuse_given("cannot go with --each", **{name: context.params[name] for name in for_one_stream})
    refuse_given("cannot go with --each", speed=None if speed == math.inf else speed)
    if output is None:
        raise InputError("--each needs a folder for its outputs: -o DIR")
    scoring: dict[str, Any] = {"model": model, "device": device, "sensitivity": sensitivity, "mutes": mutes}
    return run_each(nidsmon.replay_each(captures, bpf=bpf, **scoring, **jobs, summary=summary, force=force), summary)

"""The options that say where the results of `demo`, `watch` and `replay` go."""

from pathlib import Path
from typing import Annotated

from typer import Option

from nidsmon.cli.options import option, seconds

Headless = Annotated[
    bool, Option("--headless/--no-headless", help="Print the alerts, and show no dashboard.", show_default=False)
]
Alerts = Annotated[Path | None, option("--alerts", metavar="FILE", help="Append the alerts as Suricata EVE.")]
Eve = Annotated[Path | None, option("--eve", metavar="FILE", help="Append alerts, flows and counts as EVE.")]
StatsEvery = Annotated[
    float | None, option("--stats-every", metavar="TIME", parser=seconds, help="For --eve; by default 60s.")
]
Flows = Annotated[
    Path | None, option("--flows", metavar="FILE", help="Write the scored flows as .csv, .parquet or .jsonl.")
]
Rotate = Annotated[
    float | None,
    option("--rotate", metavar="TIME", parser=seconds, help="Give --flows a dated file for each period, such as 1h."),
]
Keep = Annotated[int | None, option("--keep", metavar="N", help="With --rotate: delete all but the newest N files.")]
Report = Annotated[
    Path | None, option("--report", metavar="FILE.html", help="Write a page with the incidents, reasons and plots.")
]
Syslog = Annotated[
    str | None,
    option("--syslog", metavar="ADDRESS", help="Send the alerts to /dev/log, udp://HOST:514 or tcp://HOST:514."),
]
Webhook = Annotated[str | None, option("--webhook", metavar="URL", help="POST each alert as JSON.")]

"""The arguments and options that commands share."""

import socket
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from nidsmon.wording import parse_duration


def option(*names: str, metavar: str, help: str, **settings: Any) -> Any:
    if metavar.islower() and "|" in metavar:  # It lists the choices.
        settings["autocompletion"] = lambda: metavar.split("|")
    return Option(*names, metavar=metavar, help=help, **settings)


def seconds(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise BadParameter(str(error)) from error


_CAPTURES = Argument(
    metavar="CAPTURE...", help="pcap or pcapng files, plain or gzip; folders of them; or - for a pipe."
)
Captures = Annotated[list[Path], _CAPTURES]
OptionalCaptures = Annotated[list[Path] | None, _CAPTURES]
Tables = Annotated[list[Path], Argument(metavar="TABLE...", help="Text tables, plain or gzip, .parquet or .jsonl.")]
Interface = Annotated[
    list[str] | None,
    option(
        "-i",
        "--interface",
        metavar="IFACE",
        help="By default, that of the default route. Repeat it for several.",
        autocompletion=lambda: [name for _, name in socket.if_nameindex()],
    ),
]
Seconds = Annotated[
    float | None, option("--for", metavar="TIME", parser=seconds, help="Stop after this long, such as 30s or 24h.")
]
Filter = Annotated[str | None, option("-f", "--filter", metavar="BPF", help="A capture filter, as in tcpdump.")]
TableOutput = Annotated[
    Path,
    option("-o", "--output", metavar="FILE", help="A .csv, .parquet or .jsonl file; - for CSV on standard output."),
]
Summary = Annotated[Path | None, option("--summary", metavar="FILE", help="Write the counts as JSON.")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
ModelName = Annotated[str | None, option("--model", metavar="NAME|DIR", help="See `nidsmon models`.")]
Device = Annotated[str, option("--device", metavar="auto|cpu|cuda", help="Where the model runs.")]
Sensitivity = Annotated[
    str,
    option(
        "--sensitivity",
        metavar="low|normal|high",
        help="Flag a quarter of, or twice, the normal share of ordinary flows. `nidsmon models` gives the rates.",
    ),
]
Mutes = Annotated[Path | None, option("--mutes", metavar="FILE", help="Instead of your own file of mutes.")]
Seed = Annotated[int, option("--seed", metavar="N", help="The same seed gives the same model on one machine.")]
ModelOutput = Annotated[Path, option("-o", "--output", metavar="DIR", help="The folder for the model.")]

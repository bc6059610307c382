"""`nidsmon models` and `interfaces`."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import nidsmon
from nidsmon.cli.options import option
from nidsmon.cli.terminal import show
from nidsmon.errors import InputError


def show_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def models(
    default: Annotated[str | None, option("--default", metavar="NAME|DIR", help="Make this model the default.")] = None,
) -> None:
    """List the models, with their false-alarm rates."""
    from nidsmon.scoring.folder import bundled_models, default_model, find_model
    from nidsmon.settings import choose_model

    bundled = list(bundled_models().values())
    if default:
        folder = find_model(default)
        nidsmon.load_model(folder, "cpu")
        choose_model(folder.name if folder in bundled else str(folder.resolve()))
    rows = [["name", "schema", "flagged at low / normal / high sensitivity", "folder"]]
    for folder in dict.fromkeys([default_model(), *bundled]):
        model = nidsmon.load_model(folder, "cpu")
        rates = " / ".join(f"{level.false_alarm_rate:.2%}" for level in model.levels.values())
        rows.append([model.name + " (default)" * (len(rows) == 1), model.schema.name, rates, str(folder)])
    show_table(rows)


def interfaces() -> None:
    """List the network interfaces."""
    from scapy.all import conf

    from nidsmon.capture.interface import default_interface, interface_names

    default = None
    with suppress(InputError):
        default = default_interface()
    rows = [["name", "addresses"]]
    for name in interface_names():
        addresses = [*conf.ifaces[name].ips[4], *conf.ifaces[name].ips[6]] if name in conf.ifaces else []
        rows.append([name + " (default)" * (name == default), ", ".join(addresses)])
    show_table(rows)

"""`nidsmon models` and `interfaces`."""

from collections.abc import Sequence
from contextlib import suppress

import nidsmon
from nidsmon.cli.terminal import say, show
from nidsmon.errors import InputError


def show_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        show("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def models() -> None:
    """List the models, with their false-alarm rates."""
    from nidsmon.scoring.folder import DEFAULT_MODEL, bundled_models

    rows = [["name", "schema", "ordinary flows flagged at low / normal / high sensitivity", "folder"]]
    for name, folder in bundled_models().items():
        try:
            model = nidsmon.load_model(folder, "cpu")
        except InputError as error:
            say(f"warning: {error}")
            continue
        rates = " / ".join(f"{level.false_alarm_rate:.2%}" for level in model.levels.values())
        rows.append([name + " (default)" * (name == DEFAULT_MODEL), model.schema.name, rates, str(folder)])
    show_table(rows)


def interfaces() -> None:
    """List the network interfaces."""
    from scapy.all import conf

    from nidsmon.capture.live import default_interface, interface_names

    default = None
    with suppress(InputError):
        default = default_interface()
    rows = [["name", "addresses"]]
    for name in interface_names():
        addresses = [*conf.ifaces[name].ips[4], *conf.ifaces[name].ips[6]] if name in conf.ifaces else []
        rows.append([name + " (default)" * (name == default), ", ".join(addresses)])
    show_table(rows)

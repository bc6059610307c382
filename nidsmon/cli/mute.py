"""`nidsmon mute`."""

from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Annotated

from typer import Option

from nidsmon.alerts.kinds import KINDS
from nidsmon.cli.listings import show_table
from nidsmon.cli.options import Mutes, option, seconds
from nidsmon.cli.terminal import say
from nidsmon.errors import InputError


def mute(
    host: Annotated[str | None, option("--host", metavar="NET", help="An address or network, at either end.")] = None,
    source: Annotated[str | None, option("--source", metavar="NET", help="The same, as the source.")] = None,
    target: Annotated[str | None, option("--target", metavar="NET", help="The same, as the target.")] = None,
    port: Annotated[int | None, option("--port", metavar="N", help="The destination port.")] = None,
    kind: Annotated[str | None, option("--kind", metavar="KIND", help=", ".join(KINDS) + ".")] = None,
    length: Annotated[
        float | None, option("--for", metavar="TIME", parser=seconds, help="Expire after this long, such as 7d.")
    ] = None,
    normal: Annotated[bool, Option("--normal", help="This is normal: the next baseline learns it.")] = False,
    note: Annotated[str | None, option("--note", metavar="TEXT", help="Why.")] = None,
    remove: Annotated[int | None, option("--remove", metavar="N", help="Remove the mute with this number.")] = None,
    mutes: Mutes = None,
) -> None:
    """Mute the alerts that meet all the given conditions. Alone, list the mutes."""
    from nidsmon.alerts.mutes import MuteFile

    file = MuteFile(mutes, may_be_new=True)
    until = None if length is None else (datetime.now() + timedelta(seconds=length)).astimezone().replace(microsecond=0)
    entry = {"host": host, "source": source, "target": target, "port": port, "kind": kind, "until": until}
    given = {
        key: value for key, value in {**entry, "normal": normal or None, "note": note}.items() if value is not None
    }
    if given and remove is not None:
        raise InputError("--remove takes no other conditions")
    if given:
        file.add(**given)
    elif remove is not None:
        file.remove(remove)
    rows = []
    for number, each in enumerate(file.mutes, 1):
        settings = [f"{key}={value}" for key, value in asdict(each).items() if str(value) not in ("None", "False", "")]
        rows.append([str(number), " ".join(settings) + " (expired)" * each.has_expired])
    show_table(rows)
    say(f"{'The mutes are' if rows else 'There are no mutes'} in {file.path}")

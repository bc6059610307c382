"""Mutes: alerts that the user does not want, in a TOML file that they may edit while nidsmon runs."""

import logging
from dataclasses import dataclass, fields
from datetime import date, datetime, time
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomlkit

from nidsmon.alerts.kinds import KINDS
from nidsmon.errors import InputError
from nidsmon.settings import read_toml, user_file, write_toml
from nidsmon.storage import StrPath

if TYPE_CHECKING:
    from nidsmon.alerts.alert import Alert

_CONDITIONS = ("host", "source", "target", "port", "kind")
_INTRODUCTION = f"""\
# An alert is muted if it meets all the conditions of one [[mute]]:
#   host, source, target   an address or a network; `host` is either end
#   port                   the destination port
#   kind                   {", ".join(KINDS)}
# Optional: until (a date or a time), note, and normal = true, which lets the next baseline learn the traffic.
"""

Network = IPv4Network | IPv6Network

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Mute:
    host: Network | None = None
    source: Network | None = None
    target: Network | None = None
    port: int | None = None
    kind: str | None = None
    until: datetime | None = None
    normal: bool = False
    note: str = ""

    @property
    def has_expired(self) -> bool:
        return self.until is not None and self.until <= datetime.now().astimezone()

    def matches(self, alert: "Alert") -> bool:
        """An alert about many sources, targets or ports does not match a mute for one of them."""
        return (
            (_holds(self.host, alert.source) or _holds(self.host, alert.target))
            and _holds(self.source, alert.source)
            and _holds(self.target, alert.target)
            and self.port in (None, alert.port)
            and self.kind in (None, alert.kind)
        )


def _holds(network: Network | None, address: str | None) -> bool:
    return network is None or (address is not None and ip_address(address) in network)


def parse_mute(entry: dict[str, Any]) -> Mute:
    values = {str(key).lower(): value for key, value in entry.items()}
    if unknown := values.keys() - {field.name for field in fields(Mute)}:
        raise ValueError(f"there is no setting {min(unknown)!r}")
    if not values.keys() & set(_CONDITIONS):
        raise ValueError(f"it would mute everything; give one of {', '.join(_CONDITIONS)}")
    return Mute(**{key: _parse_value(key, value) for key, value in values.items()})


def _parse_value(key: str, value: Any) -> Any:
    text = str(value).strip().lower()
    if key in ("host", "source", "target"):
        return ip_network(text, strict=False)
    if key == "until":
        moment = datetime.fromisoformat(text.upper())
        is_day = len(text) <= len(date.max.isoformat())
        return (datetime.combine(moment, time.max) if is_day else moment).astimezone()
    if key == "port" and text.isdecimal() and int(text) < 1 << 16:
        return int(text)
    if key == "kind" and (kind := text.replace(" ", "-").replace("_", "-")) in KINDS:
        return kind
    if key == "normal" and text in ("true", "false"):
        return text == "true"
    if key == "note":
        return str(value)
    allowed = {"port": "a number up to 65535", "kind": f"one of {', '.join(KINDS)}", "normal": "true or false"}
    raise ValueError(f"{key} must be {allowed[key]}, not {value!r}")


class MuteFile:
    def __init__(self, path: StrPath | None = None, may_be_new: bool = False) -> None:
        if path and not may_be_new and not Path(path).exists():
            raise InputError(f"there is no file of mutes {path}")
        self.path = Path(path) if path else user_file("mutes.toml")
        self._stamp = self._current_stamp()
        self.mutes = self._parse(self._document())

    def in_force(self) -> list[Mute]:
        """Those that have not expired. A mistake made in the file meanwhile leaves the earlier ones standing."""
        if (stamp := self._current_stamp()) != self._stamp:
            self._stamp = stamp
            try:
                self.mutes = self._parse(self._document())
            except InputError as error:
                log.warning("%s; keeping the earlier mutes", error)
        return [mute for mute in self.mutes if not mute.has_expired]

    def add(self, **entry: Any) -> None:
        try:
            parse_mute(entry)
        except ValueError as error:
            raise InputError(f"bad mute: {error}") from error
        document = self._document()
        document.setdefault("mute", tomlkit.aot()).append(entry)
        self._save(document)

    def remove(self, number: int) -> None:
        """Mutes are numbered from 1, in the file's order."""
        document = self._document()
        if not 1 <= number <= len(document.get("mute", [])):
            raise InputError(f"there is no mute number {number} in {self.path}")
        del document["mute"][number - 1]
        self._save(document)

    def _current_stamp(self) -> tuple[int, int] | None:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_mtime_ns, status.st_size

    def _document(self) -> tomlkit.TOMLDocument:
        return read_toml(self.path, _INTRODUCTION)

    def _parse(self, document: tomlkit.TOMLDocument) -> list[Mute]:
        content = document.unwrap()
        content.pop("format_version", None)
        entries = content.pop("mute", [])
        if content or not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f"{self.path}: start each mute with the line [[mute]]")
        mutes = []
        for number, entry in enumerate(entries, 1):
            try:
                mutes.append(parse_mute(entry))
            except (ValueError, OverflowError) as error:
                raise InputError(f"{self.path}, mute {number}: {error}") from error
        return mutes

    def _save(self, document: tomlkit.TOMLDocument) -> None:
        self.mutes = self._parse(document)
        write_toml(self.path, document)

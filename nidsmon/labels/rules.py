"""A line of a label file, and the values that it is made of. A parser's ValueError completes "the value is ..."."""

import ipaddress
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache

from nidsmon.flows.packets import IPV4_PREFIX, PROTOCOL_NAMES

Span = tuple[int, int]  # Both ends included.
Network = tuple[Span, Span]  # Of an address's two halves.

ANY: Span = (-(2**63), 2**63 - 1)
ANY_NETWORK: Network = (ANY, ANY)
_LAST_PORT = 65535
_EPOCH, _LATEST_SECOND = datetime.fromtimestamp(0, UTC), 2**32
_LIST_SEPARATOR = r"[\s,;|]+"


class Verdict(Enum):
    NORMAL = "normal"
    ATTACK = "attack"
    UNSURE = "unsure"


@dataclass(frozen=True)
class Rule:
    """An empty sequence matches anything."""

    verdict: Verdict
    name: str = ""  # Of the attack.
    source: Sequence[Network] = ()
    target: Sequence[Network] = ()
    host: Sequence[Network] = ()  # At either end.
    source_port: Sequence[Span] = ()
    target_port: Sequence[Span] = ()
    protocol: Sequence[Span] = ()
    start: int = ANY[0]  # Microseconds since 1970.
    end: int = ANY[1]
    details: Mapping[str, str] = field(default_factory=dict)  # The columns that MAWILab's flow form takes from it.


@dataclass(frozen=True)
class Rules:
    lines: Sequence[Rule]  # The first that matches a record wins.
    is_mawilab: bool = False  # Then a line describes packets, not the connections that they belong to.


def folded(text: str) -> str:
    """As keywords are compared. KDD99's labels end in a dot."""
    return unicodedata.normalize("NFKC", text).lower().rstrip(".")


@lru_cache(1 << 12)
def networks(text: str) -> Sequence[Network]:
    try:
        return tuple(_halves(ipaddress.ip_interface(part).network) for part in _items(text))
    except ValueError as error:
        raise ValueError("not an address, or a network such as 10.0.0.0/8") from error


def _items(text: str) -> list[str]:
    return re.split(_LIST_SEPARATOR, text)


def _halves(network: ipaddress.IPv4Network | ipaddress.IPv6Network) -> Network:
    prefix = IPV4_PREFIX if network.version == 4 else 0
    first, last = (divmod(prefix | int(address), 2**64) for address in (network[0], network[-1]))
    return _signed(first[0], last[0]), _signed(first[1], last[1])


def _signed(first: int, last: int) -> Span:
    """Halves are held as signed numbers. A prefix's range crosses the sign only if it is the whole."""
    if first < 2**63 <= last:
        return ANY
    return (first, last) if first < 2**63 else (first - 2**64, last - 2**64)


def ports(text: str) -> Sequence[Span]:
    if re.fullmatch(r"[1-9]\d?[, ]\d{3}", text) and int(re.sub(r"\D", "", text)) <= _LAST_PORT:
        raise ValueError("ambiguous; write one port without a gap, or two with both a comma and a space between")
    spans = []
    for part in _items(re.sub(r"\s*-\s*", "-", text)):
        match = re.fullmatch(r"(0|[1-9]\d{0,4})(?:\.0|-(\d{1,5}))?", part)  # pandas writes 80.0 beside empty cells.
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= _LAST_PORT:
            raise ValueError("not a port, or a range such as 1-1023")
        spans.append((int(match[1]), int(match[2] or match[1])))
    return spans


def protocols(text: str) -> Sequence[Span]:
    spans = []
    for part in _items(text.lower()):
        numbers = [number for number in range(256) if part in (PROTOCOL_NAMES.get(number), str(number), f"{number}.0")]
        if not numbers:
            raise ValueError("not a protocol's name, such as tcp, or its number")
        spans += [(number, number) for number in numbers]
    return spans


def moment(text: str) -> tuple[int, bool]:
    """Microseconds since 1970, and whether that rests on this machine's time zone."""
    if re.fullmatch(r"\d+([.,]\d+)?|\d[.,]\d{9,}[eE]\+?0?9", text):  # A shorter mantissa has lost whole seconds.
        seconds = Decimal(text.replace(",", "."))
        if seconds >= _LATEST_SECOND:
            raise ValueError("too large for seconds since 1970")
        return round(seconds * 10**6), False
    try:
        time = datetime.fromisoformat(re.sub(r" ?(UTC|GMT|z)$", "Z", text))
        microseconds = (time.astimezone(UTC) - _EPOCH) // timedelta(microseconds=1)
    except (ValueError, OverflowError) as error:
        raise ValueError("neither seconds since 1970 nor a time such as 2024-03-01T12:00:00Z") from error
    if not re.search(r"\d[T ]\d", text, re.IGNORECASE):
        raise ValueError("a date without a time of day")
    return microseconds, time.tzinfo is None

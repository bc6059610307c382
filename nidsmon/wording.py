"""Numbers and times as people read them."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

_DURATION_UNITS = {"d": 86400, "h": 3600, "min": 60}
_SECONDS_IN = {**_DURATION_UNITS, "m": 60, "s": 1, "": 1}
_DURATION_PART = r"(\d+(?:\.\d+)?) ?(min|[dhms]|$)"
_LONGEST_DURATION = 100 * 365 * 86400
_SIZE_UNITS = {"GB": 10**9, "MB": 10**6, "kB": 10**3}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def duration(seconds: float) -> str:
    for unit, length in _DURATION_UNITS.items():
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} s" if seconds >= 1 else "under 1 s"


def size(count: float) -> str:
    for unit, length in _SIZE_UNITS.items():
        if count >= length:
            return f"{count / length:,.{int(count < 10 * length)}f} {unit}"
    return f"{count:.0f} B"


def quantity(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}"
    return {"bytes": size(value), "s": f"{number} s"}.get(unit, number)


def multiple(ratio: float) -> str:
    if ratio < 0.01:
        return "<0.01×"
    return f"{ratio:,.{2 if ratio < 1 else 1 if ratio < 10 else 0}f}×"


def compact(count: float) -> str:
    """Such as 1.2M, for narrow places."""
    return size(count).removesuffix("B").replace(" ", "")


def clock_time(seconds: float) -> str:
    return f"{local_time(seconds):%H:%M:%S}"


def local_time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds).astimezone()


def parse_duration(text: str) -> float:
    """Seconds, from "30s", "5m", "1h30m", "2d" or a bare number."""
    parts = re.fullmatch(rf"(?:{_DURATION_PART})+", text.strip().lower()) and re.findall(_DURATION_PART, text.lower())
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts or ())
    if not 0 < seconds <= _LONGEST_DURATION:
        raise ValueError(f"{text!r} is not a duration such as 30s, 5m, 24h or 7d")
    return seconds


def printable(text: str) -> str:
    """One line, with control characters spelt out so that a terminal does not obey them."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def packets_in_words(summary: dict[str, Any]) -> str:
    losses = [f"{count:,} skipped as {reason.replace('_', ' ')}" for reason, count in summary["skipped"].items()]
    losses += [f"{summary['dropped']:,} dropped"] if summary["dropped"] else []
    losses += [f"{count:,} {cost.replace('_', ' ')}" for cost, count in summary["overflows"].items()]
    details = f" ({', '.join(losses)})" if losses else ""
    return f"{counted(summary['packets'], 'packet')}{details}, {counted(summary['flows'], 'flow')}"

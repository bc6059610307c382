"""Opening sources. Nothing compiled is imported before an interface is open and root is dropped."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from nidsmon.api import Paths, as_paths
from nidsmon.errors import InputError
from nidsmon.privileges import root_for_the_last_time

if TYPE_CHECKING:
    from nidsmon.capture.frames import Source

Interfaces = str | Sequence[str] | None


def open_captures(captures: Paths, bpf: str | None = None, speed: float | None = None) -> "Source":
    from nidsmon.capture.files import FileSource
    from nidsmon.capture.pacing import PacedSource

    if speed is not None and not speed > 0:
        raise InputError(f"the speed must be above 0, not {speed:g}")
    source = FileSource(as_paths(captures), bpf)
    return source if speed is None else PacedSource(source, speed)


def open_interfaces(interfaces: Interfaces, bpf: str | None = None, seconds: float | None = None) -> "Source":
    from nidsmon.capture.interface import default_interface
    from nidsmon.capture.live import LiveSource

    names = [interfaces] if isinstance(interfaces, str) else interfaces or []
    names = [name.strip() for text in names for name in text.split(",") if name.strip()] or [default_interface()]
    with root_for_the_last_time():
        return LiveSource(names, bpf, seconds)

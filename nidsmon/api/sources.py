"""Opening sources. Nothing compiled is imported before an interface is open and root is dropped."""

from typing import TYPE_CHECKING

from nidsmon.api import Paths, as_paths
from nidsmon.errors import InputError

if TYPE_CHECKING:
    from nidsmon.capture.frames import Source


def open_captures(captures: Paths, bpf: str | None = None, speed: float | None = None) -> "Source":
    from nidsmon.capture.files import FileSource
    from nidsmon.capture.pacing import PacedSource

    if speed is not None and not speed > 0:
        raise InputError(f"the speed must be above 0, not {speed:g}")
    source = FileSource(as_paths(captures), bpf)
    return source if speed is None else PacedSource(source, speed)


def open_interface(interface: str | None = None, bpf: str | None = None, seconds: float | None = None) -> "Source":
    from nidsmon.capture.live import LiveSource, drop_root

    source = LiveSource(interface, bpf, seconds)
    drop_root()
    return source

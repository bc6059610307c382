"""The outputs that are JSON: logs of events, which are appended to, and the summary, which is replaced."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nidsmon.errors import InputError
from nidsmon.outputs.growing import GrowingFile
from nidsmon.outputs.losses import Losses
from nidsmon.storage import check_writable, has_content, replacing

_LONGEST_SUMMARY = 1 << 24


def check_log(path: Path) -> None:
    """In `--alerts *.pcap` the shell makes the first capture the output."""
    if has_content(path):
        with path.open("rb") as stream:
            if stream.read(1) != b"{" or stream.read(1) in b"\r\n":
                raise InputError(f"{path} holds something other than JSON lines; choose another name")


def check_summary(path: Path) -> None:
    """Only an earlier summary may be replaced: a model's description and a log are JSON too."""
    if not has_content(path):
        return
    with path.open("rb") as stream, suppress(ValueError, RecursionError):
        earlier = json.loads(stream.read(_LONGEST_SUMMARY))
        if isinstance(earlier, dict) and (not earlier or "packets" in earlier or "captures" in earlier):
            return
    raise InputError(f"{path} holds something other than a summary; choose another name")


class EventLog:
    """Events are written, as whole lines, before `append` returns."""

    def __init__(self, path: Path, losses: Losses) -> None:
        self.file = GrowingFile(path, losses)
        if has_content(path):
            with path.open("rb") as earlier:
                earlier.seek(-1, os.SEEK_END)
                if earlier.read() != b"\n":  # A crash cut its last line off.
                    self.file.append(b"\n", 0)

    def reopen(self) -> None:
        if successor := self.file.successor():
            self.close()
            self.file = successor

    def close(self) -> None:
        self.file.close()


@contextmanager
def summary_written(path: Path, summarise: Callable[[], dict[str, Any]]) -> Iterator[None]:
    check_writable(path)
    yield
    with replacing(path) as stream:
        stream.write(json.dumps(summarise(), indent=2).encode() + b"\n")

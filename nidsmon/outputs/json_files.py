"""The outputs that are JSON: the alert log, which is appended to, and the summary, which is replaced."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nidsmon.errors import InputError
from nidsmon.storage import has_content, open_private, replacing


def check_json_output(path: Path) -> None:
    """In `--alerts *.pcap` the shell makes the first capture the output."""
    if has_content(path):
        with path.open("rb") as stream:
            if stream.read(1) != b"{":
                raise InputError(f"{path} holds something other than JSON; choose another name")


@contextmanager
def appending_lines(path: Path) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Each line is on disk, whole, before the call returns."""
    with open_private(path, "ab") as stream:

        def append(event: dict[str, Any]) -> None:
            stream.write(json.dumps(event, separators=(",", ":")).encode() + b"\n")
            stream.flush()

        yield append


@contextmanager
def summary_written(path: Path, summarise: Callable[[], dict[str, Any]]) -> Iterator[None]:
    """The file is opened first, so that a long run cannot end in finding that it is not writable."""
    with replacing(path) as stream:
        yield
        stream.write(json.dumps(summarise(), indent=2).encode() + b"\n")

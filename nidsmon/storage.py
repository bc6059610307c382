"""Writing files so that nothing is lost or half-written."""

import errno
import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nidsmon.errors import InputError

StrPath = str | os.PathLike[str]
OWNER_ONLY = 0o600
STANDARD_OUTPUT = Path("-")


def open_private(path: Path, mode: str) -> BinaryIO:
    """Open for writing. A new file is its owner's alone, because outputs hold addresses."""
    if path == STANDARD_OUTPUT:
        return open(sys.stdout.fileno(), "wb", closefd=False)
    try:
        return open(path, mode, opener=lambda name, flags: os.open(name, flags, OWNER_ONLY))  # type: ignore[return-value]
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}") from error


def is_stream(path: Path) -> bool:
    """A device or a pipe, which cannot be replaced and holds nothing to lose."""
    return path == STANDARD_OUTPUT or (path.exists() and not path.is_file())


def has_content(path: Path) -> bool:
    return not is_stream(path) and path.exists() and path.stat().st_size > 0


def temporary_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


def check_writable(path: Path) -> None:
    """So that a long run cannot end in finding that it is not."""
    if not is_stream(path):
        open_private(temporary := temporary_beside(path.resolve() if path.is_symlink() else path), "xb").close()
        temporary.unlink()


def write_through(stream: BinaryIO, data: bytes) -> None:
    """Onto the disk, so that a power cut after a rename cannot leave an empty file."""
    stream.write(data)
    stream.flush()
    os.fsync(stream.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block succeeds."""
    if is_stream(path):
        with open_private(path, "wb") as stream:
            yield stream
        return
    path = path.resolve() if path.is_symlink() else path
    temporary = temporary_beside(path)
    stream = open_private(temporary, "xb")
    try:
        with stream:
            yield stream
        temporary.replace(path)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            error.filename = error.filename or str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse an output that is a folder, an input, or another output."""
    taken = dict.fromkeys(map(_identity, inputs), "an input")
    for path in filter(None, outputs):
        if path.is_dir():
            raise InputError(f"{path} is a folder; give a file name")
        if is_stream(path) and path != STANDARD_OUTPUT:
            continue
        if _identity(path) in taken:
            raise InputError(f"{path} is also {taken[_identity(path)]}; choose another name")
        taken[_identity(path)] = "another output"


def _identity(path: Path) -> object:
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else path.resolve()

"""The two decorators behind all compiled code, and its cache.

Kernels run without Numba's reference counting, which would cost more than their work. They therefore cannot
allocate: Python passes in every array. A stage keeps its arrays in a named tuple, and its scalars in a one-row
record array called `state`.

Numba notices a change only in a kernel's own file, so the cache folder is named after everything that kernels
are built from. Import this module only after dropping root: the folder is the user's.
"""

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import event
from numpy.typing import NDArray

Array = NDArray[Any]
Row = Any  # One element of a record array, passed by reference.

COMPILING = "Compiling for this machine. This happens once, and takes up to a minute."
NONE = -1  # No slot, no index.

_KERNEL_PACKAGES = ("compiled", "capture", "flows", "schemas", "labels", "layers", "alerts", "review", "features")
_OPTIONS = {
    "nogil": True,
    "_nrt": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "boundscheck": os.environ.get("NUMBA_BOUNDSCHECK") == "1",
}

log = logging.getLogger(__name__)


def _cache_folder() -> Path:
    digest = hashlib.sha256(repr((_OPTIONS, numba.__version__)).encode())
    for package in _KERNEL_PACKAGES:
        for source in sorted(resources.files(f"nidsmon.{package}").iterdir(), key=lambda source: source.name):
            if source.name.endswith((".py", ".toml")):
                digest.update(source.read_bytes())
    folder = platformdirs.user_cache_path("nidsmon") / "kernels" / digest.hexdigest()[:16]
    with suppress(OSError):  # An account without a home compiles on every run.
        folder.mkdir(parents=True, exist_ok=True)
    return folder


_CACHE = _cache_folder()
_CACHE_SETTING = threading.Lock()  # Numba has one for all threads, and scoring threads make kernels.


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls."""
    with _CACHE_SETTING:
        host_programs_cache = numba.config.CACHE_DIR
        numba.config.CACHE_DIR = str(_CACHE)
        try:
            return numba.njit(cache=os.access(_CACHE, os.W_OK), **_OPTIONS)(function)
        finally:
            numba.config.CACHE_DIR = host_programs_cache


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def record_type(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


def concatenate(parts: Sequence[Array]) -> Array:
    """Join record arrays as plain bytes; NumPy would copy them field by field."""
    return np.concatenate([part.view(np.uint8) for part in parts]).view(parts[0].dtype)


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    has_begun = False

    def on_start(self, started: Any) -> None:
        if not self.has_begun and started.data["dispatcher"].py_func.__module__.startswith("nidsmon."):
            self.has_begun = True
            log.info(COMPILING)

    def on_end(self, ended: Any) -> None:
        pass


compilation = _CompilationNotice()
event.register("numba:compile", compilation)

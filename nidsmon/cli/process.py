"""Settings for a process that is nidsmon's alone. A program that imports the library keeps its own."""

import atexit
import ctypes
import gc
import sys
from importlib import import_module
from importlib.abc import MetaPathFinder

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def tune_memory() -> None:
    # Torch and Numba import a million objects that never die, and the collector would keep looking through them.
    gc.set_threshold(100_000)
    atexit.register(_skip_the_last_collection)
    if sys.platform == "linux":  # Otherwise each batch's arrays go back to the kernel, and come again page by page.
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 << 20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 64 << 20)


def _skip_the_last_collection() -> None:
    if "triton" not in sys.modules:  # Torch's optimisers import it, and it lists whatever is not freed as a leak.
        gc.freeze()


class _Refusal(MetaPathFinder):
    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in ("pandas", "scipy.linalg"):
            raise ModuleNotFoundError(name)


def skip_probes() -> None:
    """pyarrow imports pandas, and Numba SciPy, only to see if it is there. Both can still be imported later."""
    sys.meta_path.insert(0, refusal := _Refusal())
    try:
        import_module("pyarrow").array([])
        import_module("numba.np.arraymath")
    finally:
        sys.meta_path.remove(refusal)

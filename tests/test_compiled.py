import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core.errors import NumbaError

from nidsmon.compiled import concatenate, inline, kernel, record_type


def last_of_either(one, other):
    while one[0] > other[0]:
        one, other = other[1:], one
    return one[-1] + other[-1]


def machine_code(function):
    function.compile("float64(float64[:], float64[:])")
    return function.inspect_llvm(function.signatures[0])


def allocate(size):
    return np.zeros(size).sum()


def test_kernels_count_no_references():
    """`_nrt=False` is private to Numba. If it stopped working, everything would still run, only far slower."""
    assert "NRT_incref" in machine_code(numba.njit(last_of_either))
    assert "NRT_incref" not in machine_code(inline(last_of_either))


def test_kernels_cannot_allocate():
    assert numba.njit(allocate)(3) == 0
    with pytest.raises(NumbaError):
        kernel(allocate)(3)


def test_concatenate_keeps_records():
    rows = np.array([(1, 2), (3, 4), (5, 6)], record_type(small="u1", large="i8"))
    assert concatenate([rows[:1], rows[:0], rows[1:]]).tolist() == rows.tolist()


def test_damaged_input_stays_within_every_array():
    """Kernels check no index unless told to, so the tests that feed them garbage run again with the checks on."""
    folders = [Path(__file__).parent / name for name in ("capture", "flows", "schemas", "review")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "mutated or no_packet_is_lost"]
    result = subprocess.run(
        [*command, *folders], env={**os.environ, "NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout


def test_kernels_made_by_several_threads_share_one_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    njit = numba.njit
    monkeypatch.setattr(numba, "njit", lambda **options: time.sleep(0.01) or njit(**options))  # So that they overlap.
    with ThreadPoolExecutor(4) as pool:
        folders = {made.stats.cache_path for made in pool.map(kernel, [last_of_either] * 8)}
    assert folders == {kernel(last_of_either).stats.cache_path}
    assert not numba.config.CACHE_DIR and not list(tmp_path.iterdir())

"""tests/test_compiled.py runs these again with bounds checks."""

import pytest

from nidsmon.schemas import SCHEMAS
from tests.fuzz import built_in_samples, fuzz_containers, fuzz_frames


@pytest.fixture(scope="module")
def samples():
    return built_in_samples()


@pytest.mark.parametrize("seed", range(len(SCHEMAS)), ids=SCHEMAS)
def test_mutated_frames_through_every_schema(seed, samples):
    outcomes = fuzz_frames(seed, samples, frames=600)
    assert min(outcomes["decoded"], outcomes["truncated"], outcomes["malformed"]) > 0


def test_mutated_containers(tmp_path):
    assert set(fuzz_containers(0, tmp_path, files=100)) == {"read", "refused"}

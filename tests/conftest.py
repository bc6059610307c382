import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public tables and captures, which are not part of the project."""
    folder = Path(os.environ.get("NIDSMON_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()
    if not (folder / "captures").is_dir():
        pytest.skip(f"no public test data in {folder}; set NIDSMON_TEST_DATA")
    return folder


@pytest.fixture(autouse=True)
def own_user_folders(tmp_path_factory, monkeypatch):
    """No test sees the settings or models of whoever runs it."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))

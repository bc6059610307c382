import logging
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

import nidsmon
from captures.lab.network import Network, why_unavailable
from nidsmon import cli
from nidsmon.compiled import COMPILING
from tests.factories import write_capture
from tests.scenes import RECORDED, port_scan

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
    monkeypatch.setenv("NIDSMON_SETTINGS", "")


@pytest.fixture
def hosts():
    """A server and a client, in network namespaces that have no route out."""
    if reason := why_unavailable("tcpdump", "nmap", "curl", "ping", "setpriv", "unshare"):
        pytest.skip(reason)
    with Network() as network:
        yield network.add_host("server", "10.99.0.1"), network.add_host("client", "10.99.0.2")


@pytest.fixture
def run(monkeypatch, capfd):
    """Runs a command in this process. The result has `status`, `out` and `err`."""

    def command(*arguments):
        monkeypatch.setattr(sys, "argv", ["nidsmon", *map(str, arguments)])
        capfd.readouterr()
        status = cli.main()
        out, err = capfd.readouterr()
        return SimpleNamespace(status=status, out=out, err=err.replace(f"{COMPILING}\n", ""))

    yield command
    logging.getLogger("nidsmon").handlers.clear()


@pytest.fixture(scope="session")
def generic():
    return nidsmon.load_model("generic", "cpu")


@pytest.fixture(scope="session")
def records(tmp_path_factory):
    """A labelled NSL-KDD table: the records of an ordinary lab capture, and of a scan."""
    normal = nidsmon.extract(RECORDED / "site1-ordinary-a.pcap.gz", "nsl-kdd").head(1500)
    scan = nidsmon.extract(
        write_capture(tmp_path_factory.mktemp("scan") / "scan.pcap", port_scan(ports=300)), "nsl-kdd"
    )
    return pd.concat([normal.assign(label="normal"), scan.assign(label="portsweep")], ignore_index=True)


@pytest.fixture(scope="session")
def table(records, tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "records.csv"
    records.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def model_folder(table, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models") / "small"
    nidsmon.train(table, "nsl-kdd", folder, epochs=8, device="cpu")
    return folder


def pytest_sessionfinish(session):
    skipped = session.config.pluginmanager.get_plugin("terminalreporter").stats.get("skipped")
    if skipped and os.environ.get("NIDSMON_TEST_NO_SKIPS"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED

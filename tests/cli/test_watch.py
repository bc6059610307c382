"""`watch` on real interfaces, in network namespaces that have no route out."""

import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import pandas as pd
import pytest

from captures.lab.network import Network, why_unavailable

NIDSMON = [sys.executable, "-m", "nidsmon"]
# The links to the tests' Python may lead through root's home, which another user cannot read.
PYTHON, SITE = Path(sys.executable).resolve(), sysconfig.get_path("purelib")
NIDSMON_FOR_ANYONE = [PYTHON, "-Sc", f"import site; site.addsitedir({SITE!r}); import nidsmon.__main__"]
USER = 61234


@pytest.fixture
def hosts():
    if reason := why_unavailable("tcpdump", "nmap", "curl", "ping", "setpriv", "unshare"):
        pytest.skip(reason)
    with Network() as network:
        yield network.add_host("server", "10.99.0.1"), network.add_host("client", "10.99.0.2")


def start(host, *command, ready):
    process = host.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    lines = []
    while ready not in "".join(lines[-1:]):
        lines.append(process.stderr.readline())
        assert lines[-1], lines
    return process


def watch(host, *options):
    return start(host, *NIDSMON, "watch", "-i", host.interface, *options, ready="Scoring")


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_scan_alerts_within_ten_seconds_and_a_recording_gives_the_same_flows(hosts, run, tmp_path):
    server, client = hosts
    (tmp_path / "page").write_bytes(bytes(300_000))
    alerts, summary = tmp_path / "eve.json", tmp_path / "summary.json"
    server.spawn(
        sys.executable, "-m", "http.server", "-b", server.address, "-d", tmp_path, 80, stderr=subprocess.DEVNULL
    )
    with (tmp_path / "recording.pcap").open("wb") as file:
        tcpdump = server.spawn(
            "tcpdump", "-i", server.interface, "-B", 65536, "-w", "-", stdout=file, stderr=subprocess.PIPE
        )
    assert b"listening" in tcpdump.stderr.readline()
    watcher = watch(server, "--alerts", alerts, "--flows", tmp_path / "live.csv", "--summary", summary)

    for _ in range(10):
        client.run("curl", "-sf", "--noproxy", "*", "-o", "/dev/null", f"http://{server.address}/page")
    client.run("ping", "-c", 3, "-i", 0.2, server.address)
    scan_started = time.monotonic()
    client.run("nmap", "-n", "-Pn", "-sS", "--host-timeout", "20s", server.address)
    wait_until(lambda: alerts.read_text().endswith("\n"), 30)  # The link is silent by now.
    print(f"The alert came {time.monotonic() - scan_started:.1f} s after the scan's start.")
    assert time.monotonic() - scan_started < 10
    alert = json.loads(alerts.read_text())
    assert (alert["src_ip"], alert["dest_ip"], alert["nidsmon"]["kind"]) == (
        client.address,
        server.address,
        "port-scan",
    )

    for process in (watcher, tcpdump):
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
    assert (json.loads(summary.read_text())["dropped"], json.loads(summary.read_text())["alerts"]) == (0, 1)
    run("replay", tmp_path / "recording.pcap", "--flows", tmp_path / "replayed.csv")
    ends = ["src_ip", "src_port", "dst_port"]
    live, replayed = (
        pd.read_csv(tmp_path / name).sort_values(ends, ignore_index=True) for name in ("live.csv", "replayed.csv")
    )
    assert len(live) > 1010
    # The kernel stamps each capturing socket's copy of a packet anew.
    times = ["start", "duration"]
    pd.testing.assert_frame_equal(live[times], replayed[times], rtol=0, atol=0.05)
    pd.testing.assert_frame_equal(*(flows.drop(columns=[*times, "score", "anomalous"]) for flows in (live, replayed)))


def test_a_filter_and_a_time_limit(hosts):
    server, client = hosts
    watcher = watch(server, "-f", "icmp[0] == 8", "--for", "2s", "--summary", "-")
    client.run("ping", "-c", 3, "-i", 0.2, server.address)
    summary = json.loads(watcher.communicate(timeout=20)[0])
    assert (watcher.returncode, summary["packets"], summary["flows"]) == (0, 3, 1)


def test_what_was_seen_is_kept_when_the_interface_disappears(hosts, tmp_path):
    server, client = hosts
    watcher = watch(server, "--flows", tmp_path / "flows.parquet")
    client.run("ping", "-c", 4, "-i", 0.2, server.address)
    time.sleep(0.5)
    server.run("ip", "link", "delete", server.interface)
    assert watcher.communicate(timeout=20)[1].startswith("nidsmon: capture on lab0 failed")
    assert watcher.returncode == 1
    assert pd.read_parquet(tmp_path / "flows.parquet").src_packets.tolist() == [4]


@pytest.mark.parametrize(
    ("prefix", "options", "cause"),
    [
        (["setpriv", "--bounding-set=-net_raw,-net_admin"], [], "no permission to capture on lab0: run `sudo "),
        ([], ["-f", "prot 80"], "bad filter 'prot 80'"),
    ],
)
def test_an_interface_that_cannot_be_used_gets_one_line(hosts, prefix, options, cause):
    command = hosts[0].command(*prefix, *NIDSMON, "watch", "-i", hosts[0].interface, "--for", 1, *options)
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


def test_under_sudo_it_becomes_the_user_and_finds_their_mutes(hosts, home):
    server, client = hosts
    (home / ".config/nidsmon").mkdir(parents=True)
    (home / ".config/nidsmon/mutes.toml").write_text('[[mute]]\nkind = "port-scan"\n')
    (home / "passwd").write_text(f"someone:x:{USER}:{USER}::{home}:/bin/sh\n")
    # The account exists only in this command's own view of the files.
    as_under_sudo = ["unshare", "-m", "sh", "-c", f'mount --bind {home}/passwd /etc/passwd && exec "$@"', "sh"]
    as_under_sudo += ["env", "-i", "HOME=/root", f"SUDO_UID={USER}", f"SUDO_GID={USER}"]
    options = ["watch", "-i", server.interface, "--summary", home / "summary.json"]
    watcher = start(server, *as_under_sudo, *NIDSMON_FOR_ANYONE, *options, ready="Scoring")
    for thread in Path(f"/proc/{watcher.pid}/task").iterdir():
        status = dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())
        assert {*status["Uid"].split(), *status["Gid"].split(), *status["Groups"].split()} == {str(USER)}
        assert int(status["CapEff"], 16) == 0
    client.run("nmap", "-n", "-Pn", "-sS", "--host-timeout", "20s", server.address)
    watcher.terminate()
    assert watcher.wait(20) == 0
    assert json.loads((home / "summary.json").read_text())["muted_alerts"] == 1
    assert {path.stat().st_uid for path in [home / "summary.json", *(home / ".cache").rglob("*")]} == {USER}


@pytest.fixture
def home(hosts):
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, USER, USER)
        yield Path(folder)

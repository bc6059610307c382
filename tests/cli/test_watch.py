"""`watch` on real interfaces, in network namespaces that have no route out."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import pandas as pd
import platformdirs
import psutil
import pytest

import nidsmon
from nidsmon.capture.interface import default_interface
from nidsmon.compiled import _CACHE as CACHE
from nidsmon.flows.flow import Event
from nidsmon.schemas.flow import flow_table
from nidsmon.scoring.folder import find_model
from tests.cli.running import NIDSMON, start, wait_until, watch
from tests.scenes import DEMO

# The links to the tests' Python may lead through root's home, which another user cannot read.
PYTHON, SITE = Path(sys.executable).resolve(), sysconfig.get_path("purelib")
AUDITED_NIDSMON = f"""
import os, site, sys
site.addsitedir({SITE!r})
def audit(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) or event in ("os.mkdir", "os.rename")
    parses = event == "import" and arguments[0] in ("numba", "scapy", "torch")
    if (writes and os.geteuid() == 0) or (parses and 0 in os.getresuid()):
        print("as root:", event, arguments[0], file=sys.stderr)
sys.dont_write_bytecode = True
from nidsmon.__main__ import main
sys.dont_write_bytecode = False
sys.addaudithook(audit)
sys.exit(main())
"""
USER = 61234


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


def test_the_default_interface_is_that_of_the_best_default_route(hosts):
    server, _ = hosts
    with server.entered():
        with pytest.raises(nidsmon.InputError, match="choose an interface with -i: lo, lab0"):
            default_interface()
        for metric, name in ((20, "lo"), (3, "lab0")):
            server.run("ip", "route", "add", "default", "dev", name, "metric", metric)
        assert default_interface() == "lab0"


def test_two_interfaces_are_one_stream_and_capture_resumes_after_an_outage(hosts, generic, caplog):
    """As on a tap, requests are seen on one interface and replies on the other."""
    server, client = hosts
    server.run("ip", "link", "add", "back0", "up", "type", "veth", "peer", "name", "back1", "netns", client.namespace)
    client.run("ip", "link", "set", "back1", "up")
    for host in hosts:
        with host.entered():
            for interface in Path("/proc/sys/net/ipv4/conf").iterdir():
                (interface / "rp_filter").write_text("0")
    back_route = ["ip", "route", "replace", client.address, "dev", "back0", "src", server.address]
    server.run(*back_route)
    with server.entered():
        monitor, flows = nidsmon.watch(["back0", "lab0"], "icmp or tcp", model=generic), []
        batches = monitor.findings()
        flows.append(next(batches).records.reports)
        client.run("ping", "-c", 3, "-i", 0.1, server.address)
        with client.entered():
            for _ in range(20):
                with socket.socket() as refused:
                    refused.connect_ex((server.address, 9))
        server.run("ip", "link", "set", "back0", "down")
        wait_until(lambda: flows.append(next(batches).records.reports) or monitor.source.outages, 10)
        server.run("ip", "link", "set", "back0", "up")
        server.run(*back_route)
        client.run("ping", "-c", 2, "-i", 0.1, "-w", 10, server.address)
        monitor.stop()
        flows += [findings.records.reports for findings in batches]
    table = pd.concat(flow_table(part[part["event"] == Event.ENDED]).to_pandas() for part in flows)
    assert table.query("protocol == 'tcp'").state.tolist() == ["REJ"] * 20
    assert table.query("protocol == 'icmp'").dst_packets.sum() >= 5
    assert monitor.summary()["outages"] == 1
    assert "back0 went down" in caplog.text


def test_under_sudo_it_becomes_the_user_and_finds_their_baseline_and_mutes(hosts, home, under_sudo):
    server, client = hosts
    server.run("ip", "route", "add", "default", "dev", server.interface)  # It leads only to the lab's bridge.
    options = ["watch", "--summary", home / "summary.json", "--alerts", home / "eve.json"]
    sudo = start(server, *under_sudo, *options, ready="Scoring")
    (watcher,) = psutil.Process(sudo.pid).children()
    for thread in Path(f"/proc/{watcher.pid}/task").iterdir():
        status = dict(line.split(":", 1) for line in (thread / "status").read_text().splitlines())
        assert {*status["Uid"].split(), *status["Gid"].split(), *status["Groups"].split()} == {str(USER)}
        assert int(status["CapEff"], 16) == int(status["CapPrm"], 16) == 0
    assert not watcher.net_connections("inet") and not server.run("ss", "--no-header", "-atuw")
    assert server.run("cat", *(f"/sys/class/net/{name}/statistics/tx_packets" for name in ("lo", "lab0"))) == "0\n0\n"
    client.run("nmap", "-n", "-Pn", "-sS", "--host-timeout", "20s", server.address)
    sudo.terminate()
    assert "as root" not in sudo.said + sudo.communicate(timeout=20)[1]
    summary = json.loads((home / "summary.json").read_text())
    assert (sudo.returncode, summary["model"], summary["muted_alerts"]) == (0, "office", 1)
    assert {path.stat().st_uid for path in home.rglob("*")} == {USER}
    assert {(home / name).stat().st_mode & 0o077 for name in ("summary.json", "eve.json")} == {0}


def test_under_sudo_files_are_read_and_written_as_the_user_too(home, under_sudo, tmp_path):
    def run(*arguments):
        return subprocess.run([*under_sudo, *arguments], capture_output=True, text=True).stderr

    assert "as root" not in run("mute", "--port", "22")
    assert (home / ".config/nidsmon/mutes.toml").stat().st_uid == USER
    shutil.copy(DEMO, tmp_path / "roots.pcap.gz")
    assert run("replay", tmp_path / "roots.pcap.gz").startswith("nidsmon: cannot read")


@pytest.fixture
def home(hosts):
    """With a default model, a mute, and this run's compiled code but for one kernel."""
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        shutil.copytree(find_model("generic"), home / "office")
        (settings := home / ".config/nidsmon").mkdir(parents=True)
        (settings / "mutes.toml").write_text('[[mute]]\nkind = "port-scan"\n')
        (settings / "settings.toml").write_text('model = "~/office"\n')
        list(nidsmon.replay(DEMO))
        cache = home / ".cache" / CACHE.relative_to(platformdirs.user_cache_path())
        shutil.copytree(CACHE, cache, ignore=shutil.ignore_patterns("verdicts.*", "*.tmp*"))
        for path in [home, *home.rglob("*")]:
            os.chown(path, USER, USER)
        yield home


@pytest.fixture
def under_sudo(home):
    """The account and its right to sudo exist only in this command's own view of the files."""
    if not shutil.which("sudo"):
        pytest.skip("sudo is not installed")
    with tempfile.TemporaryDirectory() as name:
        Path(name, "passwd").write_text(f"root:*:0:0::/root:/bin/sh\nsomeone:*:{USER}:{USER}::{home}:/bin/sh\n")
        rules = "Defaults env_reset, !fqdn, !pam_acct_mgmt, !pam_session, !syslog\nsomeone ALL=(root) NOPASSWD: ALL\n"
        Path(name, "sudoers").write_text(rules)
        mounts = " && ".join(f"mount --bind {name}/{file} /etc/{file}" for file in ("passwd", "sudoers"))
        as_user = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
        sudo = ["sudo", "-n", PYTHON, "-Sc", AUDITED_NIDSMON]
        yield ["unshare", "-m", "sh", "-c", f'{mounts} && exec "$@"', "sh", *as_user, *sudo]

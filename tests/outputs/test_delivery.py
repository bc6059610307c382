import json
import socket
import time
from contextlib import closing
from datetime import datetime

import pytest

import nidsmon
from nidsmon.outputs import courier
from nidsmon.outputs.courier import Courier
from nidsmon.outputs.losses import Losses
from nidsmon.outputs.syslog import Syslog
from nidsmon.outputs.webhook import Webhook
from tests.cli.running import events_in, wait_until
from tests.factories import write_capture
from tests.outputs.servers import HANG, Hook, Rsyslog, free_port
from tests.scenes import ATTACKER, port_scan


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(courier, "RETRY_SECONDS", (0.01, 0.02, 0.04))
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def scan(tmp_path):
    return write_capture(tmp_path / "scan.pcap", port_scan(ports=100))


@pytest.fixture
def event(scan, generic, tmp_path):
    list(nidsmon.replay(scan, model=generic, alerts=tmp_path / "one.json"))
    return events_in(tmp_path / "one.json")[0]


@pytest.fixture
def rsyslog(tmp_path_factory):
    with closing(Rsyslog(tmp_path_factory.mktemp("log"))) as server:
        yield server


@pytest.mark.parametrize("way", ["udp", "tcp", "local"])
def test_rsyslog_understands_each_event(run, scan, rsyslog, tmp_path, way):
    assert run("replay", scan, "--syslog", rsyslog.addresses[way], "--alerts", tmp_path / "eve.json").status == 0
    wait_until(lambda: len(rsyslog.messages()) == 2)
    priorities, times, events = zip(*rsyslog.messages(), strict=True)
    assert (priorities, list(events)) == (("local0.err", "local0.info"), events_in(tmp_path / "eve.json"))
    assert way == "local" or times[0] == int(datetime.fromisoformat(events[0]["timestamp"]).timestamp())


@pytest.mark.parametrize("way", ["udp", "tcp", "local"])
def test_no_event_is_lost_or_split_while_rsyslog_restarts(rsyslog, event, monkeypatch, caplog, way):
    monkeypatch.setattr(courier, "RETRY_SECONDS", [0.1] * 100)
    events = [event | {"number": number, "note": "a\n<0>b\x1b[2J"} for number in range(3)]
    with closing(Courier(Syslog(rsyslog.addresses[way]), losses := Losses("syslog", "event"), print)) as sender:
        sender.post(events[0])
        wait_until(rsyslog.messages)
        rsyslog.close()
        sender.post(events[1])
        wait_until(lambda: "cannot write to syslog" in caplog.text)
        rsyslog.start()
        sender.post(events[2])
    wait_until(lambda: [message[-1] for message in rsyslog.messages()] == events)
    assert losses.count == 0 and "works again" in caplog.text


@pytest.mark.parametrize(
    ("statuses", "requests", "lost"),
    [
        ([204], 1, {}),
        ([500, 429, 200], 3, {}),
        ([503], 4, {"webhook": 1}),
        *[([status], 1, {"webhook": 1}) for status in (404, 307)],
    ],
)
def test_the_webhook_is_retried_a_few_times_if_that_may_help(run, scan, statuses, requests, lost):
    with Hook(*statuses) as hook:
        result = run("replay", scan, "--webhook", hook.url, "--summary", "-")
    assert (result.status, len(hook.requests), json.loads(result.out)["lost"]) == (0, requests, lost)
    assert hook.requests[0]["text"].startswith(f"nidsmon: {ATTACKER} looks like a port scan")
    assert hook.requests[0]["alert"]["category"] == "port-scan"
    assert ("lost 1 event for the webhook at 127.0.0.1: it answered" in result.err) == bool(lost)
    assert "secret" not in result.err


def test_servers_that_are_gone_cost_no_alert_on_disk(run, scan, tmp_path):
    gone = f"127.0.0.1:{free_port()}"
    servers = ["--webhook", f"http://user:secret@{gone}/secret", "--syslog", f"tcp://{gone}"]
    result = run("replay", scan, *servers, "--alerts", tmp_path / "eve.json", "--summary", "-")
    assert (result.status, json.loads(result.out)["lost"]) == (0, {"syslog": 2, "webhook": 1})
    assert "Connection refused" in result.err and "secret" not in result.err
    assert len(events_in(tmp_path / "eve.json")) == 2


def test_a_server_that_hangs_holds_up_no_live_run_and_every_event_is_counted(event, monkeypatch):
    monkeypatch.setattr(courier, "MAX_WAITING", 5)
    monkeypatch.setattr(courier, "_LAST_SECONDS", 0.2)
    losses, started = Losses("the webhook", "event", may_wait=lambda: False), time.monotonic()
    with Hook(HANG) as hook:
        with closing(Courier(Webhook(hook.url), losses, print)) as sender:
            for _ in range(100):
                sender.post(event)
            assert losses.count == 95
        assert time.monotonic() - started < courier.TIMEOUT_SECONDS
    assert losses.count == 100


def test_a_replay_waits_for_a_slow_server(event, monkeypatch):
    monkeypatch.setattr(courier, "MAX_WAITING", 2)
    with Hook(200) as hook, closing(Courier(Webhook(hook.url), losses := Losses("hook", "event"), print)) as sender:
        for number in range(20):
            sender.post(event | {"number": number})
    assert ([request["number"] for request in hook.requests], losses.count) == (list(range(20)), 0)


def test_its_own_deliveries_raise_no_alert_but_others_to_the_same_port_do(hosts, generic):
    server, client = hosts
    with client.entered():
        listener = socket.socket(type=socket.SOCK_DGRAM)
        listener.bind((client.address, 514))
    with listener, server.entered():
        monitor = nidsmon.watch(server.interface, model=generic, syslog=client.address)
        batches = monitor.findings()
        next(batches)
        own = Syslog(client.address)
        own.send(b"first", monitor.detector.own_traffic.add)
        server.run("ip", "address", "add", other := "10.99.0.3", "dev", server.interface)
        for address in (server.address, other):
            with socket.socket(type=socket.SOCK_DGRAM) as sender:
                sender.bind((address, 0))
                for _ in range(5000):
                    sender.sendto(b"<134>" + bytes(100), (client.address, 514))
        own.close()
        monitor.stop()
        assert [alert.host for findings in batches for alert in findings.opened] == [other]
    assert monitor.summary()["own_flows"] == 2

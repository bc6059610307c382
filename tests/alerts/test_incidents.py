import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nidsmon
from nidsmon.alerts.detector import Detector
from nidsmon.alerts.incidents import MAX_CANDIDATES
from nidsmon.schemas import new_extractor
from nidsmon.schemas.extractor import Records
from tests import scenes
from tests.factories import START, icmp
from tests.scenes import ATTACKER, DEMO, OUTSIDE, VICTIM


def test_a_scan_is_one_alert_that_says_what_it_saw(alerts_of):
    (alert,) = alerts_of(scenes.browsing(), scenes.port_scan(time=20, gap=0.004))
    assert (alert.kind, alert.source, alert.target, alert.port, alert.severity) == (
        "port-scan",
        ATTACKER,
        VICTIM,
        None,
        1,
    )
    assert alert.title == f"looks like a port scan: {alert.totals.ports} ports on {VICTIM} in 4 s, 100% refused"
    assert 985 <= alert.totals.ports == alert.totals.flows <= 1000
    assert alert.time - (START + 20) < 7.5
    assert alert.reasons[0].column == "ports_probed"
    assert str(alert.reasons[0]).endswith("(usually up to 5)")


@pytest.mark.parametrize(
    ("scene", "kind"),
    [
        (lambda: scenes.port_scan(ports=40, gap=60), "port-scan"),
        (scenes.sweep, "sweep"),
        (scenes.ping_sweep, "sweep"),
        (scenes.udp_flood, "flood"),
        (scenes.ping_flood, "flood"),
        (scenes.web_flood, "flood"),
        (scenes.logins, "password-guessing"),
        (lambda: scenes.logins(connections=10, gap=5), "password-guessing"),
        (lambda: scenes.logins(connections=40, gap=45), "password-guessing"),
        (lambda: [p for n in range(200) for p in scenes.look_up(n / 2, f"{n:050}.t.test", 2000 + n)], "dns-tunnel"),
        (lambda: [p for n in range(200) for p in scenes.look_up(n / 2, f"{n:050}.t.test")], "dns-tunnel"),
        (lambda: [icmp(n, size=100 + n % 7 * 50, src=ATTACKER, dst=OUTSIDE) for n in range(100)], "icmp-tunnel"),
    ],
)
def test_each_attack_is_one_alert_of_its_kind(alerts_of, scene, kind):
    assert [(alert.source, alert.kind) for alert in alerts_of(scenes.browsing(), scene())] == [(ATTACKER, kind)]


@pytest.mark.parametrize(
    "scene",
    [
        lambda: scenes.logins(connections=4, gap=3),
        lambda: scenes.upload(megabytes=200, dst=VICTIM),
        lambda: scenes.upload(megabytes=200),
        lambda: [packet for turn in range(10) for packet in scenes.ping_sweep(30 * turn, hosts=40)],
        lambda: [p for n in range(5000) for p in scenes.look_up(n / 100, f"www.site{n}.test", 2000 + n)],
        scenes.traceroute,
        lambda: [scenes.look_up(n, "www.site.test", 2000 + n)[1] for n in range(300)],
    ],
    ids=[
        "mistyped password",
        "backup",
        "cloud backup",
        "monitoring",
        "burst of look-ups",
        "traceroute",
        "late replies",
    ],
)
def test_harmless_twins_raise_nothing(alerts_of, scene):
    assert alerts_of(scenes.browsing(), scene()) == []


@pytest.mark.parametrize("flags", ["S", "SA", "R"])
def test_a_forged_flood_is_one_alert_that_names_its_victim(alerts_of, flags):
    (alert,) = alerts_of(scenes.browsing(), scenes.forged_flood(time=10, flags=flags))
    assert (alert.kind, alert.source, alert.target, alert.host) == ("flood", None, VICTIM, VICTIM)
    assert 29_900 < alert.totals.sources <= 30_000


def test_a_reflected_flood_does_not_blame_its_victim(alerts_of):
    (alert,) = alerts_of(scenes.browsing(), scenes.reflected_flood(time=10))
    assert (alert.kind, alert.source, alert.target, alert.example.src_port) == ("flood", None, VICTIM, 123)


def test_a_flood_too_fast_for_the_table_of_suspects_still_alerts_once_and_hides_no_scan(alerts_of):
    flood = scenes.forged_flood(sources=2 * MAX_CANDIDATES, seconds=1)
    alerts = alerts_of(flood, scenes.port_scan(time=0.2, ports=200, dst="10.0.0.9"))
    assert sorted(alert.host for alert in alerts) == [VICTIM, ATTACKER]


def test_a_source_alerts_again_for_a_new_target_or_technique_but_not_for_more_of_the_same(alerts_of):
    alerts = alerts_of(
        scenes.port_scan(0), scenes.port_scan(100), scenes.port_scan(200, dst="10.0.0.6"), scenes.logins(300)
    )
    told = [("port-scan", VICTIM), ("port-scan", "10.0.0.6"), ("password-guessing", VICTIM)]
    assert [(alert.kind, alert.target) for alert in alerts] == told


def test_scanning_host_after_host_is_three_alerts_at_most(alerts_of):
    alerts = alerts_of(*(scenes.port_scan(10 * n, ports=100, dst=scenes.address(n)) for n in range(30)))
    assert len(alerts) == 3
    assert (alerts[-1].target, alerts[-1].totals.targets) == (None, 28)


def test_an_incident_ends_after_ten_quiet_minutes(alerts_of):
    first, second = alerts_of(scenes.port_scan(0), scenes.port_scan(700))
    assert first.id != second.id
    assert first.totals.last < START + 2


def test_no_rule_raises_an_alert_without_scores(capture, generic):
    detector = Detector(generic, new_extractor("behavior"))
    for batch in nidsmon.replay(capture(scenes.port_scan()), model=generic).findings():
        assert not detector.weigh(batch.records, 0 * batch.scores).opened
    assert detector.verdicts.scored_flows == 1000


@pytest.fixture(scope="module")
def demo_findings(generic):
    return list(nidsmon.replay(DEMO, model=generic).findings())


@settings(max_examples=8)
@given(size=st.integers(20, 3000))
def test_alerts_do_not_depend_on_batches(generic, demo_findings, size):
    detector, opened, closed = Detector(generic, new_extractor("behavior")), [], []
    for whole in demo_findings:
        reports, rows = whole.records.reports, whole.records.rows
        parts = [Records(reports[at : at + size], rows[at : at + size], 0, 0) for at in range(0, len(rows), size)]
        ending = Records(reports[:0], rows[:0], whole.records.clock, 0, whole.records.is_last)
        for part in [*(Records(p.reports, p.rows, int(p.reports["clock"][-1]), 0) for p in parts), ending]:
            findings = detector.judge(part)
            opened, closed = opened + findings.opened, closed + findings.closed
    assert opened == [alert for whole in demo_findings for alert in whole.opened]
    assert closed == [alert for whole in demo_findings for alert in whole.closed]


def test_a_paced_replay_takes_its_time_and_gives_the_same_alerts(generic, demo_findings):
    started = time.monotonic()
    assert list(nidsmon.replay(DEMO, speed=120, model=generic)) == [a for batch in demo_findings for a in batch.opened]
    assert time.monotonic() - started > 1.5


def test_the_public_scan_names_its_scanner(shared):
    for model in ("generic", "nsl-kdd"):
        alerts = list(nidsmon.replay(shared / "captures/attacks/ndpi_synscan.pcap.gz", model=model))
        assert 1 <= len(alerts) <= 3
        assert {alert.source for alert in alerts} == {"172.16.0.8"}


def test_a_model_that_does_not_fit_is_reported_once_but_an_attack_is_not_taken_for_that(caplog):
    for model, fits in (("generic", True), ("nsl-kdd", False)):
        monitor = nidsmon.replay(scenes.RECORDED / "site1-attacks.pcap.gz", model=model)
        list(monitor)
        assert monitor.summary()["model_fits"] == fits
    (warning,) = [record.getMessage() for record in caplog.records if record.levelname == "WARNING"]
    assert "nsl-kdd does not fit this network" in warning
    assert "nidsmon baseline" in warning

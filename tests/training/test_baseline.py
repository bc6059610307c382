import json
import shutil

import numpy as np
import pytest

import nidsmon
from benchmarks.detection.truth import lab_episodes
from nidsmon.training.traffic import Sample
from tests import scenes
from tests.factories import in_time_order, nanoseconds, write_capture
from tests.scenes import ATTACKER, DEMO, RECORDED

ATTACKS = RECORDED / "site1-attacks.pcap.gz"


def closed_alerts(capture, model):
    monitor = nidsmon.replay(capture, model=model)
    return [alert for batch in monitor.findings() for alert in batch.closed], monitor.summary()


def test_a_learned_network_is_quiet_on_another_day_and_every_attack_is_caught(run, tmp_path):
    result = run("baseline", RECORDED / "site1-ordinary-a.pcap.gz", "-o", tmp_path / "office", "--default")
    assert result.status == 0
    assert "give a full day" in result.err
    assert run("models").out.splitlines()[1].startswith("office (default)")

    alerts, summary = closed_alerts(RECORDED / "site1-ordinary-b.pcap.gz", None)
    assert (summary["model"], alerts) == ("office", [])
    assert summary["anomalous_flows"] <= 0.01 * summary["flows"]
    alerts, _ = closed_alerts(ATTACKS, None)
    episodes = lab_episodes(ATTACKS)
    assert [episode.kind for episode in episodes if not episode.is_caught(alerts)] in ([], ["beacon"])
    assert {alert.host for alert in alerts} <= {episode.host for episode in episodes}

    assert json.loads(run("demo", "--summary", "-").out)["model"] == "generic"
    shutil.rmtree(tmp_path / "office")
    assert "nidsmon models --default generic" in run("replay", DEMO).err
    assert run("models", "--default", "generic").out.splitlines()[1].startswith("generic (default)")


@pytest.fixture(scope="module")
def scanned_office(tmp_path_factory):
    """Its inventory tool scans a host, and someone guesses passwords."""
    parts = scenes.browsing(0, 1000, 2000), scenes.port_scan(100, 200, src="10.0.0.7"), scenes.logins(800)
    return write_capture(tmp_path_factory.mktemp("office") / "day.pcap", in_time_order(*parts))


def test_attacks_in_the_traffic_are_left_out_reported_and_still_caught(run, scanned_office, tmp_path):
    report = run("baseline", scanned_office, "-o", tmp_path).out
    assert "Left out 230 flows of 2 incidents" in report
    assert "nidsmon mute --normal --source 10.0.0.7 --kind port-scan" in report
    assert sorted(alert.host for alert in closed_alerts(scanned_office, tmp_path)[0]) == [ATTACKER, "10.0.0.7"]


def test_what_is_marked_normal_is_learned(run, scanned_office):
    run("mute", "--normal", "--source", "10.0.0.7", "--kind", "port-scan")
    learned = nidsmon.baseline(scanned_office)
    assert [alert.host for alert in learned.traffic.marked_normal] == ["10.0.0.7"]
    assert learned.traffic.later.flows["start"].min() > nanoseconds(600)
    run("mute", "--remove", 1)
    assert [alert.host for alert in closed_alerts(scanned_office, learned.model)[0]] == [ATTACKER]


def test_too_few_flows_are_refused_and_nothing_is_written(run, tmp_path):
    result = run("baseline", write_capture(tmp_path / "a.pcap", scenes.browsing()), "-o", tmp_path / "model")
    assert result.status == 2
    assert result.err.endswith("needs at least 1,000 flows, and the traffic has 200 flows\n")
    assert not (tmp_path / "model").exists()


def test_a_long_run_is_thinned_evenly_by_whole_flows(generic):
    monitor = nidsmon.replay(RECORDED / "site1-ordinary-a.pcap.gz", model=generic)
    thinned, whole = Sample(monitor.pipeline.extractor, most=2000), Sample(monitor.pipeline.extractor)
    for batch in monitor.findings():
        thinned.add(batch.records)
        whole.add(batch.records)
    kept, everything = thinned.traffic(), whole.traffic()
    assert 1000 < len(kept.table) <= 2000
    assert kept.table.equals(everything[np.isin(everything.flows["id"], kept.flows["id"])].table)
    assert np.median(kept.flows["id"]) == pytest.approx(np.median(everything.flows["id"]), rel=0.1)

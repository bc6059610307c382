import math
import subprocess
import time

import pandas as pd
import pytest

import nidsmon
from nidsmon.scoring.breakdown import break_down
from tests import scenes
from tests.review.conftest import wait_until
from tests.scenes import DEMO, RECORDED


def pause(session):
    session.replay.is_paused = True


def test_a_replay_pauses_and_skips_from_alert_to_alert(session_of):
    session = session_of(capture=DEMO, speed=math.inf, finished=False, prepare=pause)
    time.sleep(0.3)
    assert session.monitor.summary()["packets"] <= 1
    for count in (1, 2, 3):
        session.replay.in_step = True
        wait_until(lambda: not session.replay.in_step)
        time.sleep(0.3)
        assert len(session.dossiers.all()) == count
        assert 0 <= session.time_of(session.clock) - session.dossiers.all()[-1].alert.time < 8
    session.replay.is_paused = False
    wait_until(lambda: session.is_finished)
    assert session.monitor.summary()["packets"] == 17_451


def test_a_new_threshold_applies_to_what_is_held_and_what_follows(session_of, generic):
    session = session_of(scenes.port_scan(ports=30), scenes.port_scan(900, ports=30), speed=1, finished=False)
    session.replay.in_step = True
    wait_until(session.dossiers.all)
    worst = session.flows.used["ratio"].max()
    session.scale_threshold(100)
    assert session.flows.used["ratio"].max() == pytest.approx(worst / 100)
    session.replay.speed = math.inf
    wait_until(lambda: session.is_finished)
    assert (session.monitor.summary()["alerts"], session.model.threshold) == (1, 100 * generic.threshold)


def test_learning_swaps_the_model_in_and_loses_no_packet(session_of, tmp_path):
    capture = RECORDED / "site1-attacks.pcap.gz"
    session = session_of(capture=capture, speed=200, finished=False, flows=tmp_path / "flows.parquet")
    wait_until(lambda: session.source.progress > 0.4)
    session.replay.speed = 1
    result = session.learn(lambda *_: None)
    assert not session.is_finished
    assert session.model is result.model
    assert "flood" in [alert.kind for alert in result.traffic.left_out]
    assert nidsmon.load_model(session.learned).threshold == result.model.threshold
    session.replay.speed = math.inf
    wait_until(lambda: session.is_finished)
    written = pd.read_parquet(tmp_path / "flows.parquet")
    pd.testing.assert_frame_equal(written.iloc[:, :-2], nidsmon.extract(capture), check_dtype=False)
    assert {"dns-tunnel", "sweep"} <= {dossier.alert.kind for dossier in session.dossiers.all()}


def test_wireshark_takes_the_filter_and_finds_the_attack(session_of, tmp_path):
    (dossier,) = session_of(scenes.browsing(), scenes.logins(connections=12)).dossiers.all()
    command = ["tshark", "-n", "-r", tmp_path / "scene.pcap", "-Y", dossier.alert.wireshark_filter(dossier.is_open)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert len(lines) >= 12 * dossier.alert.totals.flows
    assert all(scenes.ATTACKER in line for line in lines)


def test_a_record_breaks_down_into_shares_of_its_error(session_of, generic):
    session = session_of(scenes.port_scan(ports=200))
    parts = break_down(generic, session.extractor.table(session.flows.rows[199:200]))
    assert (parts[0].column.name, parts[0].observed, parts[0].reconstructed) == ("ports_probed", "200", "up to 5")
    assert sum(part.share for part in parts) == pytest.approx(1)
    assert {part.column.name: part.reconstructed for part in parts}["protocol_type"] == "tcp"

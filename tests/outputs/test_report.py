import re
from html import unescape

import nidsmon
from benchmarks.hostile.captures import alert_sources, write_capture
from nidsmon.outputs import digest
from tests import factories
from tests.cli.running import events_in
from tests.scenes import DEMO


def test_the_page_has_every_incident_with_its_reasons_and_stands_alone(run, tmp_path):
    (capture := tmp_path / "<img src=x onerror=alert(1)>.pcap.gz").symlink_to(DEMO)
    page = tmp_path / "page.html"
    assert run("replay", capture, "--report", page, "--alerts", tmp_path / "eve.json").status == 0
    text = page.read_text()
    for event in events_in(tmp_path / "eve.json", "incident_end"):
        assert event["nidsmon"]["title"] in text and event["community_id"] in text
    for event in events_in(tmp_path / "eve.json", "alert"):
        assert all(reason["text"] in unescape(text) for reason in event["nidsmon"]["reasons"])
    assert "3 incidents in &lt;img" in text and str(tmp_path) not in text and "<script" not in text
    assert [link[:5] for link in re.findall(r'src="([^"]*)', text)] == ["data:"] * 2
    assert page.stat().st_mode & 0o077 == 0

    for packets in ([], [factories.tcp(0)]):
        assert run("replay", factories.write_capture(tmp_path / "a.pcap", packets), "--report", page).status == 0
        assert "0 incidents in a.pcap" in page.read_text()


def test_a_storm_of_alerts_gives_a_short_page_that_says_so(generic, tmp_path, monkeypatch):
    monkeypatch.setattr(digest, "MAX_INCIDENTS", 5)
    capture = write_capture(tmp_path / "storm.pcap", alert_sources(50))
    list(nidsmon.replay(capture, model=generic, report=tmp_path / "page.html"))
    text = (tmp_path / "page.html").read_text()
    assert text.count("<h3") == 5 and "50 incidents" in text and "The 5 with the highest scores" in text

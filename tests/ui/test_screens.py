import socket
import threading

import pytest
from scapy.all import rdpcap

import nidsmon
from nidsmon.alerts.mutes import MuteFile
from nidsmon.compiled import COMPILING, compilation
from nidsmon.settings import chosen_model
from nidsmon.ui.app import Dashboard
from nidsmon.ui.flow_table import FlowTable
from nidsmon.ui.keys import commands, help_groups
from nidsmon.ui.launcher import Launch, Launcher
from tests import scenes
from tests.factories import in_time_order, write_capture
from tests.scenes import ATTACKER, DEMO
from tests.ui.conftest import User


@pytest.mark.parametrize("size", [(80, 24), (200, 60)])
async def test_the_overview(dashboard, size):
    async with dashboard(size=size) as user:
        await user.see("packets 17,451", "dropped 0", "generic on cpu", "no sign of a misfit", "3 Alerts (3)")
        await user.see(" 1× ___", "▼ ", "Traffic", "Flows by error", "172.31.19.240", "a SYN flood", "q Quit")


async def test_flows_are_filtered_sorted_and_opened(dashboard):
    async with dashboard() as user:
        await user.press(*"/host:172.31.18.224/32 prt:22")
        await user.see("prt:22: use host")
        await user.press(*["backspace"] * 6, *"port:22 !src:172.16.0.0/12", "enter")
        await user.see("1 of 23 by start", without="use host")
        await user.compare("flows")
        await user.press("less_than_sign", "j", "down")
        await user.see("3 of 23 by score (s), frozen")
        await user.press("g", "enter")
        await user.see("the threshold: anomalous", "reconstructed", "up to 4", "logins: short login sessions")
        await user.press("escape", "escape", "a")
        await user.see("anomalous", "by score (s), following", without=" of 23")
        await user.press("f")
        await user.see("frozen")


async def test_the_mouse_sorts_selects_and_changes_tabs(dashboard):
    async with dashboard() as user:
        await user.pilot.click(offset=(15, 1))
        await user.see("1 of 4,320 by start")
        table = user.app.screen.query_one(FlowTable)
        await user.pilot.click(table, offset=(12, 1))
        await user.see("source▴", "by source")
        await user.pilot.click(table, offset=(12, 6))
        await user.see("5 of 4,320")
        await user.pilot.click(table, offset=(12, 6), times=2)
        await user.see("Its strongest record")


async def test_an_alert_is_examined_and_dealt_with(dashboard, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with dashboard() as user:
        await user.press("l", "right", "j")
        await user.see("198.18.219.251 looks like password guessing", "(usually up", "Timeline")
        await user.press("enter")
        await user.see("Application: SSH", "198.18.219.251:", "Ether / IP / TCP")
        await user.press("tab", "enter")
        await user.see("###[ TCP ]###")
        await user.press("escape", "c")
        assert user.app.clipboard.startswith("ip.addr == 198.18.219.251 && ip.addr == 172.31.18.224 && tcp.port == 22")
        assert not list(tmp_path.iterdir())
        await user.press("w")
        await user.be_told("Saved 100 packets")
        assert len(rdpcap(str(next(tmp_path.iterdir())))) == 100

        await user.press("a", "escape")
        await user.see("3 Alerts (2)", "seen")
        await user.press("g", "m", "j", "enter")
        await user.see("3 Alerts (1)", "muted")
        await user.press("N", "enter")
        await user.see("3 Alerts  4 Hosts")
    flood, scan = MuteFile().mutes
    assert (str(flood.target), flood.source, flood.kind, bool(flood.until)) == ("172.31.18.203/32", None, "flood", True)
    assert (str(scan.source), scan.normal, scan.until) == ("172.31.19.240/32", True, None)


async def test_an_alert_says_when_its_packets_are_gone(dashboard):
    async with dashboard() as user:
        for dossier in user.app.session.dossiers.all():
            dossier.packets = []
        await user.press("enter")
        await user.see("no longer held")


async def test_a_host_leads_to_its_flows_and_alerts_and_names_stay_text(dashboard, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "gethostbyaddr", lambda address: asked.append(address) or ("[b]asked", [], []))
    packets = in_time_order(scenes.dns_answer(0, b"[/\x1b[2J.test", ATTACKER), scenes.port_scan(1, 100))
    async with dashboard(write_capture(tmp_path / "[red]\x1b.pcap", packets), size=(100, 30)) as user:
        await user.press("4")
        await user.see("[red]\\x1b.pcap", "[/\\x1b[2J.test")
        await user.compare("hosts")
        await user.press("enter")
        await user.see("a port scan", "1 of 101", "[/\\x1b[2J.test")
        await user.press("escape")
        assert asked == []
        await user.press("d")
        await user.be_told(f"{ATTACKER} is [b]asked")
        await user.press(*"/[/]")
        user.app.focused.insert_text_at_cursor("\x1b[2J")
        await user.see("[/]\\x1b[2J: use host")


async def test_the_model_tab_tries_a_threshold_and_learns(dashboard):
    async with dashboard(size=(120, 40)) as user:
        await user.press("5")
        await user.see("cnvae", "KDDTrain+", "At the threshold in use, 2,9")
        ratios, threshold = user.app.session.flows.used["ratio"].copy(), user.app.session.model.threshold
        await user.press(*"+" * 16)
        await user.see(f"At 16× the threshold, {(ratios > 16).sum():,} of 4,320")
        await user.press("u")
        await user.see(f"At the threshold in use, {(ratios > 16).sum():,} of")
        assert user.app.session.model.threshold == 16 * threshold
        await user.press("L")
        await user.see("Now using learned-", "3 incidents left out")
        await user.press("D")
        await user.be_told("is now the default")
        assert nidsmon.load_model(chosen_model()).name == user.app.session.model.name


async def test_learning_from_too_little_says_so(dashboard, tmp_path):
    async with dashboard(write_capture(tmp_path / "a.pcap", scenes.browsing())) as user:
        await user.press("5", "L")
        await user.see("A baseline needs at least 1,000 flows")


async def test_replay_controls(dashboard):
    async with dashboard(speed=1, until="1× ") as user:
        await user.see("No alerts so far", "No scores yet")
        await user.press("right_square_bracket", "right_square_bracket", "left_square_bracket")
        await user.see("2× ")
        await user.press("space", "n")
        await user.see("paused", "a port scan")
        assert user.app.session.monitor.summary()["alerts"] == 1
        await user.press("space", *["right_square_bracket"] * 12)
        await user.see("finished", "3 Alerts (3)", without="Pause")


async def test_help_and_the_palette_have_every_action(dashboard):
    async with dashboard() as user:
        await user.press("question_mark")
        await user.compare("help")
        await user.press("escape")
        titles = " ".join(command.title for command in commands(user.app.screen, user.app.screen))
        listed = [
            meaning for group, rows in help_groups(user.app).items() for _, meaning in rows if group != "Everywhere"
        ]
        assert [meaning for meaning in listed if meaning not in titles] == ["Back"]
        await user.press("ctrl+p", *"Raise the threshold")
        await user.see("Model: Raise")
        await user.press("enter")
        await user.see("At 1.19× the threshold")


@pytest.mark.parametrize("size", [(80, 24), (20, 6)])
async def test_an_empty_capture_on_every_tab_in_the_light_theme(dashboard, tmp_path, size):
    async with dashboard(write_capture(tmp_path / "empty.pcap", []), size=size, until="nidsmon") as user:
        if size == (80, 24):
            await user.see("finished")
            await user.compare("empty")
        await user.press("t")
        for tab in "12345":
            await user.press(tab, "j", "enter", "s", "m", "w", "c", "d", "G")
        assert user.app.theme == "textual-light"


async def test_it_says_when_it_is_compiling(generic, monkeypatch):
    monkeypatch.setattr(compilation, "has_begun", True)
    may_load = threading.Event()
    app = Dashboard(lambda: may_load.wait() and nidsmon.replay(DEMO, model=generic))
    async with app.run_test(size=(120, 24)) as pilot:
        try:
            await User(pilot).see(COMPILING)
        finally:
            may_load.set()
        await User(pilot).see("finished")
    app.session.close()


@pytest.mark.parametrize(
    ("keys", "choice"),
    [(["enter"], Launch()), (["j", "enter", *"a", "right", "enter"], "attack.pcap"), (["end", "enter"], Launch("lo"))],
)
async def test_the_launcher(tmp_path, monkeypatch, keys, choice):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "attack.pcap").touch()
    app = Launcher("[/ was not opened")
    app.failure = None
    async with app.run_test() as pilot:
        await User(pilot).see("Try the demo", "Watch lo", "packets/s", "[/ was not opened")
        for key in keys:
            await pilot.press(key)
            await pilot.pause(0.05)
    assert app.return_value == choice or app.return_value.capture.name == choice


@pytest.mark.parametrize("schema", ["nsl-kdd", "unsw-nb15", "kyoto", "trabid", "mawilab"])
async def test_a_model_of_any_table_shows_every_flow_and_its_record(dashboard, tmp_path, schema):
    capture = write_capture(tmp_path / "a.pcap", in_time_order(scenes.browsing(), scenes.ping_sweep(hosts=10)))
    nidsmon.extract(capture, schema).to_parquet(tmp_path / "rows.parquet")
    model = nidsmon.train(tmp_path / "rows.parquet", schema, epochs=1, device="cpu")
    async with dashboard(capture, model=model) as user:
        await user.press("2")
        await user.see("1 of 210")
        await user.press("enter")
        await user.see("reconstructed")
        await user.press("escape", "5", "L")
        await user.see("Learning needs a model of the behavior")


async def test_a_classifier_is_not_said_to_reconstruct(dashboard, table, tmp_path):
    model = nidsmon.train(table, "nsl-kdd", arch="fcn", device="cpu")
    async with dashboard(write_capture(tmp_path / "a.pcap", scenes.port_scan(ports=50)), model=model) as user:
        await user.see("Attack probability")
        await user.press("2")
        await user.see("1 of 50")
        await user.press("enter")
        await user.see("usually", "share", without="reconstructed")

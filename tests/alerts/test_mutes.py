import json

import pytest

import nidsmon
from nidsmon.alerts.mutes import MuteFile
from nidsmon.settings import user_file
from tests import scenes
from tests.scenes import ATTACKER, VICTIM


@pytest.fixture
def mutes(tmp_path):
    def write(text):
        path = tmp_path / "mutes.toml"
        path.write_text(text, newline="")
        return path

    return write


@pytest.mark.parametrize(
    ("conditions", "left"),
    [
        (f'host = "{VICTIM}"', []),
        ('source = "10.0.0.64/28"', []),
        (f'source = "{VICTIM}"', ["port-scan", "password-guessing"]),
        ('target = "2001:db8::/32"', ["port-scan", "password-guessing"]),
        ("port = 22", ["port-scan"]),
        ('KIND = "Port scan"', ["password-guessing"]),
        (f'source = "{ATTACKER}"\nkind = "sweep"', ["port-scan", "password-guessing"]),
        ("port = 22\nuntil = 2001-01-01", ["port-scan", "password-guessing"]),
        ('port = "22"\nuntil = 2999-01-01T10:00:00Z', ["port-scan"]),
    ],
)
def test_a_mute_takes_the_alerts_that_meet_all_its_conditions(alerts_of, mutes, conditions, left):
    alerts = alerts_of(scenes.port_scan(), scenes.logins(20), mutes=mutes(f"[[mute]]\n{conditions}\n"))
    assert [alert.kind for alert in alerts] == left


def test_a_file_as_windows_saves_it_is_read(mutes):
    assert MuteFile(mutes("\ufeff# Mine\r\n\r\n[[mute]]\r\nport = 22\r\n")).mutes[0].port == 22


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[[mute]]\nhots = "10.0.0.1"', "mute 1: there is no setting 'hots'"),
        ('[[mute]]\nnote = "x"', "would mute everything"),
        ('[[mute]]\nhost = "printer"', "'printer' does not appear to be"),
        ("[[mute]]\nport = 70000", "port must be"),
        ('[[mute]]\nkind = "scan"', "kind must be one of"),
        ('[[mute]]\nport = 1\nuntil = "soon"', "mute 1"),
        ("[mute]\nport = 1", r"\[\[mute\]\]"),
        ("[[mute]]\nhost = 10.0.0.1", "line 2"),
        ("format_version = 2", "upgrade nidsmon"),
    ],
)
def test_a_mistake_is_named(mutes, text, cause):
    with pytest.raises(nidsmon.InputError, match=cause):
        MuteFile(mutes(text))


def test_edits_apply_while_running_and_a_bad_one_changes_nothing(mutes, caplog):
    file = MuteFile(mutes("[[mute]]\nport = 22"))
    mutes("[[mute]]\nport = 443")
    assert [mute.port for mute in file.in_force()] == [443]
    mutes("[[mute]]\nport = ")
    assert [mute.port for mute in file.in_force()] == [443]
    assert "keeping the earlier mutes" in caplog.text


def test_an_incident_that_outlasts_its_mute_is_announced(capture, mutes, generic):
    path = mutes('[[mute]]\nkind = "port-scan"')
    monitor = nidsmon.replay(capture(scenes.port_scan(gap=0.1)), speed=60, model=generic, mutes=path)
    opened, was_muted = [], False
    for findings in monitor.findings():
        opened += findings.opened
        if monitor.summary()["muted_alerts"]:
            was_muted = mutes("")
    assert was_muted
    assert [alert.kind for alert in opened] == ["port-scan"]


def test_the_command_keeps_the_users_comments_and_muted_alerts_are_counted(run, capture):
    assert run("mute", "--port", 25, "--note", "mail").status == 0
    path = user_file("mutes.toml")
    path.write_text("# Mine.\n" + path.read_text())
    assert (
        "2  source=10.0.0.66/32 kind=port-scan until="
        in run("mute", "--source", ATTACKER, "--kind", "port-scan", "--for", "2d").out
    )
    assert run("mute", "--remove", 1).out.startswith("1  source=")
    assert path.read_text().startswith("# Mine.\n")
    assert path.stat().st_mode & 0o077 == 0
    summary = json.loads(run("replay", capture(scenes.port_scan()), "--summary", "-").out)
    assert (summary["alerts"], summary["muted_alerts"]) == (0, 1)

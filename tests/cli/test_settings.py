import json
import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from nidsmon.settings import user_file
from tests.cli.running import events_in
from tests.factories import write_capture
from tests.scenes import port_scan

ROOT = Path(__file__).parents[2]


@pytest.fixture
def settings():
    (path := user_file("settings.toml")).parent.mkdir(parents=True)
    return path


@pytest.fixture
def scan(tmp_path):
    return write_capture(tmp_path / "scan.pcap", port_scan(ports=100))


def test_settings_are_defaults_and_flags_win(run, settings, scan, tmp_path):
    settings.write_text(
        '\ufeffsensitivity = "high"\r\ndevice = "cpu"\r\n'
        '[replay]\nalerts = "eve.json"\nsummary = "-"\nfilter = "not port 1"\nmax_flows = 5000\nheadless = true\n'
        '[watch]\ninterface = ["a", "b"]\nfor = "1h"\nalerts = "live.json"\n'
    )
    counts = json.loads(run("replay", scan).out)
    assert (counts["skipped"], counts["expected_anomalous_share"]) == ({"filtered": 2}, 0.02)
    assert len(events_in(settings.with_name("eve.json"))) == 2

    flags = ["--sensitivity", "normal", "-f", "", "--alerts", tmp_path / "other.json"]
    counts = json.loads(run("replay", scan, *flags).out)
    assert (counts["skipped"], counts["expected_anomalous_share"]) == ({}, 0.01)
    assert len(events_in(settings.with_name("eve.json"))) == len(events_in(tmp_path / "other.json")) == 2
    assert sorted(path.name for path in settings.parent.iterdir()) == ["eve.json", "settings.toml"]
    assert "no interface 'a'" in run("watch").err
    assert "no interface 'c'" in run("watch", "-i", "c").err
    assert run("--settings", os.devnull, "replay", scan).out.endswith("1 alert\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('modle = "generic"', "no setting 'modle'; did you mean 'model'?"),
        ('Model = "generic"', "no setting 'Model'; did you mean 'model'?"),
        ('syslog = "/dev/log"', "no setting 'syslog'; options go under [watch] or [replay]"),
        ('[wacth]\nsyslog = "/dev/log"', "no setting 'wacth'; did you mean 'watch'?"),
        ('[watch]\nweb_hok = "x"', "no setting 'web-hok' in [watch]; did you mean 'webhook'?"),
        ("[replay]\nforce = true", "no setting 'force' in [replay]"),
        ('[watch]\nrotate = "hourly"', "rotate: 'hourly' is not a duration"),
        ('[watch]\nkeep = "many"', "keep: Input should be a valid integer"),
        ('[watch]\nheadless = "no"', "headless must be true or false"),
        ("[watch]\nalerts = true", "alerts must be a text"),
        ("watch = 1", "[watch]"),
        ("model = 1", "model must be a text"),
        ("model = generic", "line 1"),
    ],
)
def test_a_mistake_is_reported_by_name(run, settings, scan, text, cause):
    settings.write_text(text)
    result = run("replay", scan)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert cause in result.err and str(settings) in result.err


def test_choosing_a_model_keeps_the_rest_of_the_file(run, settings):
    settings.write_text('# Mine.\n[watch]\nsyslog = "/dev/log"\n')
    assert run("models", "--default", "nsl-kdd").status == 0
    assert tomllib.loads(settings.read_text()) == {"model": "nsl-kdd", "watch": {"syslog": "/dev/log"}}
    assert "# Mine." in settings.read_text()


def test_the_settings_in_the_manual_are_valid(run, settings):
    examples = [
        part.split("```")[0] for page in ROOT.glob("docs/*.md") for part in page.read_text().split("```toml")[1:]
    ]
    examples = [text for text in examples if "[watch]" in text]
    assert examples
    for text in examples:
        settings.write_text(text)
        assert run("mute").status == 0


def test_version(run):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run("--version").out == f"nidsmon {version}\n"


def test_bash_completes_commands_options_and_their_values():
    script = """
        source <(nidsmon --show-completion)
        offer() { COMP_WORDS=(nidsmon "$@"); COMP_CWORD=$#; _nidsmon_completion nidsmon; echo "${COMPREPLY[@]}"; }
        offer rep; offer watch --sys; offer watch --sensitivity l; offer extract --schema ky; offer watch -i lo
    """
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    result = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=os.environ | path)
    assert result.stdout.splitlines() == ["replay", "--syslog", "low", "kyoto", "lo"]


def test_the_systemd_unit_is_valid_and_hardened(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("systemd is not installed")
    text = (ROOT / "deploy/nidsmon.service").read_text()
    (unit := tmp_path / "nidsmon.service").write_text(text.replace("/opt/nidsmon", sys.prefix))
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, "")
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=25", unit], check=True)

"""What goes wrong around a sensor, done to a real process. Its packets come through a pipe, as from tcpdump."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

import nidsmon
from benchmarks.hostile.captures import alert_sources
from nidsmon.alerts.mutes import MuteFile
from nidsmon.scoring.folder import save_model
from nidsmon.settings import choose_model, chosen_model
from tests.cli.running import NIDSMON, events_in, wait_until, when_ready
from tests.factories import START, Connection, pcap, tcp
from tests.scenes import address, port_scan

FILE_HEADER = pcap([])
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


@pytest.fixture
def sensor():
    processes = []

    def start(*options, **settings):
        processes.append(
            process := subprocess.Popen([*NIDSMON, "replay", "-", *map(str, options)], **PIPES, **settings)
        )
        process.stdin.write(FILE_HEADER)
        process.feed = lambda packets: (process.stdin.write(pcap(packets)[len(FILE_HEADER) :]), process.stdin.flush())
        return when_ready(process)

    yield start
    for process in processes:
        process.kill()
        with suppress(BrokenPipeError), process:
            pass


def scan(number):
    """With a later packet, by which the alert is due."""
    return [*port_scan(100 * number, 100, src=address(number)), tcp(100 * number + 50, sport=1 + number)]


def storm(process, sources):
    def write():
        with suppress(BrokenPipeError, ValueError):
            for part in alert_sources(sources):
                process.stdin.write(part.tobytes())
            process.stdin.flush()

    threading.Thread(target=write, daemon=True).start()


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", folder], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder):
    with suppress(OSError):
        (folder / "filler").write_bytes(bytes(1 << 21))


def test_detection_outlasts_a_full_disk_and_every_flow_is_written_whole_or_counted(sensor, small_disk, tmp_path):
    eve, flows, summary = small_disk / "eve.json", small_disk / "flows.csv", tmp_path / "summary.json"
    process = sensor("--eve", eve, "--flows", flows, "--summary", summary)
    for number in range(5):
        if number == 1:
            fill(small_disk)
        if number == 4:
            (small_disk / "filler").unlink()
        process.feed(scan(number))
        while address(number).encode() not in process.stdout.readline():
            pass
    said = process.communicate(timeout=20)[1].decode()
    counts, events = json.loads(summary.read_text()), events_in(eve)
    assert process.returncode == 1
    assert said.count("No space left on device; detection goes on") == said.count("works again") == 2
    assert said.splitlines()[-1] == f"nidsmon: lost {counts['lost']['eve']} events for {eve}: No space left on device"
    assert len(events) + counts["lost"]["eve"] == counts["flows"] + 2 * counts["alerts"] + 1
    assert len(table := pd.read_csv(flows)) + counts["lost"]["flows"] == counts["flows"]
    assert table.notna().all(axis=None) and address(4) in set(table.src_ip)


@pytest.mark.parametrize("options", [["flows.parquet"], ["flows.csv"], ["flows.parquet", "--rotate", "1h"]])
def test_a_replay_onto_a_full_disk_leaves_no_broken_table(run, small_disk, tmp_path, options):
    (tmp_path / "scan.pcap").write_bytes(pcap(scan(0)))
    fill(small_disk)
    result = run("replay", tmp_path / "scan.pcap", "--flows", small_disk / options[0], *options[1:])
    assert (result.status, result.err.splitlines()[-1]) == (
        1,
        f"nidsmon: {small_disk / options[0]}: No space left on device",
    )
    assert not [path for path in small_disk.iterdir() if path.suffix not in ("", ".part")]


def test_logrotate_and_then_sigterm_lose_nothing(sensor, tmp_path):
    if not shutil.which("logrotate"):
        pytest.skip("logrotate is not installed")
    eve, flows = tmp_path / "eve.json", tmp_path / "flows.parquet"
    process = sensor("--eve", eve, "--flows", flows, "--stats-every", "0.2s")
    process.feed(scan(0))
    wait_until(lambda: events_in(eve, "alert"))
    rules = f"{eve} {flows} {{\nrotate 1\nnocreate\nsharedscripts\npostrotate\nkill -HUP {process.pid}\nendscript\n}}\n"
    (tmp_path / "rules").write_text(rules)
    subprocess.run(["logrotate", "--force", "--state", tmp_path / "state", tmp_path / "rules"], check=True)
    wait_until(lambda: len(events_in(eve, "stats")) > 1)  # They come though the pipe is silent.
    process.feed(port_scan(100, 100))
    wait_until(lambda: events_in(eve, "stats")[-1]["stats"]["flow"]["active"] >= 100)
    process.terminate()
    assert process.wait(10) == 0
    assert [len(events_in(path, "alert")) for path in (tmp_path / "eve.json.1", eve)] == [1, 1]
    assert [len(pd.read_parquet(path)) for path in (tmp_path / "flows.parquet.1", flows)] == [100, 101]


def test_when_its_reader_leaves_it_completes_its_files_and_ends(sensor, tmp_path):
    process = sensor("--flows", tmp_path / "flows.parquet")
    process.stdout.close()
    process.feed(scan(0))
    assert process.wait(20) == 1
    assert process.stderr.read() == b"nidsmon: lost 1 alert for standard output: its reader has gone\n"
    assert len(pd.read_parquet(tmp_path / "flows.parquet")) == 101


def test_a_reader_that_stalls_does_not_hold_up_sigint(sensor, tmp_path):
    process = sensor("--alerts", tmp_path / "eve.json", "--summary", tmp_path / "summary.json")
    storm(process, 2000)
    time.sleep(0.5)
    process.send_signal(signal.SIGINT)
    assert process.wait(20) == 1
    assert b"standard output: its reader has stalled" in process.stderr.read()
    assert json.loads((tmp_path / "summary.json").read_text())["alerts"] == len(
        events_in(tmp_path / "eve.json", "alert")
    )


def test_after_sigkill_every_reported_alert_and_finished_file_is_whole(sensor, tmp_path):
    process = sensor("--alerts", tmp_path / "eve.json", "--flows", tmp_path / "flows.parquet", "--rotate", "1s")
    storm(process, 100_000)
    lines = [process.stdout.readline()]
    while len(list(tmp_path.glob("*.parquet"))) < 2:
        lines.append(process.stdout.readline())
    process.kill()
    reported = {line.split()[5].decode() for line in lines + process.stdout.readlines()[:-1] if b"looks like" in line}
    assert reported and reported <= {event["src_ip"] for event in events_in(tmp_path / "eve.json", "alert")}
    assert all(len(pd.read_parquet(path)) for path in tmp_path.glob("*.parquet"))


def is_killed_at(step, work):
    """Does `work` in a child, which gets SIGKILL at that call to the file system."""
    if pid := os.fork():
        return os.waitpid(pid, 0)[1] == signal.SIGKILL
    steps = iter(range(step))

    def count(frame, event, function):
        is_step = event == "c_call" and function.__name__ in ("open", "write", "fsync", "replace", "unlink")
        if is_step and next(steps, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)

    try:
        sys.setprofile(count)
        work()
    finally:
        os._exit(0)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_sigkill_at_any_step_leaves_the_old_or_the_new_model_settings_and_mutes(model_folder, tmp_path):
    models, seen = [nidsmon.load_model(name, "cpu") for name in ("generic", model_folder)], set()

    def store(number):
        save_model(models[number], tmp_path / "model")
        choose_model(f"model-{number}")
        MuteFile().add(port=number)

    for step in range(100):
        store(0)
        was_killed = is_killed_at(step, lambda: store(1))
        seen.add((nidsmon.load_model(tmp_path / "model").schema.name, chosen_model(), MuteFile().mutes[-1].port))
        if not was_killed:
            break
    old, new = ("behavior", "model-0", 0), ("nsl-kdd", "model-1", 1)
    assert seen == {new[:done] + old[done:] for done in range(4)}


def test_a_quiet_pipe_is_scored_on_time_while_the_clock_is_set_back(sensor, tmp_path):
    library = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
    if not library:
        pytest.skip("libfaketime is not installed")
    (offset := tmp_path / "offset").write_text("+0\n")
    faked = {"LD_PRELOAD": library, "FAKETIME_TIMESTAMP_FILE": offset, "FAKETIME_CACHE_DURATION": "1"}
    faked |= {"FAKETIME_DONT_FAKE_MONOTONIC": "1", "FAKETIME_FORCE_MONOTONIC_FIX": "0", "NO_FAKE_STAT": "1"}
    process = sensor("--eve", eve := tmp_path / "eve.json", env=os.environ | faked)
    began = time.time() - START
    session = Connection(began).open().talk()
    process.feed([*session.packets, *port_scan(began + 0.1, 100)])
    time.sleep(0.5)
    (tmp_path / "new").write_text("-3600\n")
    (tmp_path / "new").replace(offset)
    assert b"the clock was set back by 60 min" in process.stderr.readline()
    session.packets, session.time = [], time.time() - START - 3600
    process.feed(session.close().packets)
    wait_until(lambda: events_in(eve, "alert"), 15)
    process.communicate(timeout=20)
    (alert,), (ended,) = events_in(eve, "alert"), events_in(eve, "incident_end")
    assert datetime.fromisoformat(alert["timestamp"]).timestamp() - START - began == pytest.approx(7 - 3600, abs=1)
    assert "in under 1 s" in ended["nidsmon"]["title"]
    (flow,) = [event for event in events_in(eve, "flow") if event["src_port"] == 40000]
    assert flow["nidsmon"]["conn_state"] == "SF" and flow["flow"]["age"] < 5

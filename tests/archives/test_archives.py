import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster

import nidsmon
from tests.factories import random_traffic, write_capture
from tests.scenes import RECORDED

ATTACKS = RECORDED / "site1-attacks.pcap.gz"


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([sys.executable, "-m", *map(str, arguments)], start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler on loopback, and two workers in processes of their own."""
    with ExitStack() as stack:
        scheduler = LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0", silence_logs=logging.CRITICAL)
        address = stack.enter_context(scheduler).scheduler_address
        options = [
            "--no-nanny",
            "--nthreads",
            "2",
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        worker = ["distributed.cli.dask_worker", address, *options]
        workers = [stack.enter_context(started(*worker, stderr=subprocess.DEVNULL)) for _ in range(2)]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield SimpleNamespace(address=address, workers=[psutil.Process(worker.pid) for worker in workers])


@pytest.fixture
def captures(tmp_path):
    """Two of one name."""
    for seed, sensor in enumerate(["north", "south"]):
        (tmp_path / "in" / sensor).mkdir(parents=True)
        write_capture(tmp_path / "in" / sensor / "day.pcap", random_traffic(seed))
    return sorted((tmp_path / "in").rglob("*.pcap"))


def copies_of_attacks(folder, count):
    folder.mkdir()
    return [Path(shutil.copy(ATTACKS, folder / f"{number}.pcap.gz")) for number in range(count)]


def frozen_at_work(processes, ending, is_running):
    """The first of them that is caught with something in an unfinished output. It is left stopped."""
    while is_running():
        for process in processes():
            process.suspend()
            if any("_partial" in file.path and ending in file.path and file.position for file in process.open_files()):
                return process
            process.resume()
        time.sleep(0.02)
    pytest.fail("no job was caught midway")


def test_each_capture_gets_its_own_table_and_a_bad_one_stops_nothing(run, cluster, captures, tmp_path):
    folder, output, totals = tmp_path / "in", tmp_path / "in" / "out", tmp_path / "totals.json"
    (folder / "bad.pcap").write_text("junk")
    (folder / "README").write_text("not a capture, and not named like one")
    (folder / "cut.pcap").write_bytes(captures[0].read_bytes()[:-1])
    command = "extract", "--each", folder, tmp_path / "absent.pcap", "-o", output, "--cluster", cluster.address
    result = run(*command, "--summary", totals)
    assert result.status == 2
    assert f"failed: {folder}/bad.pcap is not a pcap" in result.err
    assert f"warning: {folder}/cut.pcap is cut off" in result.err
    assert result.err.count("cut off") == result.err.count("left out 1 file(s)") == 1
    expected = [nidsmon.extract(capture) for capture in [*captures, folder / "cut.pcap"]]
    counts = json.loads(totals.read_text())
    assert sorted(counts["failed"]) == [str(tmp_path / "absent.pcap"), str(folder / "bad.pcap")]
    assert counts["records"] == len(pd.read_parquet(output)) == sum(map(len, expected))
    for outcome, table in zip(nidsmon.extract_each(captures, output), expected[:2], strict=True):
        assert outcome.skipped
        assert outcome.summary == table.attrs["summary"]
        pd.testing.assert_frame_equal(pd.read_parquet(outcome.outputs[0]), table)
    again = run(*command)
    assert (again.status, again.out) == (2, "")
    assert "3 of 5 captures finished (3 of them earlier), 2 failed" in again.err
    assert "left out 1 file(s)" in again.err  # Its own outputs are not among them.


def test_a_rerun_does_only_what_is_not_finished(cluster, captures, tmp_path):
    def redone(given=captures, **options):
        outcomes = nidsmon.extract_each(given, tmp_path / "out", format="csv", cluster=cluster.address, **options).run()
        assert not any(outcome.error for outcome in outcomes)
        return {outcome.capture: outcome.outputs[0] for outcome in outcomes if not outcome.skipped}

    north, south = captures
    table = redone(north)[north]
    whole = table.read_bytes()
    assert list(redone()) == [south]
    assert not redone([south, north, north])
    receipt = tmp_path / "out" / "_summaries" / f"{table.stem}.json"
    for spoil in (table.unlink, receipt.unlink, lambda: table.write_bytes(whole[:99]), lambda: receipt.write_text("{")):
        spoil()
        assert redone() == {north: table}
        assert table.read_bytes() == whole
    write_capture(north, random_traffic(5))
    assert redone() == {north: table}
    with pytest.raises(nidsmon.InputError, match="other options"):
        redone(bpf="tcp")
    assert len(redone(bpf="tcp", force=True)) == 2
    assert set(pd.read_csv(table).protocol) == {"tcp"}


def test_local_workers_stay_private_and_stop_cleanly_on_ctrl_c(tmp_path):
    copies_of_attacks(tmp_path / "in", 12)
    arguments = "extract", "--each", tmp_path / "in", "-o", tmp_path / "out", "--format", "jsonl", "--workers", 2
    with started("nidsmon", *arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as command:
        assert "rows" in command.stdout.readline()
        family = [parent := psutil.Process(command.pid), *parent.children(recursive=True)]
        worker = frozen_at_work(lambda: family[1:], ".jsonl", lambda: command.poll() is None)
        listening = [each.laddr.ip for one in family for each in one.net_connections() if each.status == "LISTEN"]
        os.killpg(command.pid, signal.SIGINT)
        worker.resume()
        errors = command.communicate(timeout=120)[1]
    assert listening == ["127.0.0.1"] * 5  # The scheduler, and each worker and its nanny: no web server.
    assert command.returncode == 130
    assert [line[:12] for line in errors.splitlines() if "Compiling" not in line] == ["Stopped with"]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(family[1:], 1)[1])
    tables = list((tmp_path / "out").glob("*.jsonl"))
    assert 0 < len(tables) < 12
    assert len({table.read_bytes() for table in tables}) == 1
    assert sorted(path.name for path in (tmp_path / "out").iterdir() if path not in tables) == ["_summaries"]


def test_a_worker_killed_midway_loses_and_doubles_nothing(cluster, tmp_path):
    """It comes after the other users of the cluster, which it leaves with one worker."""
    copies_of_attacks(tmp_path / "in", 3)
    arguments = "replay", "--each", tmp_path / "in", "-o", tmp_path / "out", "--cluster", cluster.address
    with started("nidsmon", *arguments, "--format", "csv", "--device", "cpu") as command:
        frozen_at_work(lambda: cluster.workers, ".eve.json", lambda: command.poll() is None).kill()
        assert command.wait(300) == 0
    monitor = nidsmon.replay(ATTACKS, device="cpu", alerts=tmp_path / "alone.json")
    assert list(monitor)

    def events(path):
        return [(event["event_type"], event["timestamp"]) for event in map(json.loads, path.read_text().splitlines())]

    assert [events(path) for path in (tmp_path / "out").glob("*.eve.json")] == [events(tmp_path / "alone.json")] * 3
    assert [len(pd.read_csv(path)) for path in (tmp_path / "out").glob("*.csv")] == [monitor.summary()["flows"]] * 3
    assert len(list((tmp_path / "out").iterdir())) == 7


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("extract IN -o out.csv --workers 2", "--workers needs --each"),
        ("replay IN -o out", "--output needs --each"),
        ("replay IN --each", "-o DIR"),
        ("replay IN --each -o out --alerts eve.json", "--alerts names one file"),
        ("replay IN --each -o out --speed 2", "--speed cannot"),
        ("replay IN --each -o out --model absent", "neither a model folder"),
        ("extract - --each -o out", "takes files and folders"),
        ("extract IN --each -o IN", "is not a folder"),
        ("extract IN --each -o out --summary IN", "is also an input"),
        ("extract IN --each -o out --format xls", "of NAME.xls"),
        ("extract IN --each -o out -f nonsense", "bad filter"),
        ("extract IN --each -o out --labels absent.csv", "absent.csv"),
        ("extract IN --each -o out --workers 0", "from 1 up"),
    ],
)
def test_wrong_usage_is_refused_before_any_job(run, captures, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    result = run(*(captures[0] if word == "IN" else word for word in arguments.split()))
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert cause in result.err
    assert not (tmp_path / "out").exists()


def test_without_dask_one_line_says_what_to_install(run, captures, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run("extract", "--each", *captures, "-o", tmp_path / "out")
    assert (result.status, result.err) == (
        2,
        "nidsmon: --each needs Dask: pip install 'dask[distributed]' cryptography\n",
    )

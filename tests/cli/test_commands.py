import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

import nidsmon
from tests.factories import pcap, random_traffic, write_capture
from tests.scenes import DEMO, browsing

READERS = {
    "csv": pd.read_csv,
    "parquet": pd.read_parquet,
    "jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
}
NIDSMON = [sys.executable, "-m", "nidsmon"]


@pytest.fixture
def capture(tmp_path):
    return write_capture(tmp_path / "mixed.pcap", random_traffic(1))


@pytest.mark.parametrize("ending", READERS)
@pytest.mark.parametrize("schema", ["flow", "nsl-kdd", "behavior"])
def test_extract_writes_what_the_python_api_returns(run, capture, tmp_path, schema, ending):
    output, summary = tmp_path / f"out.{ending}", tmp_path / "summary.json"
    assert run("extract", capture, "--schema", schema, "-o", output, "--summary", summary).status == 0
    expected = nidsmon.extract(capture, schema)
    pd.testing.assert_frame_equal(READERS[ending](output), expected, check_dtype=False, rtol=1e-13)
    assert json.loads(summary.read_text()) == expected.attrs["summary"]
    assert output.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_a_table_without_rows_keeps_its_columns(run, capture, tmp_path, ending):
    assert run("extract", capture, "-f", "port 1", "-o", tmp_path / f"out.{ending}").status == 0
    assert READERS[ending](tmp_path / f"out.{ending}").shape == (0, 14)


def test_replay_writes_alerts_flows_and_a_summary_that_agree(run, tmp_path):
    alerts, flows, summary = (tmp_path / name for name in ("eve.json", "flows.csv", "summary.json"))
    result = run("replay", DEMO, "--alerts", alerts, "--flows", flows, "--summary", summary, "--device", "cpu")
    counts, scored = json.loads(summary.read_text()), pd.read_csv(flows)
    assert "on cpu" in result.err
    assert result.out.count("looks like") == counts["alerts"] == 3
    assert counts["packets"] == counts["packets_in_flows"] == scored[["src_packets", "dst_packets"]].sum().sum()
    assert (counts["flows"], counts["anomalous_flows"]) == (len(scored), scored.anomalous.sum())
    assert scored.anomalous.equals(scored.score > counts["threshold"])
    pd.testing.assert_frame_equal(scored.iloc[:, :-2], nidsmon.extract(DEMO), check_dtype=False)

    events = [json.loads(line) for line in alerts.read_text().splitlines()]
    opened, ended = ([event for event in events if event["event_type"] == kind] for kind in ("alert", "incident_end"))
    labels = pd.read_csv(DEMO.with_name("demo.labels.csv")).query("is_attack == 1")
    assert [event["dest_ip"] for event in opened] == labels.target.tolist()
    assert [event["src_ip"] for event in opened[:2]] == labels.source.tolist()[:2]
    assert {event["nidsmon"]["id"] for event in opened} == {event["nidsmon"]["id"] for event in ended}
    for event, start in zip(opened, labels.start, strict=True):
        assert 0 < datetime.strptime(event["timestamp"], "%Y-%m-%dT%H:%M:%S.%f%z").timestamp() - start < 30
        assert event["nidsmon"]["score"] > event["nidsmon"]["threshold"]
        assert event["nidsmon"]["flows"] and event["nidsmon"]["reasons"] and event["community_id"].startswith("1:")
        assert event["alert"]["signature"] in result.out and event["alert"]["severity"] in (1, 2, 3)

    run("replay", DEMO, "--alerts", alerts)
    assert len(alerts.read_text().splitlines()) == 2 * len(events)


def test_scoring_extracted_records_gives_the_scores_of_a_replay(run, tmp_path):
    capture = write_capture(tmp_path / "web.pcap", browsing())
    run("extract", capture, "--schema", "nsl-kdd", "-o", tmp_path / "records.csv")
    run("score", tmp_path / "records.csv", "--model", "nsl-kdd", "-o", tmp_path / "scored.csv")
    run("replay", capture, "--model", "nsl-kdd", "--flows", tmp_path / "flows.csv")
    scores = [pd.read_csv(tmp_path / name).score for name in ("scored.csv", "flows.csv")]
    pd.testing.assert_series_equal(*scores, rtol=1e-4)


def test_score_keeps_the_rows_in_order_and_text_stays_text(run, records, model_folder, tmp_path):
    notes = ["=1+1", "-5", 'a "b", c', "@x"]
    records.head(4).assign(Note=notes, score=0).to_csv(tmp_path / "in.csv", index=False)
    assert run("score", tmp_path / "in.csv", "--model", model_folder, "-o", tmp_path / "out.csv").status == 0
    scored = pd.read_csv(tmp_path / "out.csv")
    assert list(scored) == [*records, "Note", "score", "anomalous"]
    assert scored.Note.tolist() == ["'=1+1", "-5", 'a "b", c', "'@x"]
    assert scored.score.tolist() == pytest.approx(
        nidsmon.load_model(model_folder).score(records.head(4)).score.tolist()
    )


def test_evaluate_gives_the_figures_that_scikit_learn_does(run, table, records, model_folder):
    from sklearn import metrics

    figures = json.loads(run("evaluate", table, "--model", model_folder, "--json").out)
    truth, flagged = records.label != "normal", nidsmon.load_model(model_folder).score(records).anomalous
    for name in ("accuracy", "precision", "recall", "f1"):
        assert figures[name] == pytest.approx(getattr(metrics, f"{name}_score")(truth, flagged))
    assert figures["f1_normal"] == pytest.approx(metrics.f1_score(~truth, ~flagged))
    assert figures["false_positive_rate"] == pytest.approx(flagged[~truth].mean())


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("replay missing.pcap", "cannot read missing.pcap: No such file"),
        ("replay notes.csv", "notes.csv is not a pcap or pcapng capture"),
        ("replay mixed.pcap -f prot", "bad filter 'prot'"),
        ("replay mixed.pcap --speed fast", "neither a number nor max"),
        ("replay mixed.pcap --speed 0", "above 0"),
        ("replay mixed.pcap --model nothing", "neither a model folder nor a bundled model (generic, nsl-kdd)"),
        ("replay mixed.pcap --device tpu", "auto, cpu, cuda"),
        ("replay mixed.pcap --sensitivity loud", "low, normal, high"),
        ("replay mixed.pcap --mutes none.toml", "no file of mutes"),
        ("replay mixed.pcap --alerts mixed.pcap", "is also an input"),
        ("replay mixed.pcap --summary notes.csv", "something other than a summary"),
        ("replay mixed.pcap --summary model.json", "something other than a summary"),
        ("replay mixed.pcap --alerts model.json", "something other than JSON lines"),
        ("replay mixed.pcap --eve notes.csv", "something other than JSON lines"),
        ("replay mixed.pcap --eve mixed.pcap", "is also an input"),
        ("replay mixed.pcap --report index.html", "something other than a report"),
        ("replay mixed.pcap --report page.pdf", "must end in .html"),
        ("replay mixed.pcap --report no/page.html", "cannot write to no"),
        ("replay mixed.pcap --flows notes.csv", "add --force"),
        ("replay mixed.pcap --rotate 1h", "needs the name of a file from --flows"),
        ("replay mixed.pcap --flows flows.csv --keep 3", "needs --rotate"),
        ("replay mixed.pcap --flows no/flows.csv --rotate 1h", "cannot write to no"),
        ("replay mixed.pcap --alerts no/eve.json", "cannot write to no"),
        ("replay mixed.pcap --syslog tls://127.0.0.1", "no syslog address"),
        ("replay mixed.pcap --syslog 127.0.0.1:99999", "no syslog address"),
        ("replay mixed.pcap --webhook file:///etc/passwd", "starts with https://"),
        ("replay mixed.pcap --webhook 127.0.0.1/hook", "starts with https://"),
        ("replay mixed.pcap --max-flows 5", "between 1,000 and"),
        ("replay mixed.pcap --each -o out --report page.html", "--report cannot go with --each"),
        ("watch -i any -i lo", "give it alone"),
        ("replay mixed.pcap --alerts - --flows -", "another output"),
        ("replay", "Missing argument"),
        ("watch -i nothing0", "no interface 'nothing0'; this machine has: lo"),
        ("watch --for soon", "not a duration"),
        ("extract mixed.pcap -o notes.csv", "add --force"),
        ("extract mixed.pcap -o out.xlsx", ".csv, .parquet, .jsonl"),
        ("extract mixed.pcap -o no/out.csv", "cannot write to no"),
        ("extract mixed.pcap -o out.csv --schema kdd", "the schema must be"),
        ("extract wifi.pcap -o out.csv --summary s.json", "unsupported link type 147"),
        ("train notes.csv --schema nsl-kdd -o model", "found no table"),
        ("train notes.csv --schema nsl-kdd -o notes.csv", "is a file"),
        ("score notes.csv --model nsl-kdd -o out.csv", "found no table"),
        ("baseline -o model", "either captures, or an interface"),
        ("mute --note why", "would mute everything"),
        ("frobnicate", "No such command"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing_behind(run, capture, tmp_path, monkeypatch, command, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.csv").write_text("Some notes\n")
    (tmp_path / "model.json").write_text('{\n  "format_version": 1\n}\n')
    (tmp_path / "index.html").write_text("<!doctype html>\n")
    write_capture(tmp_path / "wifi.pcap", browsing(visits=2), link_type=147)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = run(*command.split())
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_existing_model_is_not_replaced_unasked(run, table, model_folder):
    assert "add --force" in run("train", table, "--schema", "nsl-kdd", "-o", model_folder).err


def test_escape_sequences_in_a_name_stay_text(run):
    assert "a\\x1b[2Jb" in run("replay", "a\x1b[2Jb").err


def test_a_capture_cut_in_mid_packet_is_used_up_to_the_cut(run, tmp_path):
    (tmp_path / "cut.pcap").write_bytes(pcap(browsing())[:-10])
    result = run("replay", tmp_path / "cut.pcap")
    assert result.status == 0
    assert "is cut off after 1,799 packets" in result.err
    assert result.out.startswith("1,799 packets, 200 flows")


def test_a_pipe_in_and_a_pipe_out():
    result = subprocess.run(
        [*NIDSMON, "extract", "-", "-o", "-"], input=pcap(browsing()), capture_output=True, check=True
    )
    assert len(result.stdout.splitlines()) == 201


def test_a_full_disk_is_one_line_and_status_1(run):
    result = run("replay", DEMO, "--alerts", "/dev/full")
    assert (result.status, result.err.splitlines()[-1]) == (1, "nidsmon: /dev/full: No space left on device")


def test_help_imports_nothing_heavy():
    result = subprocess.run(
        [sys.executable, "-X", "importtime", *NIDSMON[1:], "--help"], capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "replay" in result.stdout
    assert not imported & {"torch", "numba", "numpy", "pandas", "pyarrow", "textual", "scapy"}


def test_compiled_code_is_cached_with_the_user_and_nothing_in_the_install(tmp_path):
    program = "from nidsmon.flows.decode import Decoder, FrameBatch; Decoder().decode(FrameBatch())"
    program = f"import logging; logging.basicConfig(level='INFO'); {program}"
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    first, second = (
        subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert "Compiling" in first.stderr and not second.stderr
    assert list(tmp_path.rglob("*.nbi")) and not list(Path(nidsmon.__file__).parent.rglob("*.nbi"))


def test_training_prints_only_its_own_lines(tmp_path):
    nidsmon.extract(DEMO, "nsl-kdd").assign(label="normal").to_csv(table := tmp_path / "table.csv", index=False)
    command = [*NIDSMON, "train", table, "--epochs", "1", "-o", tmp_path / "model"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = (result.stdout + result.stderr).splitlines()
    assert [line.split()[0] for line in lines if not line.startswith("Compiling")] == ["Trained", "Its"]

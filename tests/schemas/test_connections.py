"""What holds for each of the three connection tables."""

import random
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import nidsmon
from nidsmon.flows.flow import Event
from tests.factories import batch, write_capture
from tests.schemas.dialogues import run_schema, varied_traffic

pytestmark = pytest.mark.parametrize("schema", ["nsl-kdd", "unsw-nb15", "kyoto"])


def pieces(packets, count, seed):
    cuts = sorted(random.Random(seed).sample(range(1, len(packets)), count - 1))
    return [packets[start:end] for start, end in pairwise([0, *cuts, len(packets)])]


@pytest.mark.parametrize("seed", range(3))
def test_batches_and_ticks_change_no_record(schema, seed):
    packets = varied_traffic(seed)
    reports, table = run_schema(schema, [batch(packets)])
    assert (np.diff(reports["clock"]) >= 0).all()
    for count in (7, len(packets)):
        parts = pieces(packets, count, seed)
        ticks = [(part[-1].time + following[0].time) / 2 for part, following in pairwise(parts)]
        batches = [batch(part, now=tick) for part, tick in zip(parts, [*ticks, None], strict=True)]
        other_reports, other_table = run_schema(schema, batches)
        pd.testing.assert_frame_equal(other_table, table)
        for field in ("id", "event", "clock", "time"):
            np.testing.assert_array_equal(other_reports[field], reports[field])


def test_a_flow_ends_once_and_before_its_slot_is_used_again(schema):
    reports, _ = run_schema(schema, [batch(varied_traffic(4))])
    owners, ended = {}, []
    for report in reports[~reports["is_message"]]:
        assert owners.setdefault(report["slot"], report["id"]) == report["id"]
        if report["event"] == Event.ENDED:
            ended.append(owners.pop(report["slot"]))
    assert sorted(ended) == list(range(reports["id"].max() + 1))


def test_splitting_a_capture_changes_no_record(schema, tmp_path):
    packets = varied_traffic(5)
    files = [write_capture(tmp_path / f"{number}.pcap", part) for number, part in enumerate(pieces(packets, 9, 5))]
    whole = nidsmon.extract(write_capture(tmp_path / "whole.pcap", packets), schema)
    pd.testing.assert_frame_equal(nidsmon.extract(files, schema), whole)


def test_scoring_the_extracted_table_gives_a_replays_scores(schema, tmp_path, run):
    capture, table, model = (
        write_capture(tmp_path / "a.pcap", varied_traffic(6)),
        tmp_path / "a.csv",
        tmp_path / "model",
    )
    assert run("extract", capture, "--schema", schema, "-o", table).status == 0
    nidsmon.train(table, schema, model, epochs=1, device="cpu")
    nidsmon.score(table, model, tmp_path / "scored.csv", device="cpu")

    monitor = nidsmon.replay(capture, model=model, device="cpu", flows=tmp_path / "flows.csv")
    is_final = monitor.pipeline.extractor.is_exported
    scores = np.concatenate([found.scores[is_final(found.records.reports)] for found in monitor.findings()])
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scored.csv").score, scores, rtol=1e-3)

    flows, expected = pd.read_csv(tmp_path / "flows.csv"), nidsmon.extract(capture)
    key = ["start", "src_ip", "src_port", "dst_port", "src_packets", "duration"]
    assert sorted(flows[key].round(5).to_numpy().tolist()) == sorted(expected[key].round(5).to_numpy().tolist())
    assert (flows.score > 0).all()

"""`extract --addresses` and `--native`."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from scipy.io import arff

import nidsmon
from nidsmon.schemas import SCHEMAS
from nidsmon.schemas.columns import load_schema
from tests import scenes
from tests.factories import CLIENT, SERVER, START, icmp, in_time_order, ip, web_visit, write_capture
from tests.scenes import ATTACKER

FORMS = [
    ("nsl-kdd", ".txt", False),
    ("nsl-kdd", ".arff", False),
    ("unsw-nb15", ".csv", False),
    ("unsw-nb15", ".csv", True),
    ("kyoto", ".txt", False),
    ("trabid", ".arff", False),
    ("mawilab", ".csv", False),
    ("mawilab", ".csv", True),
    ("behavior", ".csv", True),
]


@pytest.fixture
def lines_of(run, tmp_path):
    def extract(packets, schema, *options):
        (tmp_path / "labels.csv").write_text(f"source,label\n{CLIENT},scan\n")
        capture = write_capture(tmp_path / "a.pcap", packets)
        options = ["--schema", schema, "--native", "--labels", tmp_path / "labels.csv", *options]
        return run("extract", capture, "-o", "-", *options).out.splitlines()

    return extract


@pytest.mark.parametrize("schema", SCHEMAS)
def test_addresses_follow_the_tables_columns(tmp_path, schema):
    capture = write_capture(tmp_path / "a.pcap", web_visit(1.5))
    without, records = nidsmon.extract(capture, schema), nidsmon.extract(capture, schema, addresses=True)
    assert records.iloc[:, : without.shape[1]].equals(without)
    first = records.iloc[0]
    assert (first.src_ip, first.src_port, first.dst_ip, first.dst_port) == (CLIENT, 40000, SERVER, 80)
    assert START + 1.5 == first.start <= first.end <= START + 1.509


def test_nsl_kdd_has_no_header_and_two_decimals(lines_of):
    (line,) = lines_of(web_visit(), "nsl-kdd")
    assert line.startswith("0,tcp,http,SF,100,1000,0,")
    assert line.endswith(",1,1,1.00,0.00,1.00,0.00,0.00,0.00,0.00,0.00,scan,0")


def test_kyoto_has_tabs_addresses_and_six_decimals(lines_of):
    fields = lines_of(web_visit(), "kyoto")[0].split("\t")
    assert (fields[0], fields[5]) == ("0.007000", "0.00")
    assert fields[13:] == ["SF", "0", "0", "0", "-1", CLIENT, "40000", SERVER, "80", "22:13:20", "tcp"]


def test_unsw_nb15_is_a_partition_or_with_addresses_a_raw_file(lines_of):
    packets = [*web_visit(), *web_visit(100, src="10.0.0.9")]
    header, attack, normal = lines_of(packets, "unsw-nb15")
    assert re.fullmatch(r"id,dur,.*,attack_cat,label", header)
    assert re.fullmatch(r"1,0\.00\d*[1-9],tcp,.*,scan,1", attack)
    assert re.fullmatch(r"2,.*,Normal,0", normal)
    attack, normal = (line.split(",") for line in lines_of(packets, "unsw-nb15", "--addresses"))
    assert (len(attack), attack[:5], attack[28]) == (49, [CLIENT, "40000", SERVER, "80", "tcp"], str(START))
    assert (attack[-2:], normal[-2:]) == (["scan", "1"], ["", "0"])


def test_mawilab_is_the_studys_five_columns_or_with_addresses_silks(lines_of):
    packets = [*web_visit(0.25)[:2], icmp(1, 3, 1)]
    assert lines_of(packets, "mawilab")[:2] == ["pro,packets,bytes,durat,status", "6,1,40,0.0,anomaly"]
    _, _, answer, unreachable = (line.split(",") for line in lines_of(packets, "mawilab", "--addresses"))
    assert answer[:10] == [
        SERVER,
        CLIENT,
        "80",
        "40000",
        "6",
        "1",
        "40",
        " S  A   ",
        "2023/11/14T22:13:20.251",
        "0.000",
    ]
    assert (unreachable[2:4], unreachable[7], unreachable[17:19]) == (["0", "769"], "", ["3", "1"])


@pytest.mark.parametrize(("schema", "attack"), [("trabid", b"attack"), ("nsl-kdd", b"anomaly")])
def test_scipy_reads_the_arff(tmp_path, schema, attack):
    capture = write_capture(tmp_path / "a.pcap", [*web_visit(), icmp(1), ip(2, 50, bytes(9))])
    (tmp_path / "labels.csv").write_text("port,label\n80,scan\n")
    nidsmon.Extraction(capture, schema, native=True, labels=tmp_path / "labels.csv").write(tmp_path / "a.arff")
    rows, description = arff.loadarff(tmp_path / "a.arff")
    assert description.names() == [*load_schema(schema).columns, "class"]
    assert set(rows["class"]) == {attack, b"normal"}


@pytest.mark.parametrize(
    ("schema", "name"),
    [("unsw-nb15", "UNSW_NB15_testing-set.csv.gz"), ("mawilab", "20170827_flow_001_sample.csv.gz")],
)
def test_headers_are_the_published_ones(shared, lines_of, schema, name):
    with gzip.open(shared / "datasets" / schema / name, "rt", encoding="utf-8-sig") as published:
        assert lines_of(web_visit(), schema)[0] == published.readline().strip()


@pytest.mark.parametrize(("schema", "ending", "addresses"), FORMS)
def test_what_is_written_trains_and_scores_like_the_records(tmp_path, schema, ending, addresses):
    packets = in_time_order(scenes.browsing(), scenes.port_scan(10, 30))
    capture, labels = write_capture(tmp_path / "a.pcap", packets, snap_length=100), tmp_path / "labels.csv"
    labels.write_text(f"source,label\n{ATTACKER},portsweep\n")
    labelled, bare = tmp_path / f"labelled{ending}", tmp_path / f"bare{ending}"
    extraction = nidsmon.Extraction(capture, schema, native=True, addresses=addresses, labels=labels)
    extraction.write(labelled)
    nidsmon.Extraction(capture, schema, native=True, addresses=addresses).write(bare)

    model, counts = nidsmon.train(labelled, schema, epochs=1, device="cpu"), extraction.summary()["labels"]
    assert counts["attack"] >= 30
    assert model.provenance["training_data"][0]["rows"] == counts["normal"]
    nidsmon.score(bare, model, tmp_path / "scored.csv")
    expected = model.score(nidsmon.extract(capture, schema)).score
    np.testing.assert_allclose(pd.read_csv(tmp_path / "scored.csv").score, expected, rtol=0.01)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--schema", "trabid", "--native"], "end its name in .arff"),
        (["--schema", "kyoto", "--native"], "end its name in .txt"),
        (["--schema", "nsl-kdd", "--native", "--addresses"], "published without addresses"),
    ],
)
def test_what_a_layout_cannot_hold_is_refused(run, tmp_path, options, cause):
    result = run("extract", write_capture(tmp_path / "a.pcap", web_visit()), "-o", tmp_path / "a.csv", *options)
    assert (result.status, (tmp_path / "a.csv").exists()) == (2, False)
    assert cause in result.err

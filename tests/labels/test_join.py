import csv
import json

import pandas as pd
import pytest

import nidsmon
from nidsmon.errors import InputError
from nidsmon.labels.files import MAX_LINES, read_rules
from tests.factories import CLIENT, CLIENT6, SERVER, SERVER6, START, icmp, tcp, udp, web_visit, write_capture
from tests.scenes import RECORDED

MAWILAB = "anomalyID, srcIP, srcPort, dstIP, dstPort, taxonomy, heuristic, distance, nbDetectors, label\n"
FLOWS = [
    udp(0, dport=53),
    udp(10, src="10.0.1.7", sport=41000),
    udp(20, src=SERVER, dst=CLIENT, sport=42000),
    tcp(30, src=CLIENT6, dst=SERVER6, dport=135),
    icmp(40, 135, src=CLIENT6, dst=SERVER6),
]


@pytest.fixture
def labelled(tmp_path):
    def extract(text, packets=FLOWS, schema="flow", **options):
        (tmp_path / "labels.csv").write_text(text, "utf-8")
        capture = write_capture(tmp_path / "a.pcap", packets)
        return nidsmon.extract(capture, schema, labels=tmp_path / "labels.csv", **options)

    return extract


def attacks(records):
    return (records.start[records.label != "normal"] - START).sort_values().tolist()


@pytest.mark.parametrize(
    ("text", "times"),
    [
        (f"source\n{CLIENT}", [0]),
        (f"target\n{CLIENT}", [20]),
        (f"host\n{CLIENT}", [0, 20]),
        ("src_ip,dst_ip\n10.0.0.0/16,10.0.0.2", [0, 10]),
        ("host,source\n10.0.0.2,10.0.1.0/24", [10]),
        ("host\n0.0.0.0/0", [0, 10, 20]),
        ("host\n2001:DB8::/32", [30, 40]),
        ("host\n8000::/1", []),
        (f"source\n{CLIENT} 10.0.1.7", [0, 10]),
        ("port\n135", [30]),
        ("sport\n135", []),
        ("sport,dport,proto\n135,136,icmp", [40]),
        ("port,label\n135,\uff2eormal.\n53,x", [0]),
        ('port\n"80,135"', [30]),
        ("start\n1.700000035E+09", [40]),
        ('port\n"1-100, 135"', [0, 30]),
        ("source port,protocol\n41000.0,UDP\n,icmp", [10, 40]),
        (f"start,end\n{START + 10},{START + 20}", [10, 20]),
        (f"start,end\n{START + 10}.000001,", [20, 30, 40]),
        (f"start;end\n;{START + 19},5", [0, 10]),
        ("start,end\n2023-11-14T22:13:30Z,2023-11-14 23:13:40+01:00", [10, 20]),
        (f"\ufeffOur labels\n\nSource IP\tNote\r\n# a remark\r\n {CLIENT} \tseen\r\n\t\r\n", [0]),
        ("source,is_attack\n10.0.0.0/8,0\n10.0.1.7,1", [10]),
    ],
)
def test_a_line_matches_when_all_its_cells_do(labelled, text, times):
    assert attacks(labelled(text)) == times


def test_a_time_without_a_zone_is_local_and_that_is_said(labelled, caplog):
    start = pd.Timestamp.fromtimestamp(START + 35).isoformat()
    assert attacks(labelled(f"start\n{start}")) == [40]
    assert "name no zone" in caplog.text


@pytest.mark.parametrize(
    ("schema", "column", "values"),
    [
        ("flow", "label", ["scan", "attack", "normal"]),
        ("behavior", "label", ["scan", "attack", "normal"]),
        ("nsl-kdd", "label", ["scan", "anomaly", "normal"]),
        ("unsw-nb15", "label", [1, 1, 0]),
        ("unsw-nb15", "attack_cat", ["scan", "Attack", "Normal"]),
        ("kyoto", "label", [-1, -1, 1]),
        ("trabid", "class", ["attack", "attack", "normal"]),
        ("mawilab", "status", ["anomaly", "anomaly", "normal"]),
    ],
)
def test_labels_are_in_the_tables_own_words(labelled, schema, column, values):
    records = labelled(f"source,label\n{CLIENT},scan\n10.0.1.7,1", FLOWS[:3], schema, addresses=True)
    assert records.sort_values("start")[column].tolist() == values


@pytest.mark.parametrize(("schema", "column", "count"), [("trabid", "class", 11), ("nsl-kdd", "label", 3)])
def test_replies_share_the_label_but_a_call_back_does_not(labelled, schema, column, count):
    ping = [icmp(1), icmp(1.1, 0, src=SERVER, dst=CLIENT)]
    packets = [*web_visit(), *ping, tcp(2, src=SERVER, dst=CLIENT)]
    records = labelled(f"source\n{CLIENT}", packets, schema, addresses=True).sort_values("start")
    assert (records[column] != "normal").tolist() == [True] * count + [False]


def test_mawilabs_best_line_decides(labelled):
    lines = [
        f"0,{CLIENT},,,,ntscSYN,0.1,3,anomalous",
        f"1,{CLIENT},,,80,ptmpHTTP,0.2,4,suspicious",
        f"2,,,{SERVER},80,DDoSSYN,-0.3,5,anomalous",
        f"3,{CLIENT},,,2048,ntscICec,0.4,6,anomalous,",
    ]
    packets = [*web_visit()[:2], udp(1), tcp(2, dst="10.9.9.9"), icmp(3)]
    records = labelled(MAWILAB + "\n".join(lines), packets, "mawilab", native=True, addresses=True)
    assert records.status.tolist() == ["anomaly", "normal", "unsure", "anomaly", "anomaly"]
    assert records.category.fillna("").tolist() == ["DoS", "", "Network scan", "HTTP", "Network scan"]
    assert records.iloc[0, -5:].tolist() == ["DDoSSYN", "DoS", "-0.3", "5", "anomalous"]


def test_a_mawilab_line_matches_a_connection_by_either_direction(labelled):
    lines = f"0,{SERVER},80,,,alphflHTTP,0.1,3,anomalous\n1,,,,53,mptp,0.1,3,anomalous"
    packets = [*web_visit(), tcp(1, sport=7000), udp(2, dport=53)]
    assert labelled(MAWILAB + lines, packets).sort_values("start").label.fillna("").tolist() == [
        "alphflHTTP",
        "normal",
        "",
    ]


def test_a_published_mawilab_file_is_read_whole(shared):
    rules = read_rules(shared / "datasets" / "mawilab" / "20191121_anomalous_suspicious.csv")
    assert rules.is_mawilab
    assert len(rules.lines) == 245
    assert {rule.details["label"] for rule in rules.lines} == {"anomalous", "suspicious"}


def test_the_labs_labels_are_read_as_they_are():
    labels = RECORDED.parent / "demo.labels.csv"
    flows = nidsmon.extract(RECORDED.parent / "demo.pcap.gz", labels=labels)
    episodes = pd.read_csv(labels).query("is_attack == 1").set_index("kind")["count"]
    assert set(flows.label) == {"normal", *episodes.index}
    assert (flows.label == "fast-scan").sum() == episodes["fast-scan"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (f"{CLIENT},scan", "no header"),
        ("source,label\n", "no lines"),
        ("source\nserver1", "line 2: source is 'server1'"),
        ("port\n70000", "not a port"),
        ('port\n"1,433"', "ambiguous"),
        ("port\n1\u00a0433", "ambiguous"),
        ("start\nNaN", "neither seconds"),
        ("protocol\nhttp", "not a protocol"),
        ("start\n01/02/2024 10:00", "neither seconds"),
        ("start\n1.7E+09", "neither seconds"),
        ("start\n1700000000000", "too large"),
        ("end\n2024-02-01", "without a time"),
        ("start,end\n5,4", "ends before"),
        (f"sorce,port\n{CLIENT},80", "column 'sorce'"),
        (f"source,start,duration\n{CLIENT},1,5", "column 'duration'"),
        (f"source,src\n{CLIENT},{CLIENT}", "two columns"),
        (f"source,port\n{CLIENT}", "1 fields"),
        ("source,label\n,Total", "names no host"),
        (f"source,label\n{CLIENT},", "label is empty"),
        (f"source,label\n{CLIENT},-1", "unclear"),
        (f"source,label,is_attack\n{CLIENT},normal,1", "both normal and an attack"),
        (f'source,label\n{CLIENT},"a\n{SERVER},b', "quote"),
        (f"source,label\n{CLIENT},a\x1b[2J", "control character"),
        (f"{MAWILAB}0,{CLIENT},,,,ntscSYN,0.1", "7 fields"),
        (f"{MAWILAB}0,{CLIENT},,,,ntscSYN,0.1,3,anoma", "not anomalous"),
        pytest.param("port\n" + "1\n" * MAX_LINES, "has over", id="long"),
        pytest.param("port,sport\n" + ",".join([" ".join(map(str, range(800)))] * 2), "combinations", id="wide"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(labelled, text, cause):
    with pytest.raises(InputError, match=cause):
        labelled(text)


@pytest.mark.parametrize(("options", "written"), [([], '\'=SUM(1,"2")'), (["--native"], "'=SUM(1__2_)")])
def test_a_name_stays_one_cell_of_text(run, tmp_path, options, written):
    (tmp_path / "labels.csv").write_text(f'source,label\n{CLIENT},"=SUM(1,""2"")"\n')
    capture = write_capture(tmp_path / "a.pcap", web_visit())
    result = run("extract", capture, "--schema", "nsl-kdd", "--labels", tmp_path / "labels.csv", "-o", "-", *options)
    assert list(csv.reader(result.out.splitlines()))[-1][41] == written


def test_the_command_reports_the_rows_each_way(run, tmp_path):
    capture, labels, summary = write_capture(tmp_path / "a.pcap", FLOWS), tmp_path / "labels.csv", tmp_path / "s.json"
    labels.write_text(f"host\n{CLIENT}\n10.7.7.7\n")
    result = run("extract", capture, "--labels", labels, "-o", tmp_path / "a.parquet", "--summary", summary)
    assert "labels: 2 attack, 3 normal; 1 line labelled no row" in result.err
    counts = {"normal": 3, "attack": 2, "unsure": 0, "matched": 2, "unused_lines": 1}
    assert json.loads(summary.read_text())["labels"] == counts
    assert "also an input" in run("extract", capture, "--labels", labels, "-o", labels, "--force").err


def test_labels_that_match_nothing_are_warned_of(labelled, caplog):
    assert attacks(labelled("start,end\n1,2")) == []
    assert "no row matched" in caplog.text
    assert "from 2023-11-14T22:13:20+00:00 to 2023-11-14T22:14:00+00:00" in caplog.text

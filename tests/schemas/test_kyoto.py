import numpy as np
import pandas as pd
import pytest

import nidsmon
from nidsmon.capture.frames import SECOND
from nidsmon.flows.flow import FLOW, Event, State
from nidsmon.flows.packets import ICMP, TCP, UDP
from nidsmon.schemas import new_extractor
from nidsmon.schemas.columns import load_schema
from nidsmon.schemas.payload_session import Service
from tests.factories import CLIENT, SERVER, Connection, batch, icmp, in_time_order, ip, tcp, udp, write_capture
from tests.schemas.dialogues import REQUEST, Dialogue, run_schema

COLUMNS = list(load_schema("kyoto").columns)
TIME_WINDOW, PORT_WINDOW = COLUMNS[4:8], COLUMNS[8:13]


@pytest.fixture
def records(tmp_path):
    return lambda *parts: nidsmon.extract(write_capture(tmp_path / "a.pcap", in_time_order(*parts)), "kyoto")


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        (Connection().open().talk().close().packets, [0.007, 100, 1000, "SF", "tcp"]),
        (Connection().server("SA").server("FA").packets, [0.001, 0, 0, "SHR", "tcp"]),
        ([udp(0, 48)], [0, 48, 0, "S0", "udp"]),
        ([icmp(0), icmp(0.25, 0, src=SERVER, dst=CLIENT), ip(1, 50, bytes(9))], [0.25, 56, 56, "OTH", "icmp"]),
    ],
)
def test_a_connections_own_columns(records, packets, expected):
    table = records(packets)
    assert table[["duration", "source_bytes", "destination_bytes", "flag", "protocol"]].to_numpy().tolist() == [
        expected
    ]
    assert not table[TIME_WINDOW + PORT_WINDOW].any(axis=None)


def test_the_time_window_goes_by_whole_seconds(records):
    assert records([tcp(time, dport=port) for port, time in enumerate([0, 0.9, 2.9, 3])])["count"].tolist() == [
        0,
        1,
        2,
        1,
    ]


def test_windows_hold_a_hundred_records(records):
    table = records([tcp(number / 1000, sport=1024 + number) for number in range(250)])
    for name in ("count", "dst_host_count", "dst_host_srv_count"):
        assert table[name].tolist() == [min(number, 100) for number in range(250)]
    assert table.serror_rate.tolist() == table.srv_serror_rate.tolist() == [0] + [1] * 249


def test_later_records_see_a_late_answer_and_a_late_service(records):
    answered = [udp(0), udp(9, src=SERVER, dst=CLIENT, sport=9999, dport=40000)]
    table = records(answered, [udp(1, 1, sport=40001), udp(20, 2, sport=40002)]).set_index("source_bytes")
    assert table.dst_host_serror_rate.to_dict() == {10: 0, 1: 1, 2: 0.5}
    slow = Dialogue().open().wait(10).says(REQUEST).close().packets
    assert records(slow, Dialogue(30, sport=40001).open().says(REQUEST).packets).dst_host_srv_count.tolist() == [0, 1]


def test_an_open_connection_is_healthy_and_does_not_grow():
    connection = Connection().open()
    for _ in range(30):
        connection.talk().wait(10)
    reports, table = run_schema("kyoto", [batch(connection.packets)])
    provisional = table[reports["event"] == Event.OPEN]
    assert len(provisional) == 10
    assert set(provisional.flag) == {"SF"}
    assert provisional.source_bytes.max() <= 300
    assert provisional.duration.max() <= 30


def test_windows_match_the_published_rows(shared):
    names = [*COLUMNS[:14], "ids", "malware", "shellcode", "label", "src", "sport", "dst", "dport", "time", "protocol"]
    rows = pd.read_csv(shared / "datasets/kyoto/20061101.txt.gz", sep="\t", names=names)
    flows = np.zeros(len(rows), FLOW)
    flows["low"] = pd.factorize(rows[["src", "dst"]].to_numpy().ravel())[0].reshape(-1, 2)
    flows["port"], flows["state"] = rows[["sport", "dport"]], [State[flag] for flag in rows.flag]
    flows["protocol"] = rows.protocol.map({"tcp": TCP, "udp": UDP, "icmp": ICMP})
    flows["opened"] = pd.to_timedelta(rows.time).dt.seconds.astype(np.int64) * SECOND
    events = flows.repeat(2)
    events["event"] = [Event.SETTLED, Event.ENDED] * len(rows)
    services = [Service[name.replace("other", "unknown").replace(",", "_").upper()] for name in rows.service]

    extractor = new_extractor("kyoto")
    table = extractor.table(extractor.rows(events, np.repeat(services, 2))).to_pandas()
    in_time, in_port = (table[window] == rows[window] for window in (TIME_WINDOW, PORT_WINDOW))
    in_port = in_port[rows.groupby("dport").cumcount() >= 100]  # The other rows' windows begin before the file does.
    for matches in (in_time, in_port):
        print(len(matches), "rows:", matches.mean().round(4).to_dict(), "all:", round(matches.all(axis=1).mean(), 4))
        assert len(matches) > 1000
        assert matches.all(axis=1).mean() >= 0.99

import random
from typing import NamedTuple

import numpy as np
import pytest

import nidsmon
from nidsmon.schemas.columns import load_schema
from tests.factories import (
    CLIENT,
    CLIENT6,
    SERVER,
    SERVER6,
    Connection,
    fragments,
    icmp,
    in_time_order,
    ip,
    random_traffic,
    tcp,
    udp,
    web_visit,
    write_capture,
)

COLUMNS = """duration protocol_type service flag src_bytes dst_bytes land wrong_fragment urgent hot num_failed_logins
logged_in num_compromised root_shell su_attempted num_root num_file_creations num_shells num_access_files
num_outbound_cmds is_host_login is_guest_login count srv_count serror_rate srv_serror_rate rerror_rate srv_rerror_rate
same_srv_rate diff_srv_rate srv_diff_host_rate dst_host_count dst_host_srv_count dst_host_same_srv_rate
dst_host_diff_srv_rate dst_host_same_src_port_rate dst_host_srv_diff_host_rate dst_host_serror_rate
dst_host_srv_serror_rate dst_host_rerror_rate dst_host_srv_rerror_rate""".split()  # noqa: SIM905
IPV6 = {"src": CLIENT6, "dst": SERVER6}


@pytest.fixture
def records(tmp_path):
    return lambda packets: nidsmon.extract(write_capture(tmp_path / "traffic.pcap", packets), "nsl-kdd")


def test_columns_and_vocabulary(records):
    table, columns = records(random_traffic(5, 400)), load_schema("nsl-kdd").columns
    assert list(table) == COLUMNS
    assert [len(set(columns[name].vocabulary)) for name in COLUMNS[1:4]] == [3, 70, 11]
    for name, column in columns.items():
        if column.type == "category":
            assert set(table[name]) <= set(column.vocabulary)
        elif column.from_packets == "unavailable":
            assert not table[name].any()
        elif column.type != "count":
            assert table[name].between(0, 1).all()


@pytest.mark.parametrize(
    ("packets", "expected"),
    [
        (web_visit(), {"protocol_type": "tcp", "flag": "SF", "src_bytes": 100, "dst_bytes": 1000, "logged_in": 1}),
        (web_visit(dport=79), {"service": "finger", "logged_in": 0}),
        (Connection().open().wait(99.9).talk().close().packets, {"duration": 99, "src_bytes": 100, "count": 1}),
        (Connection().open().client("PAU", 1).packets, {"flag": "S1", "urgent": 1, "serror_rate": 0}),
        (Connection().server("SA").server("FA").packets, {"flag": "OTH"}),
        ([tcp(0)], {"flag": "S0", "logged_in": 0, "land": 0, "serror_rate": 1}),
        ([tcp(0, dst=CLIENT, sport=80)], {"land": 1}),
        ([udp(0, 48)], {"protocol_type": "udp", "flag": "SF", "src_bytes": 48, "logged_in": 0}),
        ([icmp(0)], {"protocol_type": "icmp", "flag": "SF", "src_bytes": 64, "dst_bytes": 0}),
        (fragments(icmp(0, size=2000), 800)[::-1], {"src_bytes": 2008, "wrong_fragment": 0}),
        (fragments(icmp(0, size=2000), 800), {"src_bytes": 2008, "wrong_fragment": 0}),
        ([fragments(udp(0, 99), 32)[0], ip(0, 17, bytes(4), fragment=(7, 24, False))], {"wrong_fragment": 1}),
    ],
)
def test_a_connections_own_columns(records, packets, expected):
    assert records(packets)[list(expected)].to_dict("records") == [expected]


@pytest.mark.parametrize(
    ("packet", "service"),
    [
        (tcp(0, dport=80), "http"), (tcp(0, dport=443), "http_443"), (tcp(0, dport=6063), "X11"),
        (tcp(0, sport=20, dport=5000), "ftp_data"), (tcp(0, dport=1023), "private"), (tcp(0, dport=1024), "other"),
        (udp(0, dport=53), "domain_u"), (udp(0, dport=80), "private"), (udp(0, dport=6000), "other"),
        (icmp(0, 8), "eco_i"), (icmp(0, 0), "ecr_i"), (icmp(0, 3, 3), "urp_i"), (icmp(0, 3, 1), "urh_i"),
        (icmp(0, 5, 1), "red_i"), (icmp(0, 11), "tim_i"), (icmp(0, 13), "other"),
        (icmp(0, 128, **IPV6), "eco_i"), (icmp(0, 1, 3, **IPV6), "urh_i"), (icmp(0, 135, **IPV6), "other"),
    ],
)  # fmt: skip
def test_services(records, packet, service):
    assert records([packet])["service"].tolist() == [service]


def test_each_icmp_message_is_a_record_and_other_protocols_have_none(records):
    table = records([icmp(0), icmp(0.1, 0, src=SERVER, dst=CLIENT), ip(0.2, 50, bytes(9)), icmp(1)])
    assert table[["service", "count"]].to_numpy().tolist() == [["eco_i", 1], ["ecr_i", 1], ["eco_i", 2]]


def test_later_records_see_a_connection_fail(records):
    failing = Connection().open().wait(20).server("R").packets
    table = records(in_time_order(failing, [udp(10, 1), udp(30, 2, sport=40001)])).set_index("src_bytes")
    assert table["dst_host_rerror_rate"].to_dict() == {0: 0, 1: 0, 2: 0.33}


def test_rates_round_as_in_the_table(records):
    rates = records([tcp(0), *(udp(0, sport=port) for port in range(50001, 50200))]).set_index("count")["serror_rate"]
    assert rates[[8, 40, 200]].tolist() == [0.12, 0.03, 0]


class Record(NamedTuple):
    time: int  # In milliseconds.
    host: str
    service: tuple
    source_port: int
    flag: str


def rate(part, window):
    return round(float(np.float32(part) / np.float32(len(window))) * 100) / 100


def share(window, **wanted):
    ((field, value),) = wanted.items()
    return rate(sum(getattr(record, field) == value for record in window), window)


def spread(window, field):
    distinct = len({getattr(record, field) for record in window})
    return rate(distinct, window) if distinct > 1 else 0


def reference_windows(records):
    """Columns 23 to 41, straight from their definitions."""
    histories = {}  # By destination, the one used last at the end.
    for number, record in enumerate(records):
        recent = [other for other in records[max(number - 510, 0) : number + 1] if record.time - other.time <= 2000]
        host = [other for other in recent if other.host == record.host]
        service = [other for other in recent if other.service == record.service]
        history = histories[record.host] = [record, *histories.pop(record.host, [])][:255]
        filled = [other for each in reversed(histories.values()) for other in each][:255]
        served = [other for other in filled if other.service == record.service]
        yield [
            len(host), len(service),
            *(share(window, flag=flag) for flag in ("S0", "REJ") for window in (host, service)),
            share(host, service=record.service), spread(host, "service"), spread(service, "host"),
            len(history), len(served), share(history, service=record.service), spread(history, "service"),
            share(history, source_port=record.source_port), spread(served, "host"),
            *(share(window, flag=flag) for flag in ("S0", "REJ") for window in (history, served)),
        ]  # fmt: skip


@pytest.mark.parametrize(("hosts", "gaps"), [(1, [1, 2]), (3, [1, 2]), (5, [10, 50, 1000]), (200, [1, 20])])
def test_windows_equal_a_plain_reference(records, hosts, gaps):
    chance, packets, made, milliseconds = random.Random(hosts), [], [], 0
    for number in range(1, 1200):  # Each record sends as many bytes as its number, to be known by.
        milliseconds += chance.choice(gaps)
        time, src, dst = (
            milliseconds / 1000,
            f"10.1.{number // 256}.{number % 256}",
            f"10.2.0.{chance.randrange(hosts)}",
        )
        sport, dport = chance.randrange(40000, 40003), chance.choice([80, 80, 25, 998, 999])
        kind = chance.choice(["S0", "REJ", "SF", "udp", "icmp"])
        if kind == "icmp":
            packets.append(icmp(time, size=number, src=src, dst=dst))
            made.append(Record(milliseconds, dst, (kind, 8), 0, "SF"))
        elif kind == "udp":
            packets.append(udp(time, number + 8, src, dst, sport, dport))
            made.append(Record(milliseconds, dst, (kind, dport), sport, "SF"))
        else:
            connection = Connection(time, src, dst, sport, dport, step=0).client("S", number + 8)
            if kind != "S0":
                connection.server("RA") if kind == "REJ" else connection.server("SA").close()
            packets += connection.packets
            made.append(Record(milliseconds, dst, ("tcp", dport), sport, kind))
    table = records(packets).sort_values("src_bytes")
    assert table["flag"].tolist() == [record.flag for record in made]
    np.testing.assert_array_equal(table[COLUMNS[22:]].to_numpy(), list(reference_windows(made)))


def test_the_destination_used_longest_ago_is_forgotten(records):
    sweep = [udp(1, dst=f"10.9.{number // 256}.{number % 256}") for number in range(1 << 15)]
    table = records([udp(0), *sweep, udp(2, 77, sport=40001)])
    assert table.loc[table["src_bytes"] == 77, "dst_host_count"].tolist() == [1]
    assert table.attrs["summary"]["overflows"] == {"window_hosts_forgotten": 2}

from ipaddress import ip_address, ip_network

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nidsmon
from nidsmon.review.flows import FlowStore
from nidsmon.review.query import Query, QueryError, parse_query, select
from tests.factories import in_time_order, random_traffic, write_capture
from tests.scenes import port_scan


@pytest.fixture(scope="module")
def store(generic, tmp_path_factory):
    packets = in_time_order(random_traffic(3, 300), port_scan(ports=100))
    monitor = nidsmon.replay(write_capture(tmp_path_factory.mktemp("query") / "a.pcap", packets), model=generic)
    store = FlowStore(monitor.pipeline.extractor.row_type)
    for batch in monitor.findings():
        store.add(batch.records.reports, batch.records.rows, batch.scores / generic.threshold)
    return store


def frame(store, *selection):
    return pd.DataFrame(store.described(select(store, *selection)))


def inside(addresses, network):
    return addresses.map(lambda address: ip_address(address) in ip_network(network))


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("host:10.0.0.0/30", lambda f: inside(f.src_ip, "10.0.0.0/30") | inside(f.dst_ip, "10.0.0.0/30")),
        (
            "src:2001:DB8::/32 dst:2001:db8::2",
            lambda f: inside(f.src_ip, "2001:db8::/32") & (f.dst_ip == "2001:db8::2"),
        ),
        ("10.0.0.66", lambda f: f.src_ip == "10.0.0.66"),
        ("dst:0.0.0.0/0", lambda f: ~f.dst_ip.str.contains(":")),
        ("port:443 proto:udp", lambda f: (f.dst_port == 443) & (f.protocol == "udp")),
        ("dport:22,50-60 and TCP", lambda f: f.dst_port.isin([22, *range(50, 61)]) & (f.protocol == "tcp")),
        ("!tcp -udp not proto:47", lambda f: f.protocol == "icmp"),
        ("dport != 53", lambda f: f.dst_port != 53),
        ("score > 2", lambda f: f.ratio > 2),
        ("anomalous state:rej", lambda f: (f.ratio > 1) & (f.state == "REJ")),
        ("bytes>=1.5k duration<10s", lambda f: (f.src_bytes + f.dst_bytes >= 1500) & (f.duration < 10)),
    ],
)
def test_a_filter_selects_what_it_says(store, text, holds):
    everything = frame(store, Query())
    expected = everything[holds(everything)].id.tolist()
    assert 0 < len(expected) < len(everything)
    assert frame(store, parse_query(text)).id.tolist() == expected


@pytest.mark.parametrize(
    ("text", "wrong", "hint"),
    [
        ("tcp prt:22", "prt:22", "use host, src"),
        ("!port:99999 udp", "port:99999", "up to 65535"),
        ("host:10.0.", "host:10.0.", "10.0.0.0/8"),
        ("score>high", "score>high", "score>2"),
        ("state:up", "state:up", "S0"),
        ("port>5", "port>5", "port:value"),
        ("[/", "[/", "use host"),
    ],
)
def test_a_mistake_is_placed_and_explained(text, wrong, hint):
    with pytest.raises(QueryError, match=hint) as caught:
        parse_query(text)
    assert text[slice(*caught.value.span)] == wrong


@given(st.lists(st.sampled_from([*"!-:<>=,./ 019²é[", "port", "host", "score", "not ", "::", "proto"])).map("".join))
def test_any_text_is_a_filter_or_a_mistake(store, text):
    try:
        assert len(select(store, parse_query(text))) <= len(store)
    except QueryError as error:
        assert text[slice(*error.span)]


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("start", lambda f: f.start),
        ("score", lambda f: f.ratio),
        ("received", lambda f: f.dst_bytes),
        ("duration", lambda f: f.duration),
        ("source", lambda f: f.src_ip.map(lambda address: int(ip_address(address)))),
    ],
)
def test_sorting(store, key, value):
    assert value(frame(store, Query(), key, False)).is_monotonic_increasing
    assert value(frame(store, Query(), key, True)).is_monotonic_decreasing

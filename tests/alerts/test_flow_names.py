import pytest

from nidsmon.alerts.flow_names import community_ids
from nidsmon.flows.flow import Event
from tests.factories import batch, icmp, ip, tcp, udp
from tests.schemas.dialogues import run_schema

A, B = "1.2.3.4", "5.6.7.8"
LINK_LOCAL = {"src": "fe80:1:203:405:607:809:a0b:c0d", "dst": "fe80:1011:1213:1415:1617:1819:1a1b:1c1d"}
GLOBAL = {"src": "2001:470:e5bf:dead:4957:2174:e82c:4887", "dst": "2607:f8b0:400c:c03::1a"}


def names_of(*packets):
    reports, _ = run_schema("flow", [batch(packets)])
    return community_ids(reports[reports["event"] == Event.ENDED])


@pytest.mark.parametrize(
    ("packet", "expected"),
    [  # From the specification's baseline.
        (tcp(0, src=A, dst=B, sport=1122, dport=3344), "1:wCb3OG7yAFWelaUydu0D+125CLM="),
        (udp(0, src=B, dst=A, sport=3344, dport=1122), "1:0Mu9InQx6z4ZiCZM/7HXi2WMhOg="),
        (icmp(0, 0, src=B, dst=A), "1:crodRHL2FEsHjbv3UkRrfbs4bZ0="),
        (icmp(0, 11, src=A, dst=B), "1:f/YiSyWqczrTgfUCZlBUnvHRcPk="),
        (icmp(0, 128, **LINK_LOCAL), "1:0bf7hyMJUwt3fMED7z8LIfRpBeo="),
        (tcp(0, sport=63943, dport=25, **GLOBAL), "1:/qFaeAR+gFe1KYjMzVDsMv+wgU4="),
        (ip(0, 46, bytes(8), A, B), "1:ikv3kmf89luf73WPz1jOs49S768="),
    ],
)
def test_community_id(packet, expected):
    assert names_of(packet) == [expected]

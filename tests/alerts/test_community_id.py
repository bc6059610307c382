import pytest

from nidsmon.alerts.community_id import community_id

V6 = "fe80:1:203:405:607:809:a0b:c0d", "fe80:1011:1213:1415:1617:1819:1a1b:1c1d"


@pytest.mark.parametrize(
    ("flow", "expected"),
    [  # From the specification's baseline.
        ((6, ("1.2.3.4", 1122), ("5.6.7.8", 3344)), "1:wCb3OG7yAFWelaUydu0D+125CLM="),
        ((17, ("5.6.7.8", 3344), ("1.2.3.4", 1122)), "1:0Mu9InQx6z4ZiCZM/7HXi2WMhOg="),
        ((1, ("5.6.7.8", 0), ("1.2.3.4", 8)), "1:crodRHL2FEsHjbv3UkRrfbs4bZ0="),
        ((1, ("1.2.3.4", 11), ("5.6.7.8", 0), True), "1:f/YiSyWqczrTgfUCZlBUnvHRcPk="),
        ((58, (V6[0], 128), (V6[1], 129)), "1:0bf7hyMJUwt3fMED7z8LIfRpBeo="),
        ((46, ("1.2.3.4", 0), ("5.6.7.8", 0)), "1:ikv3kmf89luf73WPz1jOs49S768="),
    ],
)
def test_community_id(flow, expected):
    assert community_id(*flow) == expected

import random

import pytest

import nidsmon
from nidsmon.flows.flow import Event
from nidsmon.schemas.columns import load_schema
from tests.factories import CLIENT, SERVER, batch, in_time_order, write_capture
from tests.schemas.dialogues import (
    CLIENT_HELLO,
    DNS_QUERY,
    REQUEST,
    Dialogue,
    datagram,
    ftp,
    log_in,
    response,
    run_schema,
    telnet,
    varied_traffic,
)

CONTENT = list(load_schema("nsl-kdd").columns)[9:22]
REFUSAL = b"Login incorrect\r\n"
HEADERS = b"HTTP/1.1 200 OK\r\n%s\r\n\r\n"


@pytest.fixture
def extract(tmp_path):
    return lambda packets, schema, **options: nidsmon.extract(
        write_capture(tmp_path / "a.pcap", packets, **options), schema
    )


def on(port):
    return Dialogue(dport=port).open()


def twice(packets):
    """Each packet is followed by a repeat of the one before it."""
    return [packets[0], *(each for pair in zip(packets[1:], packets, strict=False) for each in pair)]


SERVICES = [
    (on(80).packets, "other", "-"),
    (on(80).says(b"hello").packets, "other", "-"),
    (on(4444).says(REQUEST).packets, "http", "http"),
    (on(80).hears(b"SSH-2.0-x\r\n").packets, "ssh", "ssh"),
    (on(23).says(CLIENT_HELLO).packets, "ssl", "ssl"),
    (on(2525).hears(b"220 x\r\n").says(b"helo a\r\n").packets, "smtp", "smtp"),
    (on(25).hears(b"220 x\r\n").says(b"STARTTLS\r\n").says(CLIENT_HELLO).packets, "smtp,ssl", "smtp"),
    (ftp(dport=2121).packets, "ftp", "ftp"),
    (on(110).hears(b"+OK\r\n").says(b"USER a\r\n").packets, "other", "pop3"),
    (on(6667).says(b"NICK a\r\n").packets, "other", "irc"),
    (on(3389).says(bytes.fromhex("0300 0013 0e e0 0000 0000 00") + bytes(8)).packets, "rdp", "-"),
    (on(53).says(bytes([0, len(DNS_QUERY)]) + DNS_QUERY).packets, "dns", "dns"),
    (Dialogue(sport=20, dport=5000).open().says(b"x").packets, "other", "ftp-data"),
    (Dialogue().hears(b"end of a body").says(REQUEST).packets, "http", "http"),
    ([datagram(0, DNS_QUERY, dport=53)], "dns", "dns"),
    ([datagram(0, b"not a query at all", dport=53)], "other", "-"),
    ([datagram(0, b"\x01\x01\x06" + bytes(297), sport=68, dport=67)], "other", "dhcp"),
    ([datagram(0, b"\x30\x26\x02\x01" + bytes(36), dport=161)], "snmp", "snmp"),
    ([datagram(0, b"\x01\x07\x00\x14" + bytes(16), dport=1812)], "other", "radius"),
    ([datagram(0, b"OPTIONS sip:a@b SIP/2.0\r\n")], "sip", "-"),
]  # fmt: skip


@pytest.mark.parametrize(("packets", "kyoto", "unsw"), SERVICES)
def test_the_payload_names_the_service(extract, packets, kyoto, unsw):
    assert [*extract(packets, "kyoto").service, *extract(packets, "unsw-nb15").service] == [kyoto, unsw]


@pytest.mark.parametrize(
    ("announce", "ends"),
    [
        (lambda control: control.hears(b"227 Passive (192,168,7,7,200,1).\r\n"), {}),
        (lambda control: control.hears(b"229 Extended (|||51201|)\r\n"), {}),
        (lambda control: control.says(b"PORT 10,0,0,1,200,1\r\n"), {"src": SERVER, "dst": CLIENT}),
        (lambda control: control.says(b"EPRT |1|10.0.0.1|51201|\r\n"), {"src": SERVER, "dst": CLIENT}),
    ],
)
def test_an_announced_port_is_ftp_data_once(extract, announce, ends):
    transfers = [
        Dialogue(time, sport=41000 + time, dport=51201, **ends).open().says(REQUEST).packets for time in (1, 2)
    ]
    table = extract(in_time_order(announce(ftp()).packets, *transfers), "unsw-nb15")
    assert table.service.tolist() == ["ftp", "ftp-data", "http"]
    assert table.is_ftp_login.tolist() == table.ct_ftp_cmd.tolist() == [1, 0, 0]


SESSIONS = [
    (ftp(), {"logged_in": 1}),
    (ftp(b"root", b"530 Login incorrect"), {"num_failed_logins": 1}),
    (ftp(b"root"), {"logged_in": 1, "is_host_login": 1}),
    (ftp(b"rooter").says(b"LIST\r\n").hears(b"530 No\r\n"), {"logged_in": 1}),
    (ftp(b"Anonymous").says(b"RETR a\r\nLIST\r\n", size=3), {"logged_in": 1, "is_guest_login": 1, "hot": 3}),
    (
        ftp().says(b"CWD /etc\r\n").says(b"STOR .rhosts\r\n"),
        {"logged_in": 1, "hot": 2, "num_file_creations": 1, "num_access_files": 1},
    ),
    (on(21).hears(b"220 x\r\n").says(b"AUTH TLS\r\n").hears(b"234 Go\r\n").says(b"USER a\r\n"), {"logged_in": 1}),
    (log_in(telnet()), {"logged_in": 1}),
    (log_in(telnet(dport=2323), b"guest", b"% "), {"logged_in": 1, "is_guest_login": 1, "hot": 1}),
    (log_in(log_in(telnet(), b"root", REFUSAL), b"guest", REFUSAL), {"num_failed_logins": 2}),
    (log_in(log_in(telnet(), b"root", REFUSAL)), {"num_failed_logins": 1, "logged_in": 1}),
    (
        log_in(telnet(), b"rooy\x7ft", b"# ").types(b"ls # all").hears(b"# "),
        {"logged_in": 1, "is_host_login": 1, "root_shell": 1, "num_root": 2},
    ),
    (
        log_in(telnet()).types(b"su -").hears(b"Password:").types(b"./x", echo=False).hears(b"host# "),
        {"logged_in": 1, "su_attempted": 1, "root_shell": 1, "num_root": 1},
    ),
    (
        log_in(telnet()).types(b"cd /usr/src").types(b"gcc a.c").types(b"./a.out").types(b"sum").types(b"bash"),
        {"logged_in": 1, "hot": 3, "num_file_creations": 1, "num_shells": 1},
    ),
    (
        log_in(telnet()).types(b"cta /etc/shadow > x").hears(b"cta: not found\r\n$ ", size=5),
        {"logged_in": 1, "num_access_files": 1, "num_file_creations": 1, "num_compromised": 1},
    ),
    (on(80).says(b"GET /../../etc/passwd HTTP/1.0\r\n\r\n"), {"logged_in": 1, "hot": 1, "num_access_files": 1}),
    (on(80).says(b"GET /cgi-bin/passwd HTTP/1.0\r\n\r\n").hears(b"not found\r\n# "), {"logged_in": 1}),
]


@pytest.mark.parametrize("send", [list, twice])
@pytest.mark.parametrize(("dialogue", "expected"), SESSIONS)
def test_content_columns(extract, dialogue, expected, send):
    (record,) = extract(send(dialogue.packets), "nsl-kdd")[CONTENT].to_dict("records")
    assert {name: value for name, value in record.items() if value} == expected


def test_behavior_ignores_payload(extract):
    table = extract(ftp(b"root", b"530 Login incorrect").packets, "behavior")
    assert [name for name in CONTENT if name in table] == ["logged_in"]
    assert table.logged_in.tolist() == [1]


def test_an_open_sessions_counts_do_not_grow():
    session = log_in(telnet())
    for _ in range(5):
        session.types(b"./run").wait(30)
    reports, table = run_schema("nsl-kdd", [batch(session.close().packets)])
    assert set(table.hot[reports["event"] == Event.OPEN]) == {1}
    assert table.hot.iloc[-1] == 5


@pytest.mark.parametrize("size", [9, 50, 1400])
@pytest.mark.parametrize(
    ("replies", "body"),
    [
        ([response(3000), response(0), response(5)], 3005),
        ([b"HTTP/1.1 304 Not Modified\r\nContent-Length: 70\r\n\r\n", response(5)], 5),
        ([HEADERS % b"transfer-encoding: Chunked", b"A;x\r\n0123456789\r\n0\r\nA: b\r\n\r\n", response(5)], 15),
        ([HEADERS % b"Server: x", b"y" * 2000], 2000),
        ([HEADERS % b"Content-Length: 39" + response(1), response(5)], 44),
        ([b"HTTP/1.1 101 Switching\r\n\r\n", b"frames"], 0),
    ],
)  # fmt: skip
def test_response_bodies_are_measured(extract, replies, body, size):
    dialogue = on(80).says(REQUEST, size)
    for reply in replies:
        dialogue.hears(reply, size)
    assert extract(twice(dialogue.packets), "unsw-nb15").response_body_len.tolist() == [body]


def test_the_reply_to_a_head_has_no_body(extract):
    dialogue = on(80).says(b"HEAD / HTTP/1.1\r\n\r\n" + REQUEST).hears(HEADERS % b"Content-Length: 70" + response(5))
    assert extract(dialogue.packets, "unsw-nb15").response_body_len.tolist() == [5]


def test_requests_are_counted_and_their_bodies_are_not(extract):
    post = b"POST /a HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (len(REQUEST) + 1) + b"\n" + REQUEST
    table = extract(on(80).says(REQUEST + post + REQUEST).packets, "unsw-nb15")
    assert table[["trans_depth", "ct_flw_http_mthd", "response_body_len"]].to_numpy().tolist() == [[3, 1, 0]]


def test_missing_bytes_of_a_body_still_count(extract):
    packets = on(80).says(REQUEST).hears(response(5000)).says(REQUEST).hears(response(7)).packets
    for table in (extract(packets[:5] + packets[6:], "unsw-nb15"), extract(packets, "unsw-nb15", snap_length=110)):
        assert table[["trans_depth", "response_body_len"]].to_numpy().tolist() == [[2, 5007]]


def test_a_short_snap_length_keeps_what_a_lines_start_shows(extract):
    web = extract(on(80).says(REQUEST).hears(response(9)).says(REQUEST).packets, "unsw-nb15", snap_length=64)
    assert web[["service", "trans_depth"]].to_numpy().tolist() == [["http", 2]]
    assert extract(ftp(verdict=b"530 Login incorrect").packets, "nsl-kdd", snap_length=64).num_failed_logins[0] == 1
    assert extract(ftp().packets, "kyoto", snap_length=54).service[0] == "other"


@pytest.mark.parametrize("schema", ["nsl-kdd", "unsw-nb15", "kyoto"])
def test_mutated_payloads_give_sound_records(schema):
    """Each packet is a batch, so that a read past its end leaves the array."""
    chance = random.Random(1)
    samples = [packets for packets, *_ in SERVICES] + [dialogue.packets for dialogue, _ in SESSIONS]
    samples.append([packet for packet in varied_traffic(1) if b"HTTP" in packet.data])
    batches = []
    for number, packets in enumerate(samples * 4):
        for packet in packets:
            data = bytearray(packet.data)
            if len(data) > 40 and chance.random() < 0.3:
                at = chance.choice([24, 27, *range(40, len(data))])  # The sequence number, or the payload.
                data[at] = chance.choice([0, 10, 32, 57, 102, 250, 255, chance.randrange(256)])
            if chance.random() < 0.2:
                del data[chance.randrange(28, len(data) + 1) :]
            batches.append(batch([packet._replace(time=4000 * number + packet.time, data=bytes(data))]))
    reports, table = run_schema(schema, batches)
    assert (reports["event"] == Event.ENDED).sum() > 3 * len(samples)
    assert (table.select_dtypes("number") >= 0).all(axis=None)
    assert table.service.notna().all()

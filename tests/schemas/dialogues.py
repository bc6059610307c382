"""Exchanges with real payloads, and a way to run a schema on batches of them."""

import struct

from nidsmon.capture.frames import Source
from nidsmon.compiled import concatenate
from nidsmon.pipeline import Pipeline
from tests.factories import Connection, in_time_order, random_traffic, udp

REQUEST = b"GET /index.html HTTP/1.1\r\nHost: example.test\r\n\r\n"
CLIENT_HELLO = bytes.fromhex("16 0301 0040 01 00003c 0303") + bytes(58)
DNS_QUERY = struct.pack("!6H", 7, 0x0100, 1, 0, 0, 0) + b"\x07example\x04test\x00\x00\x01\x00\x01"


def carrying(packet, payload):
    """The packet, with its last bytes replaced."""
    return packet._replace(data=packet.data[: len(packet.data) - len(payload)] + payload)


def datagram(time, payload, **ends):
    return carrying(udp(time, len(payload), **ends), payload)


def response(size):
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + b"x" * size


class Dialogue(Connection):
    """`size` is the most that a segment holds."""

    def says(self, text, size=1400):
        return self._speak(self.client, text, size)

    def hears(self, text, size=1400):
        return self._speak(self.server, text, size)

    def types(self, line, echo=True):
        for key in line:
            self.says(bytes([key]))
            if echo:
                self.hears(bytes([key]))
        return self.says(b"\r\0").hears(b"\r\n")

    def _speak(self, send, text, size):
        for at in range(0, len(text), size):
            send("PA", len(text[at : at + size]))
            self.packets[-1] = carrying(self.packets[-1], text[at : at + size])
        return self


def ftp(user=b"alice", verdict=b"230 Welcome", **ends):
    dialogue = Dialogue(**{"dport": 21} | ends).open().hears(b"220 Ready\r\n").says(b"USER %s\r\n" % user)
    return dialogue.hears(b"331 Password?\r\n").says(b"PASS secret\r\n").hears(verdict + b"\r\n")


def telnet(**ends):
    options = b"\xff\xfd\x18\xff\xfa\x18\x01\xff\xf0"
    return Dialogue(**{"dport": 23} | ends).open().hears(options + b"#### Notice ####\r\n")


def log_in(dialogue, user=b"alice", verdict=b"Last login: Mon\r\nhost$ "):
    dialogue.hears(b"host login: ").says(b"\xff\xfb\x18").types(user)
    return dialogue.hears(b"Password: ").types(b"su passwd", echo=False).hears(verdict)


def varied_traffic(seed):
    """Random traffic, and sessions of each kind that is read, some of them minutes long."""
    web = Dialogue(3, sport=50001).open()
    for _ in range(8):
        web.says(REQUEST).hears(response(3000)).wait(17)
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n"
    sessions = [
        web,
        Dialogue(5, sport=50002).open().says(REQUEST).hears(chunked),
        log_in(telnet(time=9, sport=50003)).wait(70).types(b"su").hears(b"# "),
        ftp(b"anonymous", time=20, sport=50004).hears(b"227 Passive (10,0,0,2,200,1)\r\n").says(b"RETR a\r\n"),
        Dialogue(21, sport=50005, dport=51201).open().hears(b"data"),
        Dialogue(30, sport=50006, dport=25).open().hears(b"220 mail\r\n").says(b"EHLO a\r\n").says(CLIENT_HELLO),
    ]
    lookups = [datagram(40 + number, DNS_QUERY, sport=50010 + number, dport=53) for number in range(5)]
    return in_time_order(random_traffic(seed, 300), lookups, *(session.close().packets for session in sessions))


class Batches(Source):
    name = "batches"

    def __init__(self, batches):
        self._batches = batches

    def batches(self):
        yield from self._batches


def run_schema(schema, batches):
    """Every report, provisional or not, and the table of their rows."""
    pipeline = Pipeline(Batches(batches), schema)
    parts = list(pipeline.records())
    reports, rows = concatenate([part.reports for part in parts]), concatenate([part.rows for part in parts])
    return reports, pipeline.extractor.table(rows).to_pandas()

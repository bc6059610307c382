"""A catalogue of well-formed application messages. Packets refer to them by number, so none is built per packet."""

import struct
from collections.abc import Callable

import numpy as np

from benchmarks.traffic.flows import Integers
from benchmarks.traffic.mixes import Content

SMALLEST_SIZE = 64
FULL_SIZE = 1440  # Fills a 1500-byte MTU under IPv6 and TCP.
NO_PAYLOAD = 0

DNS_A, DNS_AAAA = 1, 28
SYLLABLES = [consonant + vowel for consonant in "bcdfghklmnprstvz" for vowel in "aeiou"]
HOST_LABELS = ["www", "api", "cdn", "mail", "static", "login", "img.eu-west", "telemetry.edge"]
TOP_LABELS = ["example", "test", "example.com", "example.net", "example.org"]

Exchange = tuple[bytes, bytes]


class Payloads:
    """Each content has numbered variants of a request and a reply: by size for streams, by name for DNS."""

    def __init__(self, dns_names: int, random: np.random.Generator) -> None:
        builders: dict[Content, tuple[int, Callable[[int, np.random.Generator], Exchange]]] = {
            Content.TLS: (FULL_SIZE + 1, _tls),
            Content.HTTP: (FULL_SIZE + 1, _http),
            Content.QUIC: (FULL_SIZE + 1, _quic),
            Content.DNS: (dns_names, _dns),
            Content.NTP: (1, _ntp),
            Content.ECHO: (1, _echo),
        }
        self.messages = [b"", b""]
        self._first_message = np.zeros(len(Content), np.int64)
        self._variants = np.ones(len(Content), np.int64)
        for content, (variants, build) in builders.items():
            self._first_message[content], self._variants[content] = len(self.messages), variants
            for variant in range(variants):
                self.messages += build(variant, random)
        self.sizes = np.array([len(message) for message in self.messages])
        self.word_sums = np.array([_word_sum(message) for message in self.messages])

    def find(self, content: Integers, variant: Integers, is_reply: Integers) -> Integers:
        return self._first_message[content] + 2 * (variant % self._variants[content]) + is_reply


def _word_sum(message: bytes) -> int:
    """The message's part of an Internet checksum."""
    return int(np.frombuffer(message + bytes(len(message) % 2), ">u2").sum())


def _tls(size: int, random: np.random.Generator) -> Exchange:
    body = random.bytes(max(size - 5, 0))
    application_record = b"\x17\x03\x03" + struct.pack(">H", len(body)) + body
    return application_record, application_record


def _http(size: int, random: np.random.Generator) -> Exchange:
    request = b"GET /%s HTTP/1.1\r\nHost: www.example.com\r\n\r\n"
    reply = b"HTTP/1.1 200 OK\r\nContent-Length: %04d\r\n\r\n"
    text = random.bytes(size).hex().encode()
    path, body = text[: size - len(request % b"")], text[: size - len(reply % 0)]
    return request % path, reply % len(body) + body


def _quic(size: int, random: np.random.Generator) -> Exchange:
    short_header_packet = b"\x43" + random.bytes(max(size - 1, 0))
    return short_header_packet, short_header_packet


def _dns(number: int, random: np.random.Generator) -> Exchange:
    domain = "".join(SYLLABLES[index] for index in random.integers(len(SYLLABLES), size=random.integers(2, 8)))
    name = f"{HOST_LABELS[number % len(HOST_LABELS)]}.{domain}.{TOP_LABELS[number % len(TOP_LABELS)]}"
    record_type, address_size = (DNS_AAAA, 16) if random.random() < 0.3 else (DNS_A, 4)
    question = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    question += struct.pack(">BHH", 0, record_type, 1)
    answers = 0 if random.random() < 0.03 else int(random.integers(1, 5))
    answer_head = struct.pack(">HHHIH", 0xC00C, record_type, 1, 300, address_size)  # 0xC00C points at the question.
    identifier = random.bytes(2)
    query = identifier + struct.pack(">5H", 0x0100, 1, 0, 0, 0) + question
    response = identifier + struct.pack(">5H", 0x8180 if answers else 0x8183, 1, answers, 0, 0) + question
    return query, response + b"".join(answer_head + random.bytes(address_size) for _ in range(answers))


def _ntp(_: int, random: np.random.Generator) -> Exchange:
    timestamp = random.bytes(8)
    return b"\x23" + bytes(39) + timestamp, b"\x24\x02\x06\xe9" + bytes(12) + 4 * timestamp


def _echo(_: int, random: np.random.Generator) -> Exchange:
    data = random.bytes(56)
    return data, data

"""What payload inspection keeps about a flow, and the matching of its text."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from nidsmon.compiled import Array, Row, inline, record_type
from nidsmon.compiled.bytes import byte

LINE_LENGTH = 128  # The rest of a longer line is not read.
CLIENT, SERVER = 0, 1
SPACE, LINE_FEED, CARRIAGE_RETURN = b" \n\r"

LOWER_CASE = np.frombuffer(bytes(range(256)).lower(), np.uint8)
_DIGITS = np.array([b"0123456789abcdef".find(code) for code in LOWER_CASE.tolist()], np.int8)
_LARGEST_NUMBER = 1 << 48


class Service(IntEnum):
    """In lower case, these are Bro's names."""

    UNKNOWN = 0
    DHCP = 1
    DNS = 2
    FTP = 3
    FTP_DATA = 4
    HTTP = 5
    IRC = 6
    POP3 = 7
    RADIUS = 8
    RDP = 9
    SIP = 10
    SMTP = 11
    SMTP_SSL = 12
    SNMP = 13
    SSH = 14
    SSL = 15
    TELNET = 16  # And rlogin.


class Account(IntEnum):
    NONE = 0
    ORDINARY = 1
    GUEST = 2
    PRIVILEGED = 3


# Totals since the flow began. The counts go by NSL-KDD's names.
FINDINGS = record_type(
    service="u1",
    asks_login="?",  # A login dialogue was seen, so that `logged_in` is known.
    logged_in="?",
    account="u1",  # The last one named.
    gave_password="?",
    hot="i4",
    num_failed_logins="i4",
    num_compromised="i4",
    su_attempted="i4",
    num_root="i4",
    num_file_creations="i4",
    num_shells="i4",
    num_access_files="i4",
    requests="i4",
    body_bytes="i8",
)

SESSION = record_type(
    is_done="?",  # Nothing more can be learnt from it.
    client_end="u1",
    server_port="u2",
    is_ftp_data="?",
    may_lack_body="?",  # An HTTP reply may state a length and have no body, as after a HEAD.
    looks="u1",  # Packets that were searched for a service.
    awaits="u1",  # The next step of a login.
    saw_prompt="?",  # On the server's unfinished line.
    # By side: CLIENT or SERVER.
    has_spoken="2u1",
    mode="2u1",  # Of the protocol's reader.
    is_chunked="2u1",
    line_length="2u1",
    next_sequence="2u4",
    remaining="2i8",  # Of an HTTP body or chunk.
)


class Text(NamedTuple):
    data: Array
    at: int
    end: int


class Stream(NamedTuple):
    """One side of a TCP connection."""

    session: Row
    found: Row
    side: int
    line: Array


def words(*texts: str) -> Array:
    """Patterns for kernels: a row each, which begins with the length."""
    width = max(map(len, texts))
    return np.array([[len(text), *text.encode("latin-1").ljust(width)] for text in texts], np.uint8)


@inline
def _word_end(text: Text, at: int, patterns: Array) -> int:
    """Where the first pattern that stands at `at` ends, in any case; or 0."""
    for number in range(len(patterns)):
        length, matched = np.int64(patterns[number, 0]), 0
        if at + length <= text.end:
            while matched < length and LOWER_CASE[byte(text.data, at + matched)] == patterns[number, 1 + matched]:
                matched += 1
            if matched == length:
                return at + matched
    return 0


@inline
def starts_with(text: Text, patterns: Array) -> bool:
    return _word_end(text, text.at, patterns) != 0


@inline
def starts_with_word(text: Text, patterns: Array) -> bool:
    """Of two patterns that begin alike, the longer must come first."""
    end = _word_end(text, text.at, patterns)
    return end != 0 and (end == text.end or byte(text.data, end) <= SPACE)


@inline
def contains(text: Text, patterns: Array) -> bool:
    at = text.at
    while at < text.end and not _word_end(text, at, patterns):
        at += 1
    return at < text.end


@inline
def after(text: Text, separator: int) -> Text:
    """What follows the first separator, without leading spaces."""
    at = text.at
    while at < text.end and byte(text.data, at) != separator:
        at += 1
    return trimmed(Text(text.data, min(at + 1, text.end), text.end))


@inline
def trimmed(text: Text) -> Text:
    at, end = text.at, text.end
    while at < end and byte(text.data, at) <= SPACE:
        at += 1
    while at < end and byte(text.data, end - 1) <= SPACE:
        end -= 1
    return Text(text.data, at, end)


@inline
def is_digit(code: int) -> bool:
    return 0 <= _DIGITS[code] < 10


@inline
def leading_number(text: Text, base: int) -> int:
    number, at = 0, text.at
    while at < text.end and 0 <= _DIGITS[byte(text.data, at)] < base:
        number, at = min(number * base + _DIGITS[byte(text.data, at)], _LARGEST_NUMBER), at + 1
    return number


@inline
def add_to_line(stream: Stream, code: int) -> None:
    length = stream.session.line_length[stream.side]
    if length < LINE_LENGTH:
        stream.line[length] = code
        stream.session.line_length[stream.side] = length + 1


@inline
def gather_line(stream: Stream, text: Text) -> int:
    """Add text to the stream's line. Returns where the line feed is, or else the end of the text."""
    at, length = text.at, np.int64(stream.session.line_length[stream.side])
    while at < text.end and byte(text.data, at) != LINE_FEED:
        if length < LINE_LENGTH:
            stream.line[length] = byte(text.data, at)
            length += 1
        at += 1
    stream.session.line_length[stream.side] = length
    return at


@inline
def line_so_far(stream: Stream) -> Text:
    return Text(stream.line, np.int64(0), np.int64(stream.session.line_length[stream.side]))  # type: ignore[arg-type]


@inline
def take_line(stream: Stream) -> Text:
    line = trimmed(line_so_far(stream))
    stream.session.line_length[stream.side] = 0
    return line


def service_codes(vocabulary: list[str], names: dict[Service, str]) -> Array:
    """Each service's place in a table's vocabulary, whose first word stands for those that the table lacks."""
    spelt = [names.get(service, service.name.lower()) for service in Service]
    return np.array([vocabulary.index(name) if name in vocabulary else 0 for name in spelt], np.uint8)

"""HTTP/1: requests are counted and response bodies measured. Only headers are read; bodies are skipped by length."""

from enum import IntEnum

from nidsmon.compiled import NONE, inline
from nidsmon.schemas.payload_logins import ACCESS_FILES
from nidsmon.schemas.payload_session import (
    CLIENT,
    SERVER,
    SPACE,
    Stream,
    Text,
    after,
    contains,
    gather_line,
    leading_number,
    starts_with,
    take_line,
    words,
)

_METHODS = words(
    "get /", "get http", "post /", "post http", "head /", "head http", "put /", "delete /", "options /", "options *",
    "patch /", "trace /", "connect ", "propfind /", "proppatch /", "mkcol /", "copy /", "move /", "lock /", "unlock /",
)  # fmt: skip
_STATUS, _TUNNEL = words("http/1."), words("connect ", "http/1.1 101")
_LENGTH, _ENCODING, _CHUNKED = words("content-length:"), words("transfer-encoding:"), words("chunked")
_WITHOUT_BODY = words("head ", "http/1.0 304", "http/1.1 304")
_SYSTEM_PATHS = words("/etc/", "/bin/", "/../")
_COLON = ord(":")


class _Mode(IntEnum):
    BETWEEN = 0
    HEADERS = 1
    DOUBTFUL_BODY = 2  # It has a length, but the next message may come in its place.
    BODY = 3  # Or one chunk of it.
    CHUNK_SIZE = 4
    TRAILERS = 5
    UNBOUNDED = 6  # A body of unknown length, which lasts until a segment begins with a new message.


@inline
def starts_message(text: Text, side: int) -> bool:
    return starts_with(text, _METHODS) if side == CLIENT else starts_with(text, _STATUS)


@inline
def _first_line(stream: Stream, line: Text) -> _Mode:
    session, found, side = stream.session, stream.found, stream.side
    if not starts_message(line, side):
        return _Mode.UNBOUNDED
    session.remaining[side], session.is_chunked[side] = NONE, False
    session.is_done = starts_with(line, _TUNNEL)
    session.may_lack_body |= starts_with(line, _WITHOUT_BODY) or (side == SERVER and not found.requests)
    if side == CLIENT:
        target = after(line, SPACE)
        found.requests += 1
        if contains(target, _SYSTEM_PATHS):
            found.hot += 1
            found.num_access_files += contains(target, ACCESS_FILES)
    return _Mode.HEADERS


@inline
def _after_headers(stream: Stream) -> _Mode:
    remaining = stream.session.remaining[stream.side]
    if stream.session.is_chunked[stream.side]:
        return _Mode.CHUNK_SIZE
    if remaining > 0:
        return _Mode.DOUBTFUL_BODY if stream.side == SERVER and stream.session.may_lack_body else _Mode.BODY
    return _Mode.UNBOUNDED if remaining == NONE and stream.side == SERVER else _Mode.BETWEEN


@inline
def _after_line(stream: Stream, line: Text) -> int:
    session, side = stream.session, stream.side
    mode = session.mode[side]
    if line.at == line.end:
        if mode == _Mode.HEADERS:
            return _after_headers(stream).value
        return _Mode.BETWEEN.value if mode == _Mode.TRAILERS else mode
    if mode == _Mode.BETWEEN or (mode == _Mode.CHUNK_SIZE and starts_message(line, side)):
        return _first_line(stream, line).value
    if mode == _Mode.CHUNK_SIZE:
        session.remaining[side] = leading_number(line, 16)
        return (_Mode.BODY if session.remaining[side] else _Mode.TRAILERS).value
    if starts_with(line, _LENGTH):
        session.remaining[side] = leading_number(after(line, _COLON), 10)
    elif starts_with(line, _ENCODING):
        session.is_chunked[side] = contains(line, _CHUNKED)
    return mode


@inline
def _is_in_body(stream: Stream) -> bool:
    mode = stream.session.mode[stream.side]
    return mode == _Mode.DOUBTFUL_BODY or mode == _Mode.BODY or mode == _Mode.UNBOUNDED


@inline
def _pass_body(stream: Stream, length: int) -> int:
    """Returns how many of these bytes belong to the body."""
    session, side = stream.session, stream.side
    if session.mode[side] != _Mode.UNBOUNDED:
        length = min(length, session.remaining[side])
        session.remaining[side] -= length
        following = _Mode.CHUNK_SIZE if session.is_chunked[side] else _Mode.BETWEEN
        session.mode[side] = (_Mode.BODY if session.remaining[side] else following).value
    if side == SERVER:
        stream.found.body_bytes += length
    return length


@inline
def read_http(stream: Stream, text: Text) -> None:
    session, side, at = stream.session, stream.side, text.at
    while at < text.end and not session.is_done:
        rest = Text(text.data, at, text.end)
        if not _is_in_body(stream):
            at = gather_line(stream, rest) + 1
            if at <= text.end:
                session.mode[side] = _after_line(stream, take_line(stream))
        elif session.mode[side] != _Mode.BODY and starts_message(rest, side):
            session.mode[side] = _Mode.BETWEEN.value
        else:
            at += _pass_body(stream, text.end - at)


@inline
def skip_http(stream: Stream, length: int) -> None:
    """Pass over bytes that were not captured. Outside a body, that loses the place."""
    if _is_in_body(stream) and _pass_body(stream, length) == length:
        return
    _after_line(stream, take_line(stream))
    stream.session.mode[stream.side] = _Mode.UNBOUNDED.value

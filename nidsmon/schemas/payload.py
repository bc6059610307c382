"""Payload inspection for the connection tables: each flow's service, and what its cleartext sessions did.

Nothing is reassembled. Each side of a connection is read once, in order of sequence number: what comes again is
passed over, and what is missing (lost, overtaken, or beyond the snap length) is a gap that the protocol's reader is
told of. Once a flow can show nothing more, its packets cost one test each.
"""

from typing import NamedTuple

import numpy as np

from nidsmon.capture.frames import SECOND
from nidsmon.compiled import Array, Row, inline, kernel, record_type
from nidsmon.compiled.links import mix
from nidsmon.flows.packets import ACK, DST, RST, SRC, SYN, TCP, UDP, Outcome
from nidsmon.flows.policy import sender_side
from nidsmon.flows.tracker import MAX_FLOWS
from nidsmon.flows.traits import address_key
from nidsmon.schemas.extractor import Step
from nidsmon.schemas.kdd_services import FTP_DATA_PORT
from nidsmon.schemas.payload_http import read_http, skip_http
from nidsmon.schemas.payload_logins import end_ftp_line, read_ftp, read_terminal, skip_terminal
from nidsmon.schemas.payload_services import is_tls_hello, tcp_service, udp_service
from nidsmon.schemas.payload_session import CLIENT, FINDINGS, LINE_LENGTH, SESSION, Service, Stream, Text

MAX_DATA_PORTS = 1 << 14
_DATA_PORT_WAIT = 300 * SECOND
_MOST_LOOKS = 8  # A connection that is first seen midway may show its service a few packets later.

_DATA_PORT = record_type(key="i8", until="i8")


class _Tables(NamedTuple):
    sessions: Array  # These three go by the flow's slot.
    findings: Array
    lines: Array
    data_ports: Array  # Those that FTP has announced. A new one takes the place of any with the same hash.
    state: Array


class Inspector:
    def __init__(self) -> None:
        self._tables = _Tables(
            np.zeros(MAX_FLOWS, SESSION),
            np.zeros(MAX_FLOWS, FINDINGS),
            np.zeros((MAX_FLOWS, 2, LINE_LENGTH), np.uint8),
            np.zeros(MAX_DATA_PORTS, _DATA_PORT),
            np.zeros(1, record_type(ports_forgotten="i8", blank_session=SESSION, blank_findings=FINDINGS)),
        )

    def findings(self, step: Step) -> Array:
        """For each event, what its flow's packets had shown before it."""
        findings = np.empty(len(step.events), FINDINGS)
        _inspect(self._tables, step.data, step.frames, step.packets, step.events, findings)
        return findings

    @property
    def overflows(self) -> dict[str, int]:
        return {"ftp_data_ports_forgotten": int(self._tables.state["ports_forgotten"][0])}


@inline
def _announce_data_port(tables: _Tables, packet: Row, port: int) -> None:
    """It goes by the sender's address, and not the one in the text, which may be from behind a NAT."""
    key = mix(address_key(packet, SRC), port)
    entry = tables.data_ports[key % MAX_DATA_PORTS]
    tables.state[0].ports_forgotten += entry.key != key and entry.until > packet.time
    entry.key, entry.until = key, packet.time + _DATA_PORT_WAIT


@inline
def _claim_data_port(tables: _Tables, packet: Row, server: int) -> bool:
    key = mix(address_key(packet, server), np.int64(packet.port[server]))  # type: ignore[arg-type]
    entry = tables.data_ports[key % MAX_DATA_PORTS]
    is_awaited = entry.key == key and entry.until > packet.time
    if is_awaited:
        entry.until = 0
    return is_awaited


@inline
def _open(tables: _Tables, packet: Row) -> None:
    slot = packet.flow_slot
    tables.sessions[slot], tables.findings[slot] = tables.state[0].blank_session, tables.state[0].blank_findings
    session = tables.sessions[slot]
    handshake = packet.tcp_flags & (SYN | ACK)
    client = DST if handshake == SYN | ACK else sender_side(packet)
    session.client_end, session.server_port = client, packet.port[1 - client]
    if packet.protocol == TCP:
        is_active = packet.port[SRC] == FTP_DATA_PORT or (packet.port[DST] == FTP_DATA_PORT and handshake != SYN)
        session.is_ftp_data = _claim_data_port(tables, packet, 1 - client) or is_active
    else:
        session.is_done = packet.protocol != UDP


@inline
def _note_service(session: Row, found: Row, service: Service) -> None:
    found.service = service.value
    session.looks += 1
    if service == Service.UNKNOWN:
        session.is_done = session.looks == _MOST_LOOKS
    else:
        session.is_done = service not in (Service.HTTP, Service.FTP, Service.TELNET, Service.SMTP)


@inline
def _skip(stream: Stream, length: int) -> None:
    if stream.found.service == Service.HTTP:
        skip_http(stream, length)
    elif stream.found.service == Service.FTP:
        end_ftp_line(stream)
    elif stream.found.service == Service.TELNET:
        skip_terminal(stream)


@inline
def _read(tables: _Tables, stream: Stream, text: Text, packet: Row) -> None:
    session, found = stream.session, stream.found
    if found.service == Service.UNKNOWN:
        _note_service(session, found, tcp_service(text, session, stream.side))
    if found.service == Service.HTTP:
        read_http(stream, text)
    elif found.service == Service.TELNET:
        read_terminal(stream, text)
    elif found.service == Service.FTP:
        port = read_ftp(stream, text)
        if port:
            _announce_data_port(tables, packet, port)
    elif found.service == Service.SMTP and stream.side == CLIENT and is_tls_hello(text):
        _note_service(session, found, Service.SMTP_SSL)


@inline
def _follow_segment(tables: _Tables, text: Text, packet: Row) -> None:
    session = tables.sessions[packet.flow_slot]
    side = np.int64(packet.end ^ session.client_end)
    stream = Stream(session, tables.findings[packet.flow_slot], side, tables.lines[packet.flow_slot, side])  # type: ignore[arg-type]
    first = packet.sequence + (1 if packet.tcp_flags & SYN else 0)
    ahead = np.int64(np.int32(first - session.next_sequence[side])) if session.has_spoken[side] else 0
    if ahead + packet.payload_bytes <= 0:
        return
    session.next_sequence[side] = first + packet.payload_bytes
    if ahead > 0:
        _skip(stream, ahead)  # type: ignore[arg-type]
    at = text.at - min(ahead, 0)
    if at < text.end:
        _read(tables, stream, Text(text.data, at, text.end), packet)  # type: ignore[arg-type]
    missing = text.at + packet.payload_bytes - max(at, text.end)
    if missing > 0:
        _skip(stream, missing)
    session.has_spoken[side] = True


@inline
def _follow(tables: _Tables, data: Array, frame: Row, packet: Row) -> None:
    if packet.opens_flow:
        _open(tables, packet)
    session = tables.sessions[packet.flow_slot]
    if not packet.payload_bytes or session.is_done or packet.is_continuation:
        return
    at = packet.payload_offset
    text = Text(data, at, max(at, min(at + packet.payload_bytes, frame.offset + frame.captured)))
    if packet.protocol == UDP:
        service = udp_service(text, session.server_port, packet.payload_bytes)
        _note_service(session, tables.findings[packet.flow_slot], service)
    elif not packet.tcp_flags & RST:
        _follow_segment(tables, text, packet)


@kernel
def _inspect(tables: _Tables, data: Array, frames: Array, packets: Array, events: Array, findings: Array) -> None:
    answered = 0
    for number in range(len(packets) + 1):
        while answered < len(events) and events[answered].packets_before <= number:
            findings[answered] = tables.findings[events[answered].flow_slot]
            answered += 1
        if number < len(packets) and packets[number].outcome == Outcome.DECODED:
            _follow(tables, data, frames[number], packets[number])

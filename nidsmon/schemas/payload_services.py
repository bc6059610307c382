"""The service that a payload shows. As in Bro, text protocols are known on any port, and binary ones on their own."""

from nidsmon.compiled import Row, inline
from nidsmon.compiled.bytes import big16, byte
from nidsmon.schemas.payload_http import starts_message
from nidsmon.schemas.payload_session import CLIENT, SERVER, Service, Text, after, is_digit, starts_with, words

_FTP_PORT, _DNS_PORT, _RDP_PORT = 21, 53, 3389
_TERMINAL_PORTS, _SMTP_PORTS = (23, 513), (25, 587)
_DNS_PORTS, _DHCP_PORTS, _SNMP_PORTS = (53, 137, 5353, 5355), (67, 68), (161, 162)
_RADIUS_PORTS = (1645, 1646, 1812, 1813)

_SSH = words("ssh-1.", "ssh-2.")
_TELNET_OPTION = words("\xff\xfb", "\xff\xfd")
_POP3_GREETING = words("+ok")
_SMTP_HELLO = words("ehlo ", "helo ")
_FTP_USER = words("user ")
_FTP_OPENING = words("auth tls", "auth ssl", "feat\r", "syst\r", "opts utf8")
_IRC_OPENING = words("nick ", "cap ls")
_SIP_VERSION, _SIP_ADDRESS = words("sip/2.0 "), words("sip:", "sips:")
_RDP_COOKIE = words("cookie: msts")

_TLS_HANDSHAKE, _TLS_MAJOR, _TLS_LATEST_MINOR, _CLIENT_HELLO, _SERVER_HELLO = 22, 3, 4, 1, 2
_TPKT_VERSION, _X224_REQUEST, _X224_HEADERS = 0x0300, 0xE0, 11
_DNS_HEADER, _MOST_QUESTIONS = 12, 255
_BOOTP_LENGTH, _RADIUS_HEADER, _BER_SEQUENCE, _SHORTEST_SNMP = 236, 20, 0x30, 20
_LONGEST_SIP_METHOD = 10


@inline
def is_tls_hello(text: Text) -> bool:
    data, at = text.data, text.at
    if at + 6 > text.end:
        return False
    if byte(data, at) & 0x80:  # The record header of SSL 2, which later versions may also open with.
        return byte(data, at + 2) == _CLIENT_HELLO and big16(data, at + 3) in (0x0002, 0x0300, 0x0301, 0x0302, 0x0303)
    is_handshake = byte(data, at) == _TLS_HANDSHAKE and byte(data, at + 1) == _TLS_MAJOR
    is_hello = _CLIENT_HELLO <= byte(data, at + 5) <= _SERVER_HELLO
    return is_handshake and byte(data, at + 2) <= _TLS_LATEST_MINOR and is_hello


@inline
def _is_sip(text: Text) -> bool:
    head = Text(text.data, text.at, min(text.end, text.at + _LONGEST_SIP_METHOD + len("sips:") + 1))
    return starts_with(text, _SIP_VERSION) or starts_with(after(head, ord(" ")), _SIP_ADDRESS)


@inline
def _is_rdp(text: Text, port: int) -> bool:
    data, at = text.data, text.at
    if at + _X224_HEADERS > text.end or big16(data, at) != _TPKT_VERSION or byte(data, at + 5) != _X224_REQUEST:
        return False
    return port == _RDP_PORT or starts_with(Text(data, at + _X224_HEADERS, text.end), _RDP_COOKIE)


@inline
def _is_dns(text: Text, at: int) -> bool:
    if at + _DNS_HEADER > text.end:
        return False
    questions, answers = big16(text.data, at + 4), big16(text.data, at + 6)
    is_reply = byte(text.data, at + 2) & 0x80 != 0
    return questions <= _MOST_QUESTIONS and (questions + answers > 0 or is_reply)


@inline
def _is_numbered_reply(text: Text) -> bool:
    if text.at + 4 > text.end or byte(text.data, text.at + 3) not in (ord(" "), ord("-")):
        return False
    return is_digit(byte(text.data, text.at)) and is_digit(byte(text.data, text.at + 1))


@inline
def _from_client(text: Text, session: Row) -> Service:
    port, was_greeted = session.server_port, session.has_spoken[SERVER]
    if starts_with(text, _SMTP_HELLO):
        return Service.SMTP
    if starts_with(text, _IRC_OPENING):
        return Service.IRC
    if starts_with(text, _FTP_OPENING) or (starts_with(text, _FTP_USER) and (was_greeted or port == _FTP_PORT)):
        return Service.FTP
    return Service.RDP if _is_rdp(text, port) else Service.UNKNOWN


@inline
def _from_server(text: Text, session: Row) -> Service:
    if _is_numbered_reply(text):  # FTP and SMTP greet alike. On other ports, the client's answer tells.
        if session.server_port == _FTP_PORT:
            return Service.FTP
        return Service.SMTP if session.server_port in _SMTP_PORTS else Service.UNKNOWN
    is_greeting = not session.has_spoken[CLIENT] and starts_with(text, _POP3_GREETING)
    return Service.POP3 if is_greeting else Service.UNKNOWN


@inline
def tcp_service(text: Text, session: Row, side: int) -> Service:
    if session.is_ftp_data:
        return Service.FTP_DATA
    if is_tls_hello(text):
        return Service.SSL
    if starts_with(text, _SSH):
        return Service.SSH
    if _is_sip(text):
        return Service.SIP
    if starts_message(text, side):
        return Service.HTTP
    if session.server_port in _TERMINAL_PORTS or (not session.has_spoken[side] and starts_with(text, _TELNET_OPTION)):
        return Service.TELNET
    if session.server_port == _DNS_PORT and _is_dns(text, text.at + 2):  # A length comes first.
        return Service.DNS
    return _from_client(text, session) if side == CLIENT else _from_server(text, session)


@inline
def udp_service(text: Text, port: int, length: int) -> Service:
    """`length` is that of the whole payload, captured or not."""
    if text.at + 4 > text.end:
        return Service.UNKNOWN
    first = byte(text.data, text.at)
    if port in _DNS_PORTS and _is_dns(text, text.at):
        return Service.DNS
    if port in _DHCP_PORTS and length >= _BOOTP_LENGTH and first in (1, 2):  # A request or a reply.
        return Service.DHCP
    if port in _SNMP_PORTS and length >= _SHORTEST_SNMP and first == _BER_SEQUENCE:
        return Service.SNMP
    if port in _RADIUS_PORTS and _RADIUS_HEADER <= big16(text.data, text.at + 2) <= length:
        return Service.RADIUS
    return Service.SIP if _is_sip(text) else Service.UNKNOWN

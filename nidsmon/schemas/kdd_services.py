"""NSL-KDD's service names, which go by port."""

import numpy as np

from nidsmon.compiled import Array, Row, inline
from nidsmon.flows.packets import DST, ICMP, ICMPV6, SRC, TCP, UDP
from nidsmon.flows.traits import is_icmp
from nidsmon.schemas.columns import load_schema

FTP_DATA_PORT = 20
SERVICES = load_schema("nsl-kdd").columns["service"].vocabulary

# fmt: off
_TCP_NAMES = {
    7: "echo", 9: "discard", 11: "systat", 13: "daytime", 15: "netstat", 20: "ftp_data", 21: "ftp", 22: "ssh",
    23: "telnet", 25: "smtp", 37: "time", 42: "name", 43: "whois", 53: "domain", 57: "mtp", 70: "gopher",
    71: "remote_job", 77: "rje", 79: "finger", 80: "http", 84: "ctf", 87: "link", 95: "supdup", 101: "hostnames",
    102: "iso_tsap", 105: "csnet_ns", 109: "pop_2", 110: "pop_3", 111: "sunrpc", 113: "auth", 117: "uucp_path",
    119: "nntp", 137: "netbios_ns", 138: "netbios_dgm", 139: "netbios_ssn", 143: "imap4", 150: "sql_net",
    175: "vmnet", 179: "bgp", 210: "Z39_50", 389: "ldap", 433: "nnsp", 443: "http_443", 512: "exec", 513: "login",
    514: "shell", 515: "printer", 520: "efs", 530: "courier", 540: "uucp", 543: "klogin", 544: "kshell",
    2784: "http_2784", 5190: "aol", 8001: "http_8001",
    **dict.fromkeys(range(6000, 6064), "X11"), **dict.fromkeys(range(6665, 6670), "IRC"),
}
# fmt: on
_UDP_NAMES = {53: "domain_u", 69: "tftp_u", 123: "ntp_u"}
_ICMP_NAMES = {8: "eco_i", 0: "ecr_i", 3: "urp_i", 5: "red_i", 11: "tim_i"}
_ICMPV6_NAMES = {128: "eco_i", 129: "ecr_i", 1: "urp_i", 137: "red_i", 3: "tim_i"}
_HOST_UNREACHABLE, _ADDRESS_UNREACHABLE = 1, 3  # The codes in ICMP and in ICMPv6.
_OTHER, _URP_I, _URH_I = (SERVICES.index(name) for name in ("other", "urp_i", "urh_i"))


def _lookup_table(names: dict[int, str], size: int, private_below: int = 0) -> Array:
    codes = np.full(size, _OTHER, np.uint8)
    codes[:private_below] = SERVICES.index("private")
    codes[list(names)] = [SERVICES.index(name) for name in names.values()]
    return codes


_TCP_SERVICES = _lookup_table(_TCP_NAMES, 1 << 16, private_below=1024)
_UDP_SERVICES = _lookup_table(_UDP_NAMES, 1 << 16, private_below=1024)
_ICMP_SERVICES = _lookup_table(_ICMP_NAMES, 1 << 8)
_ICMPV6_SERVICES = _lookup_table(_ICMPV6_NAMES, 1 << 8)


@inline
def _service_port(flow: Row) -> int:
    if is_icmp(flow) or (flow.protocol == TCP and flow.port[SRC] == FTP_DATA_PORT):
        return flow.port[SRC]
    return flow.port[DST]


@inline
def service_key(flow: Row) -> int:
    """Equal for the same service. Two `private` ports are different services."""
    return np.int64(flow.protocol) << 16 | _service_port(flow)  # type: ignore[return-value]


@inline
def service_code(flow: Row) -> int:
    """The index of its name in SERVICES."""
    port = _service_port(flow)
    if flow.protocol == TCP:
        return _TCP_SERVICES[port]
    if flow.protocol == UDP:
        return _UDP_SERVICES[port]
    if not is_icmp(flow):
        return _OTHER
    code = _ICMPV6_SERVICES[port] if flow.protocol == ICMPV6 else _ICMP_SERVICES[port]
    no_such_host = flow.icmp_code == (_HOST_UNREACHABLE if flow.protocol == ICMP else _ADDRESS_UNREACHABLE)
    return _URH_I if code == _URP_I and no_such_host else code
